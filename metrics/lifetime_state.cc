#include "metrics/lifetime_state.h"

#include <algorithm>

#include "absl/strings/str_format.h"
#include "metrics/archive.h"
#include "metrics/histogram.h"

namespace recmeter {

absl::Status CheckLifetime(const Plan& plan, int64_t window_rows, const LifetimeState& state) {
  if (state.tasks.size() != plan.tasks.size() || state.rows < window_rows) {
    return absl::InvalidArgumentError(
        absl::StrFormat("a lifetime state of %d tasks and %d rows does not fit a window of %d tasks that holds %d rows",
                        state.tasks.size(), state.rows, plan.tasks.size(), window_rows));
  }
  for (size_t task = 0; task < plan.tasks.size(); ++task) {
    uint32_t least = 0;
    for (const SavedBucket& saved : state.tasks[task].buckets) {
      if (!plan.tasks[task].auc || saved.bucket < least || saved.bucket >= kHistogramBuckets) {
        return absl::InvalidArgumentError(absl::StrFormat(
            "task %d of a lifetime state has the histogram bucket %d out of place", task, saved.bucket));
      }
      least = saved.bucket + 1;
    }
  }
  const auto fits = [](const Accumulator& accumulator, const Accumulated& value) {
    return value.lifetime.size() == LifetimeSize(accumulator);
  };
  const auto has_place = [&](const OpenSession& session) {
    return session.accumulator < plan.accumulators.size() && session.rows.size() <= kMaxReplayRows &&
           (plan.accumulators[session.accumulator].flags & kJoinsBatches) != 0;
  };
  if (!std::ranges::equal(plan.accumulators, state.accumulated, fits) ||
      !std::ranges::all_of(state.open_sessions, has_place)) {
    return absl::InvalidArgumentError("a lifetime state is of other metrics than its window");
  }
  return absl::OkStatus();
}

void Transfer(Archive& archive, LifetimeState& state) {
  archive.Value(state.rows);
  archive.Size(state.tasks);
  for (TaskLifetime& task : state.tasks) {
    archive.Value(task.sums);
    archive.Value(task.invalid_rows);
    archive.Vector(task.buckets);
    archive.Value(task.census);
  }
  archive.Size(state.accumulated);
  for (Accumulated& value : state.accumulated) archive.Vector(value.lifetime);
  archive.Size(state.open_sessions);
  for (OpenSession& session : state.open_sessions) {
    archive.Value(session.accumulator);
    archive.Value(session.source);
    archive.Value(session.id);
    archive.Value(session.too_long);
    archive.Vector(session.rows);
  }
}

}  // namespace recmeter
