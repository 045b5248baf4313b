#pragma once

// What a window knows of the rows that have left it, in a form that belongs to no engine.

#include <cstdint>
#include <vector>

#include "absl/status/status.h"
#include "metrics/census.h"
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
  Census census{};
};

// The last session of a sender, which its next batch may go on with. It is not in the accumulators' sums yet.
struct OpenSession {
  uint32_t accumulator = 0;  // The first of those that share it.
  uint32_t source = 0;
  uint64_t id = 0;
  bool too_long = false;
  std::vector<Row> rows;
};

struct SeenQuery {
  uint64_t key = 0;
  uint64_t digest = 0;
};

// The state of a ScatterWatch.
struct SeenQueries {
  bool are_scattered = false;
  int64_t doubt = 0;
  std::vector<SeenQuery> sample;  // In the order of their keys.
};

struct LifetimeState {
  int64_t rows = 0;
  std::vector<TaskLifetime> tasks;
  std::vector<Accumulated> accumulated;  // Without their windows.
  std::vector<OpenSession> open_sessions;
  std::vector<SeenQueries> seen_queries;  // For each task that has queries. No engine gets them.
};

// Whether a window of `plan` that holds `window_rows` rows can take `state`.
absl::Status CheckLifetime(const Plan& plan, int64_t window_rows, const LifetimeState& state);

class Archive;
void Transfer(Archive& archive, LifetimeState& state);

}  // namespace recmeter
