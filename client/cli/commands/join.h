#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "client/cli/commands/commands.h"

namespace recmeter::client {

// Joins the two runs' latest evaluations that `arguments` names. The answer has at least one task, and all that they
// name.
absl::StatusOr<v1::CompareEvaluationsResponse> JoinEvaluations(const Client& client, const Arguments& arguments,
                                                               const std::string& run_a, const std::string& run_b,
                                                               bool with_slices);

}  // namespace recmeter::client
