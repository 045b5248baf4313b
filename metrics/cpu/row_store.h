#pragma once

#include <cstdint>
#include <deque>
#include <optional>
#include <span>
#include <vector>

#include "absl/status/status.h"
#include "metrics/batch.h"
#include "metrics/cpu/accumulators.h"
#include "metrics/cpu/page_toucher.h"
#include "metrics/cpu/pages.h"
#include "metrics/cpu/ring.h"
#include "metrics/cpu/scratch.h"
#include "metrics/cpu/task_state.h"
#include "metrics/cpu/wide_scores.h"
#include "metrics/plan.h"
#include "metrics/totals.h"

namespace recmeter::cpu {

// The rows of all tasks of a window or an evaluation. The ring can grow until it wraps. It shares no memory
// with another, so each may be used by a thread of its own.
class RowStore {
 public:
  // Has room for no rows until Grow. `plan` must outlive it.
  RowStore(const Plan& plan, int threads);
  RowStore(const RowStore&) = delete;
  RowStore& operator=(const RowStore&) = delete;

  int64_t Rows() const { return ring_.Rows(); }
  int64_t Capacity() const { return ring_.capacity; }

  // What Grow would take.
  int64_t GrowthBytes(int64_t capacity) { return cpu::GrowthBytes(ListNeeds(capacity)); }

  // Null without lifetime AUC.
  const ScoreHistogram* histogram(int64_t task) const { return tasks_[task].histogram(); }

  // The most that the calls below use. No more than it was made with.
  void SetThreads(int threads) { threads_ = threads; }

  // Takes all the memory that `capacity` rows need or, on error, changes nothing. The ring must not have wrapped.
  absl::Status Grow(int64_t capacity);

  // Takes the memory that an evaluation needs to keep the order of the batch, for which it has grown already.
  absl::Status Admit(const BatchView& batch) {
    return wide_.Admit(batch, [&] { return Grow(ring_.capacity); });
  }

  // The batch must have passed CheckShape. Its rows are added to `portions`, if given, which has begun it.
  void Append(const BatchView& batch, BatchPortions* portions = nullptr);

  // Computes only what has not been computed since the last change.
  const Totals& Compute(Depth depth);

  WindowRows Window() const;

  LifetimeState SaveLifetime() const;

  // The state must have passed CheckLifetime.
  void RestoreLifetime(const LifetimeState& state);

  // One that is read into must be clear, and must be cleared again after an error.
  void Transfer(Archive& archive);

  void Clear();

 private:
  // The scratch memory is the last.
  std::vector<Need> ListNeeds(int64_t capacity);
  void AppendKeys(const ColumnView& keys, int64_t rows);
  void TouchAhead();
  // Gives tasks with a backlog a thread and a part of the workspace each. What does not fit that is left for later.
  void AdvanceSideBySide();
  Workspace Work() const { return {{scratch_.As<std::byte>(), static_cast<size_t>(scratch_bytes_)}, threads_}; }

  const Plan& plan_;
  Pages scratch_;
  int64_t scratch_bytes_ = 0;
  const int most_threads_;
  int threads_;
  bool keeps_keys_;
  Ring ring_;
  int64_t lifetime_rows_ = 0;
  Pages grouping_keys_;
  WideScores wide_;
  std::deque<TaskState> tasks_;
  std::optional<Accumulators> accumulators_;
  std::optional<Totals> totals_;
  int64_t touched_slots_ = 0;
  PageToucher toucher_;  // Last, so that it ends before the memory is freed.
};

}  // namespace recmeter::cpu
