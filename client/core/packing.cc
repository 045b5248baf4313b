#include "client/core/packing.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <string>

#include "absl/strings/str_format.h"
#include "client/core/trainer/status_macros.h"
#include "client/core/trainer/text.h"

namespace recmeter::client {
namespace {

static_assert(std::endian::native == std::endian::little, "columns are copied as they are, and are little-endian");

// Large enough to spread the cost of a message, small enough that sending and receiving a batch overlap.
constexpr int64_t kPreferredMessageBytes = int64_t{1} << 20;
// More than the tags and lengths around one column, or around the rest of a message.
constexpr int64_t kFramingBytes = 32;

struct WireType {
  v1::Dtype dtype;
  int64_t bytes;
};

WireType WireTypeOf(Dtype dtype) {
  switch (dtype) {
    case Dtype::kFloat32:
      return {v1::DTYPE_FLOAT32, 4};
    case Dtype::kFloat16:
      return {v1::DTYPE_FLOAT16, 2};
    case Dtype::kBfloat16:
      return {v1::DTYPE_BFLOAT16, 2};
    case Dtype::kFloat64:
      return {v1::DTYPE_FLOAT64, 8};
    case Dtype::kUint8:
      return {v1::DTYPE_UINT8, 1};
    case Dtype::kInt32:
      return {v1::DTYPE_INT32, 4};
    case Dtype::kInt64:
      return {v1::DTYPE_INT64, 8};
  }
  return {v1::DTYPE_UNSPECIFIED, 0};
}

template <int64_t kBytes>
void Gather(const char* from, int64_t stride, int64_t rows, char* to) {
  for (int64_t row = 0; row < rows; ++row) std::memcpy(to + row * kBytes, from + row * stride * kBytes, kBytes);
}

void PackColumn(const ColumnView& view, RowRange range, v1::Column& out) {
  const WireType type = WireTypeOf(view.dtype);
  out.set_dtype(type.dtype);
  if (range.rows == 0) return;
  // The index is multiplied first: the stride of a single row may be too large to turn into bytes.
  const char* from = static_cast<const char*>(view.data) + range.first * view.stride * type.bytes;
  std::string& data = *out.mutable_data();
  const int64_t row_bytes = view.classes * type.bytes;
  if (view.stride == view.classes && (view.classes == 1 || view.class_stride == 1)) {
    data.assign(from, range.rows * row_bytes);
    return;
  }
  data.resize(range.rows * row_bytes);
  const auto gather = type.bytes == 1   ? Gather<1>
                      : type.bytes == 2 ? Gather<2>
                      : type.bytes == 4 ? Gather<4>
                                        : Gather<8>;
  if (view.classes == 1) return gather(from, view.stride, range.rows, data.data());
  for (int64_t row = 0; row < range.rows; ++row) {
    gather(from + row * view.stride * type.bytes, view.class_stride, view.classes, data.data() + row * row_bytes);
  }
}

// Adds one column to `size`.
absl::Status MeasureColumn(const ColumnView& view, std::string_view what, BatchSize& size, int64_t classes = 1) {
  if (view.rows < 0 || view.rows != size.rows) {
    return absl::InvalidArgumentError(
        absl::StrFormat("%d %s in a batch of %d rows; send one per row", view.rows, what, size.rows));
  }
  if (view.classes != classes) {
    return absl::InvalidArgumentError(absl::StrFormat("the %s have %s per row; send %d%s", what,
                                                      Counted(view.classes, "value"), classes,
                                                      classes > 1 ? ", one for each class, with ClassScores" : ""));
  }
  if (view.data == nullptr && view.rows > 0) {
    return absl::InvalidArgumentError(absl::StrFormat("the %s are a null pointer", what));
  }
  const int64_t bytes = WireTypeOf(view.dtype).bytes;
  if (bytes == 0) return absl::InvalidArgumentError(absl::StrFormat("the %s have an unknown dtype", what));
  size.row_bytes += classes * bytes;
  return absl::OkStatus();
}

absl::Status MeasureColumns(const Columns& columns, std::string_view what, const v1::RunConfig& config, BatchSize& size,
                            bool are_predictions = false) {
  if (std::ssize(columns) != config.tasks_size()) {
    return absl::InvalidArgumentError(absl::StrFormat("the run has %s, but the %s have %s; send [tasks, rows]",
                                                      Counted(config.tasks_size(), "task"), what,
                                                      Counted(std::ssize(columns), "column")));
  }
  for (int task = 0; task < config.tasks_size(); ++task) {
    const bool has_scores = are_predictions && config.tasks(task).kind() == v1::TASK_KIND_MULTICLASS;
    const int64_t classes = has_scores ? std::max(config.tasks(task).classes(), 1U) : 1;
    if (const absl::Status status = MeasureColumn(columns[task], what, size, classes); !status.ok()) {
      return absl::InvalidArgumentError(
          absl::StrFormat("task %s: %s", Quoted(config.tasks(task).name()), status.message()));
    }
  }
  return absl::OkStatus();
}

}  // namespace

Columns Matrix(const void* data, Dtype dtype, const Shape& shape) {
  Columns columns;
  for (int64_t task = 0; task < shape.tasks; ++task) {
    const char* first = static_cast<const char*>(data);
    if (first != nullptr && shape.rows > 0) first += task * shape.task_stride * WireTypeOf(dtype).bytes;
    columns.push_back({.data = first, .dtype = dtype, .rows = shape.rows, .stride = shape.row_stride});
  }
  return columns;
}

absl::StatusOr<BatchSize> MeasureBatch(const Batch& batch, const v1::RunConfig& config) {
  BatchSize size{.rows = batch.predictions.empty() ? 0 : batch.predictions.front().rows};
  CLIENT_RETURN_IF_ERROR(MeasureColumns(batch.predictions, "predictions", config, size, /*are_predictions=*/true));
  CLIENT_RETURN_IF_ERROR(MeasureColumns(batch.labels, "labels", config, size));
  if (!batch.weights.empty()) {
    CLIENT_RETURN_IF_ERROR(MeasureColumns(batch.weights, "weights", config, size));
  }
  if (batch.grouping_keys) {
    CLIENT_RETURN_IF_ERROR(MeasureColumn(*batch.grouping_keys, "grouping keys", size));
  }
  for (const auto& [name, column] : batch.inputs) {
    CLIENT_RETURN_IF_ERROR(CheckUtf8("input name", name));
    CLIENT_RETURN_IF_ERROR(MeasureColumn(column, "values of the input " + Quoted(name), size));
  }
  for (const auto& [value, name] : batch.segment_names) CLIENT_RETURN_IF_ERROR(CheckUtf8("segment name", name));
  return size;
}

absl::StatusOr<int64_t> RowsPerMessage(const Batch& batch, BatchSize size, const v1::Batch& header,
                                       int64_t max_message_bytes) {
  const int64_t columns = std::ssize(batch.predictions) + std::ssize(batch.labels) + std::ssize(batch.weights) + 1;
  int64_t room_bytes = max_message_bytes - static_cast<int64_t>(header.ByteSizeLong()) - (columns + 1) * kFramingBytes;
  for (const auto& [name, column] : batch.inputs) room_bytes -= std::ssize(name) + kFramingBytes;
  for (const auto& [value, name] : batch.segment_names) room_bytes -= std::ssize(name) + kFramingBytes;
  if (room_bytes < size.row_bytes) {
    return absl::ResourceExhaustedError(absl::StrFormat(
        "not even one row of %d bytes fits the daemon's messages of %d bytes%s", size.row_bytes, max_message_bytes,
        batch.segment_names.empty() ? "" : " beside the segment names; send fewer names with each batch"));
  }
  return std::max<int64_t>(1, std::min(room_bytes, kPreferredMessageBytes) / size.row_bytes);
}

std::vector<v1::StreamBatchesRequest> Pack(const Batch& batch, RowRange range, const v1::Batch& header,
                                           int64_t rows_per_message) {
  std::vector<v1::StreamBatchesRequest> messages;
  int64_t done_rows = 0;
  do {
    const RowRange rows{.first = range.first + done_rows, .rows = std::min(rows_per_message, range.rows - done_rows)};
    done_rows += rows.rows;
    v1::Batch& part = *messages.emplace_back().mutable_batch() = header;
    part.set_rows(rows.rows);
    part.set_continued(done_rows < range.rows);
    for (size_t task = 0; task < batch.predictions.size(); ++task) {
      v1::TaskColumns& columns = *part.add_tasks();
      PackColumn(batch.predictions[task], rows, *columns.mutable_predictions());
      PackColumn(batch.labels[task], rows, *columns.mutable_labels());
      if (!batch.weights.empty()) PackColumn(batch.weights[task], rows, *columns.mutable_weights());
    }
    if (batch.grouping_keys) PackColumn(*batch.grouping_keys, rows, *part.mutable_grouping_keys());
    for (const auto& [name, column] : batch.inputs) {
      v1::NamedColumn& input = *part.add_inputs();
      input.set_name(name);
      PackColumn(column, rows, *input.mutable_column());
    }
  } while (done_rows < range.rows);
  for (const auto& [value, name] : batch.segment_names) {
    v1::SegmentName& segment = *messages.front().mutable_batch()->add_segment_names();
    segment.set_value(value);
    segment.set_name(name);
  }
  return messages;
}

}  // namespace recmeter::client
