#include "client/core/record_parts.h"

#include <algorithm>
#include <bit>

namespace recmeter::client {
namespace {

static_assert(std::endian::native == std::endian::little, "columns are copied as they are, and are little-endian");
static_assert(static_cast<int>(ring::Dtype::kFloat32) == v1::DTYPE_FLOAT32 &&
              static_cast<int>(ring::Dtype::kInt64) == v1::DTYPE_INT64);

// Large enough to spread the cost of a message, small enough that sending and receiving a batch overlap.
constexpr int64_t kPreferredMessageBytes = int64_t{1} << 20;
// So that a part of hundreds of tasks is not mostly framing.
constexpr int64_t kPreferredRows = 1024;
// More than the tags and lengths around one column. The rest of a message takes less than three times as much.
constexpr int64_t kFramingBytes = 32;

}  // namespace

RecordParts::RecordParts(const ring::Ring& ring, const ring::Schema& schema, const v1::Joined& joined)
    : ring_(ring),
      schema_(schema),
      has_steps_(joined.attempt() > 0),
      room_bytes_(joined.max_message_bytes() - (schema.columns() + 3) * kFramingBytes) {
  v1::Batch& batch = *request_.mutable_batch();
  for (int task = 0; task < schema.tasks(); ++task) batch.add_tasks();
  for (const std::string& input : schema.inputs) {
    batch.add_inputs()->set_name(input);
    room_bytes_ -= std::ssize(input);
  }
}

bool RecordParts::ForEach(const ring::Record& record, absl::FunctionRef<bool(const v1::StreamBatchesRequest&)> write) {
  const ring::Form& form = record.form;
  v1::Batch& batch = *request_.mutable_batch();
  batch.set_sequence(record.sequence);
  if (has_steps_) batch.set_step_updates(record.step_updates);
  batch.clear_step();
  batch.clear_evaluation();
  if (!form.target.is_training()) {
    batch.mutable_evaluation()->set_name(form.target.name);
    batch.mutable_evaluation()->set_ordinal(form.target.ordinal);
  } else if (has_steps_) {
    batch.set_step(record.step);
  }
  const int64_t fitting_rows = std::max<int64_t>((room_bytes_ - std::ssize(form.target.name)) / form.row_bytes, 1);
  const int64_t part_rows = std::min(fitting_rows, std::max(kPreferredMessageBytes / form.row_bytes, kPreferredRows));
  int64_t first = 0;
  do {
    const int64_t rows = std::min(part_rows, form.rows - first);
    const auto has = [&](int index) { return form.columns[index].dtype != ring::Dtype::kAbsent; };
    const auto fill = [&](int index, v1::Column* out) {
      const ring::Column& column = form.columns[index];
      const std::byte* const from = ring_.data() + record.offset + column.offset + first * column.row_bytes;
      out->set_dtype(static_cast<v1::Dtype>(column.dtype));
      out->mutable_data()->assign(reinterpret_cast<const char*>(from), rows * column.row_bytes);
    };
    for (int task = 0; task < schema_.tasks(); ++task) {
      v1::TaskColumns& columns = *batch.mutable_tasks(task);
      const int weights = schema_.weights_column(task);
      fill(task, columns.mutable_predictions());
      fill(schema_.labels_column(task), columns.mutable_labels());
      has(weights) ? fill(weights, columns.mutable_weights()) : columns.clear_weights();
    }
    has(schema_.keys_column()) ? fill(schema_.keys_column(), batch.mutable_grouping_keys())
                               : batch.clear_grouping_keys();
    has(schema_.ids_column()) ? fill(schema_.ids_column(), batch.mutable_example_ids()) : batch.clear_example_ids();
    for (int input = 0; input < batch.inputs_size(); ++input) {
      fill(schema_.input_column(input), batch.mutable_inputs(input)->mutable_column());
    }
    first += rows;
    batch.set_rows(rows);
    batch.set_continued(first < form.rows);
    if (!write(request_)) return false;
  } while (first < form.rows);
  return true;
}

}  // namespace recmeter::client
