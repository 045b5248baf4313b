#pragma once

// Lists of runs: fetching all their pages, and putting them in order.

#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "client/core/daemons.h"

namespace recmeter::client {

absl::StatusOr<v1::ListRunsResponse> ListAllPages(const Daemons& daemons, v1::ListRunsRequest request);

// The first of the run's values that answers to `asked`. It is empty if none does.
const v1::Tag& ListedAs(const v1::RunInfo& run, const std::string& asked);

struct RunOrder {
  std::vector<std::string> by;  // Names among the request's `values`. Later ones break ties.
  bool descending = false;
};

// Sorts runs that were listed with `values`, by any number of daemons. Numbers, and texts that spell one, come before
// other texts, and runs without the value come last either way. A name that none of them has is NOT_FOUND.
absl::Status SortRuns(std::span<const std::string> values, const RunOrder& order, std::span<const v1::RunInfo*> runs);

}  // namespace recmeter::client
