#pragma once

// What `history` shows of a run's evaluations.

#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "recmeter/client.h"

namespace recmeter::client {

// Those of that name, or of all if it is empty, that `query` picks as it would points. Each name is thinned by itself.
absl::StatusOr<std::vector<v1::Snapshot>> EvaluationsInRange(const Client& client, const v1::RunInfo& run,
                                                             const std::string& name, const HistoryQuery& query);

std::vector<v1::HistoryPoint> AsPoints(std::span<const v1::Snapshot> evaluations);

}  // namespace recmeter::client
