#include "metrics/cpu/task_state.h"

#include <algorithm>

#include "metrics/cpu/bucket_pairs.h"
#include "metrics/cpu/convert_rows.h"
#include "metrics/cpu/executor.h"
#include "metrics/passes/refine.h"
#include "metrics/voiding.h"

namespace recmeter::cpu {
namespace {

// For the pairs of an evaluation whose rows must stay in their slots.
int64_t CopyScratchBytes(int64_t capacity, int threads) {
  return Workspace::Aligned(capacity * RowRoom::kRowBytes) + BucketScratchBytes(capacity, threads);
}

}  // namespace

TaskState::TaskState(TaskPlan plan, bool is_evaluation, Slots slots)
    : plan_(plan),
      is_evaluation_(is_evaluation),
      slots_(slots),
      sums_(plan.kind),
      histogram_(plan.auc && !is_evaluation ? std::make_unique<ScoreHistogram>() : nullptr),
      ranking_(plan.grouped_auc || (plan.auc && !is_evaluation) ? std::make_unique<Ranking>() : nullptr) {}

void TaskState::ListNeeds(int64_t capacity, std::vector<Need>& needs) {
  needs.push_back(NeedFor<uint32_t>(rank_keys_, capacity));
  needs.push_back(NeedFor<Outcome>(outcomes_, capacity));
  if (!is_evaluation_) needs.push_back(sums_.Memory(capacity));
  if (histogram_ != nullptr) needs.push_back(histogram_->Memory());
  if (ranking_ != nullptr) needs.push_back(ranking_->Memory(capacity));
}

int64_t TaskState::ScratchBytes(int64_t capacity, int threads) const {
  if (ranking_ != nullptr) return Ranking::ScratchBytes(capacity, plan_.grouped_auc, threads);
  if (!plan_.auc) return 0;
  return slots_ == Slots::kFree ? BucketScratchBytes(capacity, threads) : CopyScratchBytes(capacity, threads);
}

void TaskState::ListSlots(int64_t begin, int64_t end, std::vector<std::span<std::byte>>& ranges) const {
  ranges.push_back(std::as_writable_bytes(std::span(Own().rank_keys + begin, Own().rank_keys + end)));
  ranges.push_back(std::as_writable_bytes(std::span(Own().outcomes + begin, Own().outcomes + end)));
}

void TaskState::Append(const Ring& ring, const TaskColumnsView& columns, int64_t rows, TaskPortions portions) {
  const bool rounded = histogram_ != nullptr && LosesDigits(plan_, columns.predictions, 0, rows);
  for (int64_t done = 0; done < rows;) {
    const int64_t slot = ring.SlotOf(ring.end_row + done);
    const int64_t room = std::min(kBlockRows - slot % kBlockRows, ring.capacity - slot);
    const int64_t count = std::min(rows - done, room);
    const std::optional<BlockTotals> totals =
        AppendToBlock({ring.capacity, ring.end_row + done}, columns, done, count, rounded, portions);
    done += count;
    // An evaluation is summed when it is read, which many threads can share.
    if (count == room && !is_evaluation_) {
      sums_.CloseBlock({ring.capacity, ring.end_row + done}, Own().Columns(),
                       slot % kBlockRows == 0 ? totals : std::nullopt);
    }
  }
}

std::optional<BlockTotals> TaskState::AppendToBlock(const Ring& ring, const TaskColumnsView& columns, int64_t first_row,
                                                    int64_t rows, bool rounded, TaskPortions portions) {
  RowBuffer buffer;
  const RowColumns read = buffer.Columns();
  ReadRows(plan_, columns, first_row, rows, read);

  if (ranking_ != nullptr) ranking_->levels().NoteLeaving(ring, Own().Columns(), rows);
  const RowRoom slots = Own().From(ring.SlotOf(ring.end_row));
  const InvalidRows invalid_rows = ConvertRows(plan_.kind, read, rows, slots);
  invalid_rows_ = invalid_rows_ + invalid_rows;
  if (histogram_ != nullptr) histogram_->Add(plan_.kind, slots.Columns(), rows, rounded);
  if (portions.batch == nullptr) return std::nullopt;
  SummedBlock block;
  SumRows(plan_.kind, slots.Columns(), rows, block);
  portions.batch->Add(portions.task, first_row, block, read, invalid_rows);
  return block.totals;
}

int64_t TaskState::RefineScratchBytes(int64_t capacity, int threads) {
  Executor sizer;
  recmeter::Refine(sizer, {}, nullptr, nullptr, static_cast<uint32_t>(capacity), {});
  return std::max(static_cast<int64_t>(sizer.bytes()), CopyScratchBytes(capacity, threads));
}

void TaskState::Refine(const Ring& ring, const Row* sent, const uint64_t* wide, Workspace workspace) {
  slots_ = Slots::kFixed;  // `wide` goes by them.
  refined_ = {refined_memory_.As<uint32_t>(), refined_memory_.As<uint32_t>() + ring.Rows()};
  Executor executor(workspace.As<std::byte>(), workspace.threads);
  recmeter::Refine(executor, OwnRows(), sent, wide, static_cast<uint32_t>(ring.Rows()), refined_);
  if (ranking_ == nullptr) return;
  ranking_->Clear();
  ranking_->KeepOrder(ring);
}

void TaskState::ExpectDeepen(const Ring& ring) {
  if (plan_.grouped_auc) ranking_->KeepOrder(ring);
}

PairLevels::Backlog TaskState::Backlog(const Ring& ring) const {
  return ranking_ != nullptr ? ranking_->levels().BacklogOf(ring) : PairLevels::Backlog();
}

void TaskState::Advance(const Ring& ring, Workspace workspace) {
  if (ranking_ != nullptr) ranking_->levels().Advance(ring, Columns(), workspace);
}

PairSums TaskState::EvaluationPairs(const Ring& ring, Workspace workspace) {
  if (slots_ == Slots::kFree) return SumPairsByBucket(Columns(), ring.Rows(), Own(), workspace);
  return SumPairsByBucket(Columns(), ring.Rows(), RowRoom::At(workspace.As<void>(), ring.Rows()),
                          workspace.After(ring.Rows() * RowRoom::kRowBytes));
}

TaskTotals TaskState::StreamingTotals(const Ring& ring, Workspace workspace) {
  if (is_evaluation_) sums_.CatchUp(ring, Own().Columns(), workspace.threads);
  const Tally lifetime = sums_.Lifetime(ring, Own().Columns());
  const Tally window = is_evaluation_ ? lifetime : sums_.Window(ring, Own().Columns());
  TaskTotals totals{.window = window.sums,
                    .lifetime = lifetime.sums,
                    .invalid_rows = invalid_rows_,
                    .window_census = window.census,
                    .lifetime_census = lifetime.census};
  ExcuseGrades(plan_, totals);
  if (plan_.auc && ranking_ != nullptr) {
    const Mass mass = {window.sums.term[kPositiveMass], window.sums.term[kNegativeMass]};
    totals.window_pairs = ranking_->Pairs(ring, Columns(), mass, workspace);
  } else if (plan_.auc) {
    totals.window_pairs = EvaluationPairs(ring, workspace);
  }
  return totals;
}

void TaskState::Deepen(const Ring& ring, const uint64_t* grouping_keys, Workspace workspace, TaskTotals& totals) {
  if (histogram_ != nullptr) totals.lifetime_pairs = histogram_->Sum();
  if (plan_.grouped_auc) totals.groups = ranking_->Groups(ring, Columns(), grouping_keys, workspace);
}

TaskLifetime TaskState::SaveLifetime(const Ring& ring) const {
  const Tally lifetime = sums_.Lifetime(ring, Own().Columns());
  return {lifetime.sums, invalid_rows_, histogram_ != nullptr ? histogram_->Save() : std::vector<SavedBucket>(),
          lifetime.census};
}

void TaskState::RestoreLifetime(const Ring& ring, const TaskLifetime& lifetime) {
  sums_.RestoreLifetime({lifetime.sums, lifetime.census}, ring.end_row);
  invalid_rows_ = lifetime.invalid_rows;
  if (histogram_ != nullptr) histogram_->Restore(lifetime.buckets);
}

void TaskState::TransferWindow(Archive& archive, const Ring& ring) {
  archive.Array(rank_keys_.As<uint32_t>(), ring.Rows());
  archive.Array(outcomes_.As<Outcome>(), ring.Rows());
  sums_.TransferWindow(archive, ring);
}

void TaskState::Clear() {
  RestoreLifetime({}, {});
  if (ranking_ != nullptr) ranking_->Clear();
}

}  // namespace recmeter::cpu
