#include "server/model/batch.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "metrics/status_macros.h"
#include "server/base/names.h"

namespace recmeter::server {
namespace {

int64_t ColumnBytes(const BatchView& view) {
  int64_t bytes = view.grouping_keys ? std::ssize(view.grouping_keys->bytes) : 0;
  if (view.example_ids) bytes += std::ssize(view.example_ids->bytes);
  for (const TaskColumnsView& task : view.tasks) {
    bytes += std::ssize(task.predictions.bytes) + std::ssize(task.labels.bytes);
    if (task.weights) bytes += std::ssize(task.weights->bytes);
  }
  for (const NamedColumnView& input : view.inputs) bytes += std::ssize(input.column.bytes);
  return bytes;
}

}  // namespace

std::vector<BatchView> PartsWithRows(const std::vector<BatchView>& parts) {
  std::vector<BatchView> kept;
  for (const BatchView& part : parts) {
    if (part.rows == 0) continue;
    if (!kept.empty()) kept.back().continued = true;
    kept.push_back(part);
  }
  return kept;
}

absl::Status CheckIds(const std::vector<BatchView>& parts, bool expected) {
  const auto fits = [&](const BatchView& part) { return part.rows == 0 || part.example_ids.has_value() == expected; };
  if (std::ranges::all_of(parts, fits)) return absl::OkStatus();
  return absl::InvalidArgumentError(absl::StrCat(expected ? "the batch has no example ids, but they are expected"
                                                          : "the batch has example ids, but none are expected",
                                                 "; every batch of an evaluation has them or none does, and no "
                                                 "training batch has any"));
}

absl::Status CheckBatchBytes(int64_t column_bytes, const Limits& limits) {
  if (column_bytes <= limits.batch_bytes) return absl::OkStatus();
  return LimitError(absl::StrCat("the batch has at least ", column_bytes, " bytes"), "batch_bytes", limits.batch_bytes);
}

absl::Status HoldLargeBatch(Quota::Lease& lease, int64_t more_bytes, const Limits& limits) {
  if (lease.Grow(more_bytes)) return absl::OkStatus();
  return LimitError("too many large batches are arriving at once", "split_batch_bytes", limits.split_batch_bytes);
}

absl::Status Batch::ChargeFor(const BatchPart& part) {
  if (part.is_in_place || !defect_.ok()) return absl::OkStatus();
  if (!begun_) {
    charge_.Force(part.storage_bytes);
    return absl::OkStatus();
  }
  const absl::Status status = charge_.Resize(charge_.bytes() + part.storage_bytes);
  if (status.ok()) return status;
  return absl::ResourceExhaustedError(absl::StrCat("there is no room for more than ", charge_.bytes(),
                                                   " bytes of batch ", sequence_, ": ", status.message()));
}

void Batch::Add(BatchPart part) {
  if (!begun_) evaluation_ = part.evaluation;
  is_from_ring_ = part.is_from_ring;
  step_ = part.step;
  step_updates_ = part.step_updates;
  rows_ = SaturatingAdd(rows_, std::max<int64_t>(part.view.rows, 0));
  if (defect_.ok()) defect_ = Admit(part);
  begun_ = true;
  if (!defect_.ok()) {
    parts_.clear();
    storage_.clear();
    storage_bytes_ = 0;
    lease_.Release();
    charge_.Force(0);
    return;
  }
  storage_bytes_ += part.storage_bytes;
  for (SliceName& name : part.slice_names) {
    if (slice_names_.size() < kMaxOfferedSliceNames) slice_names_.push_back(std::move(name));
  }
  parts_.push_back(std::move(part.view));
  storage_.push_back(std::move(part.storage));
}

absl::Status Batch::Admit(const BatchPart& part) {
  if (!part.defect.ok()) return part.defect;
  if (part.evaluation != evaluation_) {
    return absl::InvalidArgumentError(
        absl::StrCat("part ", parts_.size(), " names another evaluation than part 0; it is the same on every part"));
  }
  for (const SliceName& segment : part.slice_names) {
    if (!segment.name.empty()) RECMETER_RETURN_IF_ERROR(CheckName("a segment's name", segment.name, limits_));
  }
  column_bytes_ += ColumnBytes(part.view);
  RECMETER_RETURN_IF_ERROR(CheckBatchBytes(column_bytes_, limits_));
  return begun_ || part.continued ? HoldLargeBatch(lease_, part.storage_bytes, limits_) : absl::OkStatus();
}

bool Batch::HasKeys() const {
  const auto first = std::ranges::find_if(parts_, [](const BatchView& part) { return part.rows > 0; });
  return first != parts_.end() && first->grouping_keys.has_value();
}

}  // namespace recmeter::server
