#include "metrics/cpu/task_state.h"

#include <algorithm>
#include <array>
#include <utility>

#include "metrics/cpu/bucket_pairs.h"
#include "metrics/cpu/executor.h"
#include "metrics/passes/refine.h"
#include "metrics/voiding.h"

namespace recmeter::cpu {
namespace {

constexpr int64_t kBlockRows = 1024;

int64_t BlockSlots(int64_t capacity) { return capacity / kBlockRows + 1; }

}  // namespace

TaskState::TaskState(TaskPlan plan, Purpose purpose)
    : plan_(plan),
      histogram_(plan.auc && purpose == Purpose::kWindow ? std::make_unique<ScoreHistogram>() : nullptr),
      order_(plan.grouped_auc || (plan.auc && purpose == Purpose::kWindow) ? std::make_unique<RankOrder>() : nullptr) {}

void TaskState::ListNeeds(int64_t capacity, std::vector<Need>& needs) {
  needs.push_back(NeedFor<uint32_t>(rank_keys_, capacity));
  needs.push_back(NeedFor<Outcome>(outcomes_, capacity));
  needs.push_back(NeedFor<BlockTotals>(block_sums_, BlockSlots(capacity)));
  if (histogram_ != nullptr) needs.push_back(histogram_->Memory());
  if (order_ != nullptr) needs.push_back(order_->Memory(capacity));
}

int64_t TaskState::ScratchBytes(int64_t capacity, int threads) const {
  if (order_ != nullptr) return RankOrder::ScratchBytes(capacity, plan_.grouped_auc, threads);
  return plan_.auc ? BucketScratchBytes(capacity, threads) : 0;
}

void TaskState::Append(const Ring& ring, const TaskColumnsView& columns, int64_t rows) {
  const bool rounded = histogram_ != nullptr && LosesDigits(plan_, columns.predictions, 0, rows);
  for (int64_t done = 0; done < rows;) {
    const Ring so_far{ring.capacity, ring.end_row + done};
    const int64_t room = kBlockRows - so_far.end_row % kBlockRows;
    const int64_t count = std::min({rows - done, room, ring.capacity - ring.SlotOf(so_far.end_row)});
    AppendToBlock(so_far, columns, done, count, rounded);
    if (count == room) {
      lifetime_head_ = lifetime_head_ + std::exchange(tally_.lifetime_tail, Sums{});
      BlockSums(ring, so_far.end_row / kBlockRows) = std::exchange(tally_.open_block, BlockTotals{});
    }
    done += count;
  }
}

void TaskState::AppendToBlock(const Ring& ring, const TaskColumnsView& columns, int64_t first_row, int64_t rows,
                              bool rounded) {
  std::array<float, kBlockRows> predictions;
  std::array<float, kBlockRows> labels;
  std::array<float, kBlockRows> weights;
  const RowColumns read = {predictions.data(), labels.data(), weights.data()};
  ReadRows(plan_, columns, first_row, rows, read);

  uint32_t* rank_keys = rank_keys_.As<uint32_t>() + ring.SlotOf(ring.end_row);
  Outcome* outcomes = outcomes_.As<Outcome>() + ring.SlotOf(ring.end_row);
  ConvertRows(plan_.kind, read, rows, rank_keys, outcomes, tally_);
  if (histogram_ != nullptr) histogram_->Add(plan_.kind, {rank_keys, static_cast<size_t>(rows)}, outcomes, rounded);
}

int64_t TaskState::RefineScratchBytes(int64_t capacity) {
  Executor sizer;
  recmeter::Refine(sizer, {}, nullptr, nullptr, static_cast<uint32_t>(capacity), {});
  return static_cast<int64_t>(sizer.bytes());
}

void TaskState::Refine(const Ring& ring, const Row* sent, const uint64_t* wide, Workspace workspace) {
  refined_ = {refined_memory_.As<uint32_t>(), refined_memory_.As<uint32_t>() + ring.Rows()};
  Executor executor(workspace.scratch.As<std::byte>(), workspace.threads);
  recmeter::Refine(executor, OwnRows(), sent, wide, static_cast<uint32_t>(ring.Rows()), refined_);
  if (order_ != nullptr) order_->Clear();
}

BlockTotals& TaskState::BlockSums(const Ring& ring, int64_t block) const {
  return block_sums_.As<BlockTotals>()[block % BlockSlots(ring.capacity)];
}

BlockTotals TaskState::WindowSums(const Ring& ring) const {
  // The oldest block has lost some of its rows, so the rest are summed again: subtracting would leave a residue.
  const int64_t first_block = (ring.FirstRow() + kBlockRows - 1) / kBlockRows;
  const int64_t open_block = ring.end_row / kBlockRows;
  const CountedRows rows = OwnRows();
  BlockTotals sums{};
  ring.ForEachRow(ring.FirstRow(), std::min(first_block * kBlockRows, ring.end_row),
                  [&](int64_t, int64_t slot) { sums.AddRingRow(plan_.kind, rows.keys[slot], rows.outcomes[slot]); });
  for (int64_t block = first_block; block < open_block; ++block) sums = sums + BlockSums(ring, block);
  return first_block <= open_block ? sums + tally_.open_block : sums;
}

TaskTotals TaskState::StreamingTotals(const Ring& ring, Workspace workspace) {
  TaskTotals totals{};
  const BlockTotals window = WindowSums(ring);
  totals.window = window.sums;
  totals.window_census = Census{} + window.census;
  totals.lifetime = lifetime_head_ + tally_.lifetime_tail;
  totals.lifetime_census = tally_.lifetime_census;
  totals.invalid_rows = tally_.invalid_rows;
  ExcuseGrades(plan_, totals);
  if (plan_.auc && order_ != nullptr) {
    order_->Update(ring, Columns(), workspace);
    totals.window_pairs = order_->Pairs();
  } else if (plan_.auc) {
    totals.window_pairs = SumPairsByBucket(Columns(), ring.Rows(), workspace);
  }
  return totals;
}

void TaskState::Deepen(const Ring& ring, const uint64_t* grouping_keys, Workspace workspace, TaskTotals& totals) {
  if (histogram_ != nullptr) totals.lifetime_pairs = histogram_->Sum();
  if (plan_.grouped_auc) {
    order_->Update(ring, Columns(), workspace);
    totals.groups = order_->Groups(ring, grouping_keys, workspace);
  }
}

TaskLifetime TaskState::SaveLifetime() const {
  return {lifetime_head_ + tally_.lifetime_tail, tally_.invalid_rows,
          histogram_ != nullptr ? histogram_->Save() : std::vector<SavedBucket>(), tally_.lifetime_census};
}

void TaskState::RestoreLifetime(const TaskLifetime& lifetime) {
  lifetime_head_ = lifetime.sums;
  tally_.lifetime_tail = {};
  tally_.invalid_rows = lifetime.invalid_rows;
  tally_.lifetime_census = lifetime.census;
  if (histogram_ != nullptr) histogram_->Restore(lifetime.buckets);
}

void TaskState::TransferWindow(Archive& archive, const Ring& ring) {
  archive.Array(rank_keys_.As<uint32_t>(), ring.Rows());
  archive.Array(outcomes_.As<Outcome>(), ring.Rows());
  archive.Array(&BlockSums(ring, 0), BlockSlots(ring.Rows()));
  archive.Value(tally_.open_block);
}

void TaskState::Clear() {
  RestoreLifetime({});
  tally_.open_block = {};
  if (order_ != nullptr) order_->Clear();
}

}  // namespace recmeter::cpu
