#pragma once

// What a window knows of the rows that have left it, in a form that belongs to no engine.

#include <cstdint>
#include <vector>

#include "absl/status/status.h"
#include "metrics/plan.h"
#include "metrics/row.h"
#include "metrics/sums.h"

namespace recmeter {

// One bucket of the histogram in histogram.h.
struct SavedBucket {
  uint32_t bucket;
  uint32_t marks;
  double positive;
  double negative;
};

struct TaskLifetime {
  Sums sums{};
  InvalidRows invalid_rows{};
  std::vector<SavedBucket> buckets;  // Those that hold rows, in order. Empty if the task has no AUC.
};

struct LifetimeState {
  int64_t rows = 0;
  std::vector<TaskLifetime> tasks;
  std::vector<Accumulated> accumulated;  // Without their windows.
};

// Whether a window of `plan` that holds `window_rows` rows can take `state`.
absl::Status CheckLifetime(const Plan& plan, int64_t window_rows, const LifetimeState& state);

class Archive;
void Transfer(Archive& archive, LifetimeState& state);

}  // namespace recmeter
