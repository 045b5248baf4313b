#pragma once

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

}  // namespace recmeter::client
