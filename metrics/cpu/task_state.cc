#include "metrics/cpu/task_state.h"

#include <algorithm>
#include <array>
#include <utility>

#include "metrics/cpu/bucket_pairs.h"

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
  needs.push_back(NeedFor<Sums>(block_sums_, BlockSlots(capacity)));
  if (histogram_ != nullptr) needs.push_back(histogram_->Memory());
  if (order_ != nullptr) needs.push_back(order_->Memory(capacity));
}

int64_t TaskState::ScratchBytes(int64_t capacity, int threads) const {
  if (order_ != nullptr) return RankOrder::ScratchBytes(capacity, plan_.grouped_auc, threads);
  return plan_.auc ? BucketScratchBytes(capacity, threads) : 0;
}

void TaskState::Append(const Ring& ring, const TaskColumnsView& columns, int64_t rows) {
  for (int64_t done = 0; done < rows;) {
    const Ring so_far{ring.capacity, ring.end_row + done};
    const int64_t room = kBlockRows - so_far.end_row % kBlockRows;
    const int64_t count = std::min({rows - done, room, ring.capacity - ring.SlotOf(so_far.end_row)});
    AppendToBlock(so_far, columns, done, count);
    if (count == room) {
      lifetime_head_ = lifetime_head_ + std::exchange(tally_.lifetime_tail, Sums{});
      BlockSums(ring, so_far.end_row / kBlockRows) = std::exchange(tally_.open_block, Sums{});
    }
    done += count;
  }
}

void TaskState::AppendToBlock(const Ring& ring, const TaskColumnsView& columns, int64_t first_row, int64_t rows) {
  std::array<float, kBlockRows> predictions;
  std::array<float, kBlockRows> labels;
  std::array<float, kBlockRows> weights;
  const RowColumns read = {predictions.data(), labels.data(), weights.data()};
  ReadRows(columns, first_row, rows, read, plan_.Scores());

  uint32_t* rank_keys = rank_keys_.As<uint32_t>() + ring.SlotOf(ring.end_row);
  Outcome* outcomes = outcomes_.As<Outcome>() + ring.SlotOf(ring.end_row);
  Sift(plan_.kind, read, rows, rank_keys, outcomes, tally_);
  if (histogram_ != nullptr) histogram_->Add(plan_.kind, {rank_keys, static_cast<size_t>(rows)}, outcomes);
}

Sums& TaskState::BlockSums(const Ring& ring, int64_t block) const {
  return block_sums_.As<Sums>()[block % BlockSlots(ring.capacity)];
}

Sums TaskState::WindowSums(const Ring& ring) const {
  // The oldest block has lost some of its rows, so the rest are summed again: subtracting would leave a residue.
  const int64_t first_block = (ring.FirstRow() + kBlockRows - 1) / kBlockRows;
  const int64_t open_block = ring.end_row / kBlockRows;
  const RingColumns columns = Columns();
  Sums sums{};
  ring.ForEachRow(ring.FirstRow(), std::min(first_block * kBlockRows, ring.end_row), [&](int64_t, int64_t slot) {
    if (columns.rank_keys[slot] == kIgnoredKey) return;
    const Outcome outcome = columns.outcomes[slot];
    sums = sums + RowTerms(plan_.kind, {PredictionOfKey(columns.rank_keys[slot]), outcome.label, outcome.weight});
  });
  for (int64_t block = first_block; block < open_block; ++block) sums = sums + BlockSums(ring, block);
  return first_block <= open_block ? sums + tally_.open_block : sums;
}

TaskTotals TaskState::StreamingTotals(const Ring& ring, Workspace workspace) {
  TaskTotals totals{};
  totals.window = WindowSums(ring);
  totals.lifetime = lifetime_head_ + tally_.lifetime_tail;
  totals.invalid_rows = tally_.invalid_rows;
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
          histogram_ != nullptr ? histogram_->Save() : std::vector<SavedBucket>()};
}

void TaskState::RestoreLifetime(const TaskLifetime& lifetime) {
  lifetime_head_ = lifetime.sums;
  tally_.lifetime_tail = {};
  tally_.invalid_rows = lifetime.invalid_rows;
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
