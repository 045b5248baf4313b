#pragma once

// Borrowed views of rows as they arrive, and their conversion to the engines' types.

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "metrics/row.h"

namespace recmeter {

struct Plan;
struct TaskPlan;

enum class Dtype : uint8_t { kFloat32, kFloat16, kBfloat16, kFloat64, kUint8, kInt32, kInt64 };

size_t DtypeBytes(Dtype dtype);

// Little-endian, contiguous values at any alignment.
struct ColumnView {
  Dtype dtype = Dtype::kFloat32;
  std::span<const std::byte> bytes;
};

struct TaskColumnsView {
  ColumnView predictions;
  ColumnView labels;
  std::optional<ColumnView> weights;
};

struct NamedColumnView {
  std::string_view name;
  ColumnView column;
};

struct BatchView {
  int64_t rows = 0;
  std::vector<TaskColumnsView> tasks;
  std::optional<ColumnView> grouping_keys;
  std::vector<NamedColumnView> inputs;
  bool continued = false;                 // The next view has further rows of the same batch.
  uint32_t source = 0;                    // Who sent it: 1 more than a rank, or 0 for a writer that is none.
  std::optional<ColumnView> example_ids;  // An engine disregards them.

  // Null if there is none.
  const ColumnView* Input(std::string_view name) const;
};

int64_t RowsOf(std::span<const BatchView> parts);

// Where ReadRows puts one task's values. Each points at room for the rows read.
struct RowColumns {
  float* predictions;
  float* labels;
  float* weights;

  Row At(int64_t i) const { return {predictions[i], labels[i], weights[i]}; }
};

// How many rows are converted on the stack at a time.
inline constexpr int64_t kRowsAtOnce = 1024;

// Room for so many.
struct RowBuffer {
  RowColumns Columns() { return {values[0].data(), values[1].data(), values[2].data()}; }

  std::array<std::array<float, kRowsAtOnce>, 3> values;
};

// Converts `rows` rows from `first_row` on to the form of a Row. Missing weights become 1. The batch must have passed
// CheckShape.
void ReadRows(const TaskPlan& plan, const TaskColumnsView& task, int64_t first_row, int64_t rows, RowColumns out);

// The same without the predictions.
void ReadOutcomes(const TaskPlan& plan, const TaskColumnsView& task, int64_t first_row, int64_t rows, RowColumns out);

// The same as whole rows. That of a multiclass task has the place of its class, as families/example.h says.
void ReadWholeRows(const TaskPlan& plan, const TaskColumnsView& task, int64_t first_row, int64_t rows, Row* out);

// The same for a multiclass task's scores. What it writes compares with each row's own class as they do.
void ReadScores(const TaskPlan& plan, const TaskColumnsView& task, int64_t first_row, int64_t rows, float* out);

// The same for any one column.
void ReadFloats(const ColumnView& column, int64_t first, int64_t count, float* out);
void ReadFloats(const ColumnView& column, int64_t first, int64_t count, double* out);

// Whether a dtype has values that float32 lacks.
bool IsWide(Dtype dtype);

// Whether float32 could round predictions of that dtype, and the task cares.
bool MayLoseDigits(const TaskPlan& plan, const ColumnView& predictions);

// Whether it would round any of those.
bool LosesDigits(const TaskPlan& plan, const ColumnView& predictions, int64_t first_row, int64_t rows);

// Reads the WideKey of each of those predictions.
void ReadWideKeys(const ColumnView& predictions, int64_t first_row, int64_t rows, uint64_t* out);

// Reads a column of integers, such as grouping keys. Narrow signed integers keep their value.
void ReadKeys(const ColumnView& keys, int64_t first_row, int64_t rows, uint64_t* out);

// The same for one of the plan's SharedColumns(): a cross or an integer input as keys, and any other input as the bits
// of doubles that are exact in float32.
void ReadShared(const Plan& plan, size_t index, const BatchView& batch, int64_t first_row, int64_t rows, uint64_t* out);

}  // namespace recmeter
