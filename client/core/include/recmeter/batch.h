#pragma once

// Typed, strided views of a caller's memory. They own nothing, and nothing writes through them.

#include <concepts>
#include <cstdint>
#include <map>
#include <optional>
#include <ranges>
#include <string>
#include <vector>

namespace recmeter::client {

enum class Dtype : uint8_t { kFloat32, kFloat16, kBfloat16, kFloat64, kUint8, kInt32, kInt64 };

// The dtype of a C++ type. Unsigned 64-bit integers travel as their bits, which suits grouping keys.
template <typename T>
constexpr Dtype DtypeOf() {
  if constexpr (std::same_as<T, float>) {
    return Dtype::kFloat32;
  } else if constexpr (std::same_as<T, double>) {
    return Dtype::kFloat64;
  } else if constexpr (std::same_as<T, bool> || std::same_as<T, uint8_t>) {
    return Dtype::kUint8;
  } else if constexpr (std::same_as<T, int32_t>) {
    return Dtype::kInt32;
  } else {
    static_assert(std::integral<T> && sizeof(T) == 8, "no dtype is known for this type; name one");
    return Dtype::kInt64;
  }
}

// One value per row, or one score per row and class, in host memory at any alignment.
struct ColumnView {
  const void* data = nullptr;  // Row 0.
  Dtype dtype = Dtype::kFloat32;
  int64_t rows = 0;
  int64_t stride = 1;        // Elements from one row to the next. Negative runs backwards; zero repeats one value.
  int64_t classes = 1;       // Values per row. Only the predictions of a multiclass task have more than one.
  int64_t class_stride = 1;  // Elements from one of them to the next.
};

// A column per task, in the order of the run's configuration.
using Columns = std::vector<ColumnView>;

// The layout of a [tasks, rows] array. Strides count elements, as in PyTorch and DLPack, and may be negative or zero.
// The stride of a dimension of size 1 is never used.
struct Shape {
  int64_t tasks = 1;
  int64_t rows = 0;
  int64_t task_stride = rows;
  int64_t row_stride = 1;
};

template <typename T>
ColumnView Column(const T* data, int64_t rows, int64_t stride = 1) {
  return {.data = data, .dtype = DtypeOf<T>(), .rows = rows, .stride = stride};
}

// A view of a vector, an array or a span.
template <std::ranges::contiguous_range Range>
ColumnView Column(const Range& values) {
  return Column(std::ranges::data(values), std::ranges::ssize(values));
}

// The predictions of a multiclass task, from a contiguous [rows, classes] array. For another layout, set the strides.
template <typename T>
ColumnView ClassScores(const T* data, int64_t rows, int64_t classes) {
  return {.data = data, .dtype = DtypeOf<T>(), .rows = rows, .stride = classes, .classes = classes};
}

// The columns of the array whose element [0, 0] is at `data`.
Columns Matrix(const void* data, Dtype dtype, const Shape& shape);

template <typename T>
Columns Matrix(const T* data, const Shape& shape) {
  return Matrix(data, DtypeOf<T>(), shape);
}

// Any number of rows. All the columns must have the same number.
struct Batch {
  Columns predictions;
  Columns labels;
  Columns weights;  // Empty means 1 for every row.
  std::optional<ColumnView> grouping_keys;
  // A rank's step. Unset means one more than before, starting at 1. An evaluation disregards it.
  std::optional<int64_t> step;
  // Exactly those of RunInfo's `inputs`, by name.
  std::map<std::string, ColumnView> inputs;
  // What to call values of the run's `segment_by` input. A value keeps its first name, so once is enough.
  std::map<int64_t, std::string> segment_names;
  // Integers, for an evaluation only. A repeated id counts once, and the daemon keeps the rows for comparisons.
  std::optional<ColumnView> example_ids;
  // As `segment_names`, for each input of the run's `segment_columns`.
  std::map<std::string, std::map<int64_t, std::string>> segment_names_by_input;
};

}  // namespace recmeter::client
