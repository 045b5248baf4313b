#include "gpu/row_gatherer.h"

#include <algorithm>
#include <utility>

#include "gpu/runtime/trace_range.h"
#include "metrics/status_macros.h"

namespace recmeter::gpu {

static_assert(kMaxReplayBytes == Staging::kTileAreaBytes && kMaxReplayRows == kMaxReplayTiles * kTileRows);

RowGatherer::RowGatherer(DeviceContext& context, const Plan& plan, Describe describe, Launch launch)
    : context_(context),
      describe_(std::move(describe)),
      launch_(std::move(launch)),
      plan_(plan),
      layout_(LayOutTiles(plan)),
      max_tiles_(plan.ReplayRows() / kTileRows),
      needs_whole_batches_(plan.NeedsWholeBatches()) {
  for (size_t task = 0; task < plan.tasks.size(); ++task) {
    if (plan.tasks[task].kind == TaskKind::kProbability) probabilities_.Add(task);
  }
}

absl::Status RowGatherer::Open() {
  if (open_ != nullptr) return absl::OkStatus();
  RECMETER_ASSIGN_OR_RETURN(open_, context_.staging().WaitOpen([this] { return Send(); }));
  open_->rows = 0;
  open_->unfolded = probabilities_;
  open_->rounded = {};
  return absl::OkStatus();
}

Tiles RowGatherer::OpenTiles() const {
  return {plan_, layout_, reinterpret_cast<std::byte*>(open_ + 1), open_->unfolded};
}

void RowGatherer::NoteRounding(const BatchView& batch, int64_t first_row, uint32_t rows) {
  for (size_t task = 0; task < batch.tasks.size(); ++task) {
    if (open_->rounded.Has(task)) continue;
    if (!LosesDigits(plan_.tasks[task], batch.tasks[task].predictions, first_row, rows)) continue;
    open_->rounded.Add(task);
    if (open_->unfolded.Has(task)) FoldTiles(OpenTiles(), task, open_->rows);
    open_->unfolded.Remove(task);
  }
}

absl::Status RowGatherer::Add(const BatchView& batch) {
  const TraceRange range("recmeter.stage");
  for (int64_t first = 0; first < batch.rows;) {
    RECMETER_RETURN_IF_ERROR(Open());
    const uint32_t room = max_tiles_ * kTileRows - open_->rows;
    const auto rows = static_cast<uint32_t>(std::min<int64_t>(batch.rows - first, room));
    NoteRounding(batch, first, rows);
    WriteTiles(batch, first, rows, OpenTiles(), open_->rows, context_.team());
    first += rows;
    open_->rows += rows;
    if (open_->rows == max_tiles_ * kTileRows) RECMETER_RETURN_IF_ERROR(Send());
  }
  return needs_whole_batches_ && !batch.continued ? Flush() : absl::OkStatus();
}

absl::Status RowGatherer::Flush() { return open_ == nullptr ? absl::OkStatus() : Send(); }

absl::Status RowGatherer::Send() {
  const TraceRange range("recmeter.replay");
  RECMETER_RETURN_IF_ERROR(Open());
  RECMETER_RETURN_IF_ERROR(describe_(*open_));
  const size_t tiles = DivideUp(std::exchange(open_, nullptr)->rows, kTileRows);
  return context_.staging().EnqueueAndClose(tiles * layout_.bytes, launch_, context_.stream());
}

void RowGatherer::Discard() {
  if (std::exchange(open_, nullptr) != nullptr) context_.staging().Discard();
}

}  // namespace recmeter::gpu
