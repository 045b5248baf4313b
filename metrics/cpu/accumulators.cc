#include "metrics/cpu/accumulators.h"

#include <algorithm>
#include <utility>

#include "metrics/cpu/executor.h"
#include "metrics/passes/whole_window.h"
#include "metrics/status_macros.h"

namespace recmeter::cpu {

void Accumulators::ListNeeds(int64_t capacity, std::vector<Need>& needs) {
  const std::vector<size_t> bytes = AccumulatorSet::ArrayBytes(plan_, static_cast<uint32_t>(capacity));
  for (size_t i = 0; i < bytes.size(); ++i) {
    if (i == arrays_.size()) arrays_.emplace_back(Pages::Use::kSparse);
    needs.push_back({&arrays_[i], static_cast<int64_t>(bytes[i])});
  }
}

int64_t Accumulators::ScratchBytes(int64_t capacity) const {
  Executor update;
  Executor deepen;
  const AccumulatorScratch scratch = MeasureAccumulators(update, deepen, plan_, static_cast<uint32_t>(capacity));
  return static_cast<int64_t>(std::max(scratch.update_bytes, scratch.deepen_bytes));
}

void Accumulators::Settle(int64_t capacity) {
  if (capacity == 0) return;
  std::vector<std::byte*> arrays;
  for (const Pages& pages : arrays_) arrays.push_back(pages.As<std::byte>());
  accumulator_set_ = AccumulatorSet::In(plan_, static_cast<uint32_t>(capacity), arrays);
  std::ranges::copy(accumulator_set_.feeds, accumulator_set_.feed_table);
  std::ranges::copy(accumulator_set_.accounts, accumulator_set_.account_table);
}

void Accumulators::Append(const BatchView& batch, Workspace workspace) {
  ledger_.Gather(batch);
  const uint32_t room = plan_.ReplayRows();
  for (int64_t done = 0; done < batch.rows;) {
    const auto rows = static_cast<uint32_t>(std::min<int64_t>(batch.rows - done, room - gathered_rows_));
    Gather(batch, done, rows);
    done += rows;
    if (gathered_rows_ == room) Update(workspace);
  }
  if (!batch.continued || !plan_.NeedsWholeBatches()) Update(workspace);
}

void Accumulators::Gather(const BatchView& batch, int64_t first_row, uint32_t rows) {
  for (const Feed& feed : accumulator_set_.feeds) {
    if (feed.batch_rows != nullptr) {
      ReadWholeRows(plan_.tasks[feed.source], batch.tasks[feed.source], first_row, rows,
                    feed.batch_rows + gathered_rows_);
    } else {
      ReadShared(plan_, feed.source, batch, first_row, rows, feed.batch_values + gathered_rows_);
    }
  }
  gathered_rows_ += rows;
}

void Accumulators::Update(Workspace workspace) {
  const uint32_t rows = accumulator_set_.state->batch_rows = std::exchange(gathered_rows_, 0);
  if (rows == 0) return;
  Executor executor(workspace.As<std::byte>(), workspace.threads);
  UpdateAccumulators(executor, accumulator_set_, rows);
  ledger_.NoteBatch(rows, Results());
}

std::vector<Accumulated> Accumulators::Compute(Depth depth, const WindowRows& window, Workspace workspace) {
  Executor executor(workspace.As<std::byte>(), workspace.threads);
  SumAdditiveWindows(executor, accumulator_set_);
  if (depth == Depth::kFull && window.places > 0) DeepenAccumulators(executor, accumulator_set_, window);
  return ledger_.Read(Results(), depth);
}

void Accumulators::TransferWindow(Archive& archive, int64_t rows) {
  for (const std::span<std::byte> part : accumulator_set_.FilledParts(static_cast<uint32_t>(rows))) archive.Bytes(part);
  ledger_.TransferWindows(archive);
}

void Accumulators::Clear() {
  *accumulator_set_.state = {};
  std::ranges::fill(Results(), Sums{});
  for (uint32_t i = 0; i < accumulator_set_.additive_count; ++i) {
    std::fill_n(accumulator_set_.accounts[i].blocks, DivideUp(accumulator_set_.capacity, kAccumulatorBlockRows),
                Sums{});
  }
  ledger_.Clear();
  gathered_rows_ = 0;
}

absl::StatusOr<std::vector<Sums>> Answer(const Question& question, const WindowRows& window, int threads) {
  if (window.places == 0) return std::vector<Sums>(question.AnswerSize());
  Pages memory;
  const Sums* answer = nullptr;
  RECMETER_RETURN_IF_ERROR(RunPass(memory, threads, [&](Executor& x) { answer = Analyse(x, question, window); }));
  return std::vector<Sums>(answer, answer + question.AnswerSize());
}

}  // namespace recmeter::cpu
