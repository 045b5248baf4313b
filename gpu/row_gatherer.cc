#include "gpu/row_gatherer.h"

#include <algorithm>
#include <utility>

#include "gpu/fetch_plan.h"
#include "gpu/kernels/kernels.h"
#include "gpu/runtime/trace_range.h"
#include "metrics/status_macros.h"

namespace recmeter::gpu {

static_assert(kLeastReplayRows == kTileRows && kMaxReplayRows == kMaxReplayTiles * kTileRows);

RowGatherer::RowGatherer(DeviceContext& context, const Plan& plan, Describe describe, Launch launch)
    : context_(context),
      staging_(context.StagingFor(plan)),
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
  RECMETER_ASSIGN_OR_RETURN(open_, staging_->WaitOpen([this] { return Send(); }));
  open_->rows = 0;
  open_->unfolded = probabilities_;
  open_->rounded = {};
  contents_ = {};
  return absl::OkStatus();
}

Tiles RowGatherer::OpenTiles() const {
  return {plan_, layout_, reinterpret_cast<std::byte*>(open_ + 1), open_->unfolded};
}

void RowGatherer::FoldEarly(size_t task) {
  if (open_->unfolded.Has(task)) FoldTiles(OpenTiles(), task, contents_.staged_end);
  open_->unfolded.Remove(task);
}

void RowGatherer::NoteRounding(const BatchView& batch, int64_t first_row, uint32_t rows) {
  for (size_t task = 0; task < batch.tasks.size(); ++task) {
    const ColumnView& predictions = batch.tasks[task].predictions;
    if (open_->rounded.Has(task) || !MayLoseDigits(plan_.tasks[task], predictions)) continue;
    // Only a window's histogram needs to know for sure.
    if (!plan_.is_evaluation && !LosesDigits(plan_.tasks[task], predictions, first_row, rows)) continue;
    open_->rounded.Add(task);
    FoldEarly(task);
  }
}

void RowGatherer::Stage(const BatchView& batch, int64_t first_row, uint32_t rows) {
  NoteRounding(batch, first_row, rows);
  WriteTiles(batch, first_row, rows, OpenTiles(), open_->rows, context_.team());
  contents_.staged_end = open_->rows + rows;
}

absl::StatusOr<bool> RowGatherer::EnqueueFetch(const BatchView& batch, int64_t first_row, uint32_t rows) {
  const std::span<const std::byte> locked = context_.fetcher().LockedAround(batch.tasks[0].predictions.bytes.data());
  if (locked.empty() || !staging_->has_landings()) return false;
  const std::optional<Fetch> fetch = PlanFetch(plan_, {batch, first_row, rows, open_->rows}, locked,
                                               staging_->landing().subspan(contents_.landed_bytes));
  if (!fetch.has_value() || contents_.columns + fetch->columns.size() > Staging::kMaxColumns) return false;
  for (const Fetch::Copy& copy : fetch->copies) {
    RECMETER_RETURN_IF_ERROR(context_.fetcher().EnqueueCopy(copy.to, copy.from));
  }
  for (const FetchedColumn& column : fetch->columns) {
    *(reinterpret_cast<FetchedColumn*>(open_) - ++contents_.columns) = column;
    if (column.use == ColumnUse::kWidePredictions) FoldEarly(column.task);
  }
  contents_.longest_column = std::max(contents_.longest_column, rows);
  contents_.landed_bytes += fetch->landed_bytes;
  context_.counters().fetched_rows += rows;
  return true;
}

absl::Status RowGatherer::Add(const BatchView& batch) {
  const TraceRange range("recmeter.stage");
  absl::Status status = AddParts(batch);
  status.Update(context_.fetcher().Wait());
  return status;
}

absl::Status RowGatherer::AddParts(const BatchView& batch) {
  for (int64_t first = 0; first < batch.rows;) {
    RECMETER_RETURN_IF_ERROR(Open());
    const uint32_t room = max_tiles_ * kTileRows - open_->rows;
    const auto rows = static_cast<uint32_t>(std::min<int64_t>(batch.rows - first, room));
    RECMETER_ASSIGN_OR_RETURN(const bool fetched, EnqueueFetch(batch, first, rows));
    if (!fetched) Stage(batch, first, rows);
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
  open_ = nullptr;
  const auto launch = [this] {
    if (contents_.columns > 0) {
      RECMETER_RETURN_IF_ERROR(context_.fetcher().EnqueueJoin());
      RECMETER_RETURN_IF_ERROR(EnqueueConvertColumns(staging_->static_buffer(), layout_.bytes, contents_.columns,
                                                     contents_.longest_column, context_.stream()));
    }
    return launch_();
  };
  const size_t tiles = contents_.by_task ? 0 : DivideUp(contents_.staged_end, kTileRows);
  return staging_->EnqueueAndClose(contents_.columns, tiles * layout_.bytes, launch, context_.stream());
}

absl::Status RowGatherer::EnqueueCopy(TaskRange tasks) const {
  if (!contents_.by_task) return absl::OkStatus();
  return staging_->EnqueueCopyParts(tasks.first * kTaskTileBytes, tasks.count * kTaskTileBytes,
                                    DivideUp(contents_.staged_end, kTileRows), layout_.bytes, context_.stream());
}

void RowGatherer::Discard() {
  if (std::exchange(open_, nullptr) != nullptr) staging_->Discard();
}

}  // namespace recmeter::gpu
