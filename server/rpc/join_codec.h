#pragma once

// From the join of two evaluations to the answer of CompareEvaluations.

#include <cstdint>
#include <vector>

#include "absl/status/status.h"
#include "metrics/kept/questions.h"
#include "recmeter/v1/analysis.pb.h"
#include "server/model/snapshot.h"

namespace recmeter::server {

struct TaskPair {
  uint32_t a = 0;
  uint32_t b = 0;
};

// The tasks that the request names, or else all, if both sides have them in a kind with an AUC. In B's order.
std::vector<TaskPair> SharedTasks(const RunSchema& a, const RunSchema& b, const v1::CompareEvaluationsRequest& request);

// Compares each of `tasks`, which takes long.
absl::Status EncodeJoin(const kept::Join& join, const Reading& a, const Reading& b, const std::vector<TaskPair>& tasks,
                        bool with_slices, v1::CompareEvaluationsResponse& out);

}  // namespace recmeter::server
