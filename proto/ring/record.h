#pragma once

// One batch in a ring: a RecordHeader, a dtype for each column, the evaluation's name, and the columns.

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace recmeter::ring {

inline constexpr int64_t kAlignment = 64;
inline constexpr int64_t kMostNameBytes = 1 << 16;

// With the numbers of recmeter.v1.Dtype.
enum class Dtype : uint8_t { kAbsent, kFloat32, kFloat16, kBfloat16, kFloat64, kUint8, kInt32, kInt64 };

// The bits above these in the dtype of predictions, unless they are 0, are a number n which overrides the schema: a row
// has 3 << (n - 1) values. So the queries of a retrieval task take the room that their batch needs.
inline constexpr int kDtypeBits = 3;

// 0 for a column that is absent, and for a number that is no dtype.
int64_t BytesOf(Dtype dtype);

// The columns of a run's records: every task's predictions, then labels, then weights, then the grouping keys, the
// example ids, and the inputs in the order of their names.
struct Schema {
  int tasks() const { return static_cast<int>(scores.size()); }
  int labels_column(int task) const { return tasks() + task; }
  int weights_column(int task) const { return 2 * tasks() + task; }
  int keys_column() const { return 3 * tasks(); }
  int ids_column() const { return keys_column() + 1; }
  int input_column(int input) const { return ids_column() + 1 + input; }
  int columns() const { return input_column(static_cast<int>(inputs.size())); }

  std::vector<int64_t> scores;  // Each task's predictions per row.
  std::vector<std::string> inputs;
};

// Each field is a word that is read and written atomically.
struct RecordHeader {
  uint64_t landed;  // Not 0 once the columns are whole. A GPU sets it by itself, after the writer has moved on.
  uint64_t sequence;
  int64_t step;
  int64_t step_updates;  // As in recmeter.v1.Batch.
  int64_t rows;
  uint64_t ordinal;
  int64_t name_bytes;
  // Not 0 if something that is told on the stream comes first, such as a checkpoint. The daemon stops reading there.
  uint64_t waits_for_news;
};

// Where a batch goes: to training if the name is empty, and otherwise to that evaluation.
struct Target {
  bool is_training() const { return name.empty(); }

  std::string name;
  uint64_t ordinal = 0;
};

struct Column {
  Dtype dtype = Dtype::kAbsent;
  uint8_t width_bits = 0;  // See kDtypeBits.
  int64_t offset = 0;      // From the start of the record.
  int64_t row_bytes = 0;
};

// What the records of all batches with the same dtypes, rows and target have in common.
struct Form {
  // Columns of one role and dtype adjoin, so that a [tasks, rows] array takes one copy. INVALID_ARGUMENT if the dtypes
  // do not suit the schema, or the size is past any memory.
  static absl::StatusOr<Form> Create(const Schema& schema, const std::vector<Dtype>& dtypes, int64_t rows,
                                     Target target);

  int64_t rows = 0;
  Target target;
  std::vector<Column> columns;
  int64_t row_bytes = 0;  // Over all the columns.
  int64_t bytes = 0;      // Of the whole record.
};

}  // namespace recmeter::ring
