#pragma once

// A report on some runs as one HTML file, which needs nothing else.

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "recmeter/client.h"

namespace recmeter::client {

struct PageQuery {
  std::vector<std::string> runs;   // Names or patterns. The first run is the baseline of the comparisons.
  std::vector<std::string> tasks;  // Empty means the first 16.
};

// What a run lacks, the page leaves out or explains. A run or a task that does not exist is NOT_FOUND.
absl::StatusOr<std::string> MakePage(const Client& client, const PageQuery& query);

}  // namespace recmeter::client
