#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "metrics/archive.h"
#include "metrics/batch.h"
#include "metrics/cpu/convert_rows.h"
#include "metrics/cpu/pages.h"
#include "metrics/cpu/rank_order.h"
#include "metrics/cpu/ring.h"
#include "metrics/cpu/score_histogram.h"
#include "metrics/cpu/scratch.h"
#include "metrics/passes/executor.h"
#include "metrics/plan.h"
#include "metrics/totals.h"

namespace recmeter::cpu {

// A window is read again and again. An evaluation is usually read once, and has no lifetime beyond its rows.
enum class Purpose : uint8_t { kWindow, kEvaluation };

// Everything kept for one task: its columns of the ring, its sums, its histogram and its sorted order.
class TaskState {
 public:
  TaskState(TaskPlan plan, Purpose purpose);

  // Adds what a ring of `capacity` rows needs to `needs`, which must be met before the calls below.
  void ListNeeds(int64_t capacity, std::vector<Need>& needs);
  int64_t ScratchBytes(int64_t capacity, int threads) const;

  // Puts `rows` rows after the end of `ring`, which the caller then advances.
  void Append(const Ring& ring, const TaskColumnsView& columns, int64_t rows);

  // For an evaluation that has had predictions which float32 would round. Refine then comes before any totals of
  // further rows, and takes what passes/refine.h says.
  Need RefinedMemory(int64_t capacity) { return NeedFor<uint32_t>(refined_memory_, 2 * capacity); }
  static int64_t RefineScratchBytes(int64_t capacity);
  void Refine(const Ring& ring, const Row* sent, const uint64_t* wide, Workspace workspace);

  // The totals of Depth::kStreaming.
  TaskTotals StreamingTotals(const Ring& ring, Workspace workspace);

  // Adds those of Depth::kFull to `totals`.
  void Deepen(const Ring& ring, const uint64_t* grouping_keys, Workspace workspace, TaskTotals& totals);

  CountedRows Rows() const { return refined_.Of(OwnRows()); }

  TaskLifetime SaveLifetime() const;
  void RestoreLifetime(const TaskLifetime& lifetime);

  void TransferWindow(Archive& archive, const Ring& ring);

  void Clear();

 private:
  // Appends rows that all fall in one block and do not wrap around the ring.
  void AppendToBlock(const Ring& ring, const TaskColumnsView& columns, int64_t first_row, int64_t rows, bool rounded);

  BlockTotals& BlockSums(const Ring& ring, int64_t block) const;
  BlockTotals WindowSums(const Ring& ring) const;
  CountedRows OwnRows() const { return {plan_.kind, rank_keys_.As<uint32_t>(), outcomes_.As<Outcome>()}; }
  RingColumns Columns() const { return {Rows().keys, outcomes_.As<Outcome>()}; }

  TaskPlan plan_;
  Pages rank_keys_;
  Pages outcomes_;
  Pages refined_memory_;
  Refined refined_{};
  // The stream is cut into blocks by row number, so no sum depends on how rows were cut into batches.
  Pages block_sums_;  // A ring of the latest whole blocks.
  Tally tally_{};
  Sums lifetime_head_{};                       // The lifetime is this and the tally's tail.
  std::unique_ptr<ScoreHistogram> histogram_;  // Null without lifetime AUC.
  std::unique_ptr<RankOrder> order_;           // Null unless groups or later reads gain from it.
};

}  // namespace recmeter::cpu
