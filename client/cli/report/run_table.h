#pragma once

// What `list` prints.

#include <span>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "recmeter/v1/run.pb.h"

namespace recmeter::client {

// One daemon's runs, or why it gave none.
struct Listing {
  std::string server;
  absl::Status status;
  std::vector<v1::RunInfo> runs;
};

// A run of a Listing, and that listing's `server`.
struct ServedRun {
  const v1::RunInfo* run = nullptr;
  const std::string* server = nullptr;
};

// The runs as a table, in the order given, with a column for the daemon if `with_servers`.
std::string RunsText(std::span<const ServedRun> runs, bool with_servers);
// The same, and which of the `listings` failed.
std::string RunsJson(std::span<const ServedRun> runs, std::span<const Listing> listings);

}  // namespace recmeter::client
