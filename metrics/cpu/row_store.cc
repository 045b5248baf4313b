#include "metrics/cpu/row_store.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "metrics/cpu/parallel.h"
#include "metrics/status_macros.h"

namespace recmeter::cpu {

RowStore::RowStore(const Plan& plan, int threads)
    : plan_(plan), most_threads_(threads), threads_(threads), keeps_keys_(plan.NeedsKeys()), wide_(plan) {
  const bool alone = !keeps_keys_ && plan.accumulators.empty();
  for (const TaskPlan& task : plan.tasks)
    tasks_.emplace_back(task, plan.is_evaluation, alone ? Slots::kFree : Slots::kFixed);
  if (!plan.accumulators.empty()) accumulators_.emplace(plan);
}

std::vector<Need> RowStore::ListNeeds(int64_t capacity) {
  std::vector<Need> needs;
  int64_t scratch_bytes = 0;
  for (TaskState& task : tasks_) {
    task.ListNeeds(capacity, needs);
    scratch_bytes = std::max(scratch_bytes, task.ScratchBytes(capacity, most_threads_));
  }
  wide_.ListNeeds(capacity, needs);
  for (size_t task = 0; task < tasks_.size(); ++task) {
    if (!wide_.Has(task)) continue;
    needs.push_back(tasks_[task].RefinedMemory(capacity));
    scratch_bytes = std::max(scratch_bytes, TaskState::RefineScratchBytes(capacity, most_threads_));
  }
  if (keeps_keys_) needs.push_back(NeedFor<uint64_t>(grouping_keys_, capacity));
  if (accumulators_) {
    accumulators_->ListNeeds(capacity, needs);
    scratch_bytes = std::max(scratch_bytes, accumulators_->ScratchBytes(capacity));
  }
  needs.push_back({&scratch_, scratch_bytes});
  return needs;
}

absl::Status RowStore::Grow(int64_t capacity) {
  toucher_.Wait();
  for (TaskState& task : tasks_) task.ForgetLevels();
  const std::vector<Need> needs = ListNeeds(capacity);
  const absl::Status grown = GrowAll(needs);
  if (accumulators_) accumulators_->Settle(grown.ok() ? capacity : ring_.capacity);
  RECMETER_RETURN_IF_ERROR(grown);
  scratch_bytes_ = needs.back().bytes;
  totals_.reset();  // What a task has refined may have moved.
  ring_.capacity = capacity;
  return absl::OkStatus();
}

void RowStore::Append(const BatchView& batch, BatchPortions* portions) {
  if (accumulators_ && ring_.capacity > 0) accumulators_->Append(batch, Work());
  if (batch.rows == 0) return;
  ParallelFor(std::ssize(tasks_), ThreadsFor(batch.rows * std::ssize(tasks_) / 2, threads_),
              [&](int64_t task) { tasks_[task].Append(ring_, batch.tasks[task], batch.rows, {portions, task}); });
  if (keeps_keys_ && batch.grouping_keys.has_value()) AppendKeys(*batch.grouping_keys, batch.rows);
  wide_.Append(batch);
  ring_.end_row += batch.rows;
  lifetime_rows_ += batch.rows;
  totals_.reset();
  if (plan_.is_evaluation && threads_ > 1) TouchAhead();
}

void RowStore::TouchAhead() {
  // Little next to what has come, since the evaluation may end at any time, but enough to be worth a thread.
  const int64_t row_bytes = RowRoom::kRowBytes * std::ssize(tasks_);
  const int64_t stride = std::min(ring_.end_row / 16, (int64_t{32} << 20) / row_bytes);
  if (stride * row_bytes < 4 << 20 || touched_slots_ - ring_.end_row > stride) return;
  const int64_t begin = std::max(touched_slots_, ring_.end_row);
  touched_slots_ = std::min(begin + stride, ring_.capacity);
  if (touched_slots_ == begin) return;
  std::vector<std::span<std::byte>> ranges;
  for (const TaskState& task : tasks_) task.ListSlots(begin, touched_slots_, ranges);
  toucher_.Touch(std::move(ranges));
}

void RowStore::AppendKeys(const ColumnView& keys, int64_t rows) {
  for (int64_t done = std::max<int64_t>(0, rows - ring_.capacity); done < rows;) {
    const int64_t slot = ring_.SlotOf(ring_.end_row + done);
    const int64_t count = std::min(rows - done, ring_.capacity - slot);
    ReadKeys(keys, done, count, grouping_keys_.As<uint64_t>() + slot);
    done += count;
  }
}

void RowStore::AdvanceSideBySide() {
  int64_t rows = 0;
  int64_t most_bytes = 1;
  for (const TaskState& task : tasks_) {
    const PairLevels::Backlog backlog = task.Backlog(ring_);
    rows += backlog.rows;
    most_bytes = std::max(most_bytes, backlog.scratch_bytes);
  }
  const auto parts = static_cast<int>(
      std::min<int64_t>({ThreadsFor(rows, threads_), std::ssize(tasks_), scratch_bytes_ / most_bytes}));
  if (parts < 2) return;
  ForEachJob(std::ssize(tasks_), parts,
             [&](int part, int64_t task) { tasks_[task].Advance(ring_, Work().Part(part, parts)); });
}

const Totals& RowStore::Compute(Depth depth) {
  const Workspace workspace = Work();
  if (depth == Depth::kFull) {
    for (TaskState& task : tasks_) task.ExpectDeepen(ring_);
  }
  if (!totals_.has_value()) {
    totals_ = Totals{.rows = lifetime_rows_, .window_rows = ring_.Rows(), .depth = Depth::kStreaming};
    for (uint32_t task = 0; task < tasks_.size(); ++task) {
      if (!wide_.Has(task)) continue;
      tasks_[task].Refine(ring_, accumulators_ ? accumulators_->RingOf(task) : nullptr, wide_.Keys(task), workspace);
    }
    AdvanceSideBySide();
    for (TaskState& task : tasks_) totals_->tasks.push_back(task.StreamingTotals(ring_, workspace));
    if (accumulators_) totals_->accumulated = accumulators_->Compute(Depth::kStreaming, Window(), workspace);
  }
  if (depth == Depth::kFull && totals_->depth != Depth::kFull) {
    for (size_t task = 0; task < tasks_.size(); ++task) {
      tasks_[task].Deepen(ring_, grouping_keys_.As<uint64_t>(), workspace, totals_->tasks[task]);
    }
    if (accumulators_) totals_->accumulated = accumulators_->Compute(Depth::kFull, Window(), workspace);
    totals_->depth = Depth::kFull;
  }
  return *totals_;
}

WindowRows RowStore::Window() const {
  WindowRows window = {{}, keeps_keys_, grouping_keys_.As<uint64_t>(), static_cast<uint32_t>(ring_.Rows())};
  for (const TaskState& task : tasks_) window.tasks.push_back(task.Rows());
  return window;
}

LifetimeState RowStore::SaveLifetime() const {
  LifetimeState state = {.rows = lifetime_rows_};
  for (const TaskState& task : tasks_) state.tasks.push_back(task.SaveLifetime(ring_));
  if (accumulators_) accumulators_->SaveLifetime(state);
  return state;
}

void RowStore::RestoreLifetime(const LifetimeState& state) {
  for (size_t task = 0; task < tasks_.size(); ++task) tasks_[task].RestoreLifetime(ring_, state.tasks[task]);
  if (accumulators_) accumulators_->RestoreLifetime(state);
  lifetime_rows_ = state.rows;
  totals_.reset();
}

void RowStore::Transfer(Archive& archive) {
  archive.Value(ring_.end_row);
  for (TaskState& task : tasks_) task.TransferWindow(archive, ring_);
  if (keeps_keys_) archive.Array(grouping_keys_.As<uint64_t>(), ring_.Rows());
  if (accumulators_) accumulators_->TransferWindow(archive, ring_.Rows());
  LifetimeState lifetime = archive.saving() ? SaveLifetime() : LifetimeState();
  recmeter::Transfer(archive, lifetime);
  if (!archive.saving() && archive.status().ok()) RestoreLifetime(lifetime);
}

void RowStore::Clear() {
  for (TaskState& task : tasks_) task.Clear();
  if (accumulators_) accumulators_->Clear();
  ring_.end_row = 0;
  lifetime_rows_ = 0;
  totals_.reset();
}

}  // namespace recmeter::cpu
