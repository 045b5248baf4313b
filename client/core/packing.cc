#include "client/core/packing.h"

#include <algorithm>
#include <cstring>
#include <string>
#include <utility>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "client/core/trainer/status_macros.h"
#include "client/core/trainer/text.h"

namespace recmeter::client {
namespace {

ring::Dtype RingDtype(Dtype dtype) { return static_cast<ring::Dtype>(static_cast<int>(dtype) + 1); }
static_assert(static_cast<int>(Dtype::kInt64) + 1 == static_cast<int>(ring::Dtype::kInt64));

int64_t BytesOf(Dtype dtype) { return ring::BytesOf(RingDtype(dtype)); }

template <int64_t kBytes>
void Gather(const char* from, int64_t stride, int64_t rows, char* to) {
  for (int64_t row = 0; row < rows; ++row) std::memcpy(to + row * kBytes, from + row * stride * kBytes, kBytes);
}

void CopyColumn(const ColumnView& view, int64_t first, int64_t rows, char* to) {
  const int64_t bytes = BytesOf(view.dtype);
  // The index is multiplied first: the stride of a single row may be too large to turn into bytes.
  const char* from = static_cast<const char*>(view.data) + first * view.stride * bytes;
  if (view.stride == view.classes && (view.classes == 1 || view.class_stride == 1)) {
    std::memcpy(to, from, rows * view.classes * bytes);
    return;
  }
  const auto gather = bytes == 1 ? Gather<1> : bytes == 2 ? Gather<2> : bytes == 4 ? Gather<4> : Gather<8>;
  if (view.classes == 1) return gather(from, view.stride, rows, to);
  for (int64_t row = 0; row < rows; ++row) {
    gather(from + row * view.stride * bytes, view.class_stride, view.classes, to + row * view.classes * bytes);
  }
}

absl::Status CheckColumn(const ColumnView& view, std::string_view what, int64_t rows, int64_t classes) {
  if (view.rows < 0 || view.rows != rows) {
    return absl::InvalidArgumentError(
        absl::StrFormat("%d %s in a batch of %d rows; send one per row", view.rows, what, rows));
  }
  if (view.classes != classes) {
    return absl::InvalidArgumentError(absl::StrFormat("the %s have %s per row; send %d%s", what,
                                                      Counted(view.classes, "value"), classes,
                                                      classes > 1 ? ", one for each class, with ClassScores" : ""));
  }
  if (view.data == nullptr && view.rows > 0) {
    return absl::InvalidArgumentError(absl::StrFormat("the %s are a null pointer", what));
  }
  if (BytesOf(view.dtype) == 0)
    return absl::InvalidArgumentError(absl::StrFormat("the %s have an unknown dtype", what));
  return absl::OkStatus();
}

}  // namespace

Columns Matrix(const void* data, Dtype dtype, const Shape& shape) {
  Columns columns;
  for (int64_t task = 0; task < shape.tasks; ++task) {
    const char* first = static_cast<const char*>(data);
    if (first != nullptr && shape.rows > 0) first += task * shape.task_stride * BytesOf(dtype);
    columns.push_back({.data = first, .dtype = dtype, .rows = shape.rows, .stride = shape.row_stride});
  }
  return columns;
}

ring::Schema SchemaOf(const v1::RunConfig& config, std::vector<std::string> inputs) {
  ring::Schema schema{.inputs = std::move(inputs)};
  for (const v1::TaskConfig& task : config.tasks()) {
    schema.scores.push_back(task.kind() == v1::TASK_KIND_MULTICLASS ? std::max(task.classes(), 1U) : 1);
  }
  return schema;
}

ring::Schema SchemaOf(const v1::RunInfo& run) {
  std::vector<std::string> inputs;
  for (const v1::InputInfo& input : run.inputs()) inputs.push_back(input.name());
  return SchemaOf(run.config(), std::move(inputs));
}

absl::Status CheckWholeBatch(int64_t rows, int64_t most_rows) {
  if (most_rows == 0 || rows <= most_rows) return absl::OkStatus();
  return absl::InvalidArgumentError(absl::StrFormat(
      "a batch of %d rows; the run has a metric that is defined per batch, so write at most %d at a time", rows,
      most_rows));
}

absl::StatusOr<CheckedBatch> CheckedBatch::Create(const Batch& batch, const v1::RunConfig& config,
                                                  const ring::Schema& schema) {
  CheckedBatch checked;
  const int64_t rows = checked.rows_ = batch.predictions.empty() ? 0 : batch.predictions.front().rows;
  for (const auto& [columns, what] : {std::pair(&batch.predictions, "predictions"), std::pair(&batch.labels, "labels"),
                                      std::pair(&batch.weights, "weights")}) {
    if (columns == &batch.weights && columns->empty()) break;
    if (std::ssize(*columns) != schema.tasks()) {
      return absl::InvalidArgumentError(absl::StrFormat("the run has %s, but the %s have %s; send [tasks, rows]",
                                                        Counted(schema.tasks(), "task"), what,
                                                        Counted(std::ssize(*columns), "column")));
    }
    for (int task = 0; task < schema.tasks(); ++task) {
      const int64_t classes = columns == &batch.predictions ? schema.scores[task] : 1;
      if (const absl::Status status = CheckColumn((*columns)[task], what, rows, classes); !status.ok()) {
        return absl::InvalidArgumentError(
            absl::StrFormat("task %s: %s", Quoted(config.tasks(task).name()), status.message()));
      }
      checked.columns_.push_back(&(*columns)[task]);
    }
  }
  checked.columns_.resize(schema.input_column(0));
  if (batch.grouping_keys) {
    CLIENT_RETURN_IF_ERROR(CheckColumn(*batch.grouping_keys, "grouping keys", rows, 1));
    checked.columns_[schema.keys_column()] = &*batch.grouping_keys;
  }
  if (batch.example_ids) {
    CLIENT_RETURN_IF_ERROR(CheckColumn(*batch.example_ids, "example ids", rows, 1));
    checked.columns_[schema.ids_column()] = &*batch.example_ids;
  }
  std::vector<std::string> inputs;
  for (const auto& [name, column] : batch.inputs) {
    CLIENT_RETURN_IF_ERROR(CheckColumn(column, "values of the input " + Quoted(name), rows, 1));
    checked.columns_.push_back(&column);
    inputs.push_back(name);
  }
  if (inputs != schema.inputs) {
    const auto quote = [](std::string* out, const std::string& name) { *out += Quoted(name); };
    return absl::InvalidArgumentError(
        absl::StrFormat("the batch has the inputs [%s], but the run's metrics and segment_by need [%s]",
                        absl::StrJoin(inputs, ", ", quote), absl::StrJoin(schema.inputs, ", ", quote)));
  }
  for (const auto& [value, name] : batch.segment_names) CLIENT_RETURN_IF_ERROR(CheckUtf8("segment name", name));
  for (const auto& [input, names] : batch.segment_names_by_input) {
    if (!batch.inputs.contains(input)) {
      return absl::InvalidArgumentError("the batch has segment names for " + Quoted(input) + ", but no such input");
    }
    for (const auto& [value, name] : names) CLIENT_RETURN_IF_ERROR(CheckUtf8("segment name", name));
  }
  return checked;
}

std::vector<ring::Dtype> CheckedBatch::dtypes() const {
  std::vector<ring::Dtype> dtypes;
  dtypes.reserve(columns_.size());
  for (const ColumnView* const column : columns_) {
    dtypes.push_back(column == nullptr ? ring::Dtype::kAbsent : RingDtype(column->dtype));
  }
  return dtypes;
}

void CheckedBatch::CopyRows(int64_t first, const ring::Form& form, std::byte* record) const {
  for (size_t index = 0; index < columns_.size() && form.rows > 0; ++index) {
    char* const to = reinterpret_cast<char*>(record + form.columns[index].offset);
    if (columns_[index] != nullptr) CopyColumn(*columns_[index], first, form.rows, to);
  }
}

}  // namespace recmeter::client
