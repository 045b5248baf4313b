#include "server/rpc/mapped_ring.h"

#include <cstring>
#include <utility>

#include "absl/strings/str_cat.h"
#include "metrics/status_macros.h"
#include "server/base/names.h"
#include "server/rpc/codec.h"

namespace recmeter::server {
namespace {

static_assert(static_cast<int>(ring::Dtype::kFloat32) == static_cast<int>(Dtype::kFloat32) + 1 &&
              static_cast<int>(ring::Dtype::kInt64) == static_cast<int>(Dtype::kInt64) + 1);

struct Copy {
  Copy(std::shared_ptr<const MappedRing> source, Quota& quota) : ring(std::move(source)), lease(quota) {}

  std::shared_ptr<const MappedRing> ring;  // It has the inputs' names.
  Quota::Lease lease;
  std::unique_ptr<std::byte[]> bytes;
};

}  // namespace

absl::StatusOr<std::shared_ptr<MappedRing>> MappedRing::Open(int file, const RunSchema& schema, Terms terms) {
  std::shared_ptr<MappedRing> mapped(new MappedRing(std::move(terms)));
  RECMETER_ASSIGN_OR_RETURN(mapped->ring_, ring::Ring::Open(file, mapped->terms_.bytes));
  std::vector<std::string>& inputs = mapped->schema_.inputs;
  for (const v1::InputInfo& input : InputsOf(schema)) inputs.push_back(input.name());
  // A value that is checked before it is used, or that is used as an index, must not change in between.
  mapped->is_read_in_place_ = !mapped->terms_.logs && !schema.config().reject_invalid && inputs.empty();
  for (const TaskConfig& task : schema.config().tasks) {
    mapped->schema_.scores.push_back(task.kind == TaskKind::kMulticlass ? task.classes : 1);
    if (task.classes > 0) mapped->is_read_in_place_ = false;
  }
  return mapped;
}

absl::StatusOr<BatchPart> MappedRing::TakeBatch(ring::Position& position) const {
  RECMETER_ASSIGN_OR_RETURN(const ring::Record record, ring_->ReadAfter(position, schema_));
  const ring::Form& form = record.form;
  BatchPart part{.sequence = record.sequence,
                 .view = {.rows = form.rows},
                 .storage = shared_from_this(),
                 .storage_bytes = form.bytes,
                 .step_updates = record.step_updates,
                 .is_from_ring = true};
  if (form.target.is_training()) {
    part.step = record.step;
  } else if (IsUtf8(form.target.name)) {  // It goes into messages.
    part.evaluation = {form.target.name, form.target.ordinal};
  } else {
    return absl::InvalidArgumentError(
        absl::StrCat("record ", record.sequence, " names an evaluation that is not UTF-8"));
  }
  const std::byte* start = ring_->data() + record.offset;
  position = record.position();
  part.defect = Store(form, start, part);
  if (!part.defect.ok()) return part;
  const auto view = [&](int index) -> std::optional<ColumnView> {
    const ring::Column& column = form.columns[index];
    if (column.dtype == ring::Dtype::kAbsent) return std::nullopt;
    return ColumnView{.dtype = static_cast<Dtype>(static_cast<int>(column.dtype) - 1),
                      .bytes = {start + column.offset, static_cast<size_t>(column.row_bytes * form.rows)}};
  };
  const auto required = [&](int index) { return view(index).value_or(ColumnView()); };
  part.view.tasks.reserve(schema_.tasks());
  for (int task = 0; task < schema_.tasks(); ++task) {
    part.view.tasks.push_back({.predictions = required(task),
                               .labels = required(schema_.labels_column(task)),
                               .weights = view(schema_.weights_column(task))});
  }
  part.view.grouping_keys = view(schema_.keys_column());
  part.view.example_ids = view(schema_.ids_column());
  for (int input = 0; input < std::ssize(schema_.inputs); ++input) {
    part.view.inputs.push_back({schema_.inputs[input], required(schema_.input_column(input))});
  }
  return part;
}

absl::Status MappedRing::Store(const ring::Form& form, const std::byte*& start, BatchPart& part) const {
  RECMETER_RETURN_IF_ERROR(CheckBatchBytes(form.rows * form.row_bytes, terms_.limits));
  part.is_in_place = is_read_in_place_;
  if (is_read_in_place_) return absl::OkStatus();
  auto copy = std::make_shared<Copy>(shared_from_this(), terms_.split_batch_bytes);
  if (form.bytes > terms_.limits.message_bytes)
    RECMETER_RETURN_IF_ERROR(HoldLargeBatch(copy->lease, form.bytes, terms_.limits));
  copy->bytes = std::make_unique_for_overwrite<std::byte[]>(form.bytes);
  start = static_cast<const std::byte*>(std::memcpy(copy->bytes.get(), start, form.bytes));
  part.storage = std::move(copy);
  return absl::OkStatus();
}

}  // namespace recmeter::server
