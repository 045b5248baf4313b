#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "metrics/archive.h"
#include "metrics/batch.h"
#include "metrics/cpu/batch_portions.h"
#include "metrics/cpu/pages.h"
#include "metrics/cpu/ranking.h"
#include "metrics/cpu/ring.h"
#include "metrics/cpu/score_histogram.h"
#include "metrics/cpu/scratch.h"
#include "metrics/cpu/task_sums.h"
#include "metrics/passes/executor.h"
#include "metrics/plan.h"
#include "metrics/totals.h"

namespace recmeter::cpu {

// Whether anything outside a task goes by the slots of its rows. If not, an evaluation may rearrange them.
enum class Slots : uint8_t { kFixed, kFree };

// Everything kept for one task: its columns of the ring, its sums, its histogram and its ranking.
class TaskState {
 public:
  TaskState(TaskPlan plan, bool is_evaluation, Slots slots);

  // Adds what a ring of `capacity` rows needs to `needs`, which must be met before the calls below.
  void ListNeeds(int64_t capacity, std::vector<Need>& needs);
  int64_t ScratchBytes(int64_t capacity, int threads) const;

  // Comes before the needs of a larger ring are met, since levels cannot move.
  void ForgetLevels() {
    if (ranking_ != nullptr) ranking_->levels().Clear();
  }

  // Null without lifetime AUC.
  const ScoreHistogram* histogram() const { return histogram_.get(); }

  // Adds the memory of the slots from `begin` up to `end` to `ranges`.
  void ListSlots(int64_t begin, int64_t end, std::vector<std::span<std::byte>>& ranges) const;

  // Puts `rows` rows after the end of `ring`, which the caller then advances.
  void Append(const Ring& ring, const TaskColumnsView& columns, int64_t rows, TaskPortions portions);

  // For an evaluation that has had predictions which float32 would round. Refine then comes before any totals of
  // further rows, and takes what passes/refine.h says.
  Need RefinedMemory(int64_t capacity) { return NeedFor<uint32_t>(refined_memory_, 2 * capacity); }
  static int64_t RefineScratchBytes(int64_t capacity, int threads);
  void Refine(const Ring& ring, const Row* sent, const uint64_t* wide, Workspace workspace);

  // Spares StreamingTotals the work that Deepen would throw away.
  void ExpectDeepen(const Ring& ring);

  // The part of the work of StreamingTotals that takes little of a workspace.
  PairLevels::Backlog Backlog(const Ring& ring) const;
  void Advance(const Ring& ring, Workspace workspace);

  // The totals of Depth::kStreaming.
  TaskTotals StreamingTotals(const Ring& ring, Workspace workspace);

  // Adds those of Depth::kFull to `totals`.
  void Deepen(const Ring& ring, const uint64_t* grouping_keys, Workspace workspace, TaskTotals& totals);

  CountedRows Rows() const { return refined_.Of(OwnRows()); }

  TaskLifetime SaveLifetime(const Ring& ring) const;
  void RestoreLifetime(const Ring& ring, const TaskLifetime& lifetime);

  void TransferWindow(Archive& archive, const Ring& ring);

  void Clear();

 private:
  // Appends rows that all fall in one block of the ring. Returns their sums if `portions` needed them.
  std::optional<BlockTotals> AppendToBlock(const Ring& ring, const TaskColumnsView& columns, int64_t first_row,
                                           int64_t rows, bool rounded, TaskPortions portions);

  PairSums EvaluationPairs(const Ring& ring, Workspace workspace);

  RowRoom Own() const { return {rank_keys_.As<uint32_t>(), outcomes_.As<Outcome>()}; }
  CountedRows OwnRows() const { return {plan_.kind, Own().rank_keys, Own().outcomes}; }
  // With the keys to rank by.
  RingColumns Columns() const { return {Rows().keys, Own().outcomes}; }

  TaskPlan plan_;
  bool is_evaluation_;
  Slots slots_;
  Pages rank_keys_;
  Pages outcomes_;
  Pages refined_memory_;
  Refined refined_{};
  TaskSums sums_;
  InvalidRows invalid_rows_{};
  std::unique_ptr<ScoreHistogram> histogram_;  // Null without lifetime AUC.
  std::unique_ptr<Ranking> ranking_;           // Null unless groups or later reads gain from it.
};

}  // namespace recmeter::cpu
