#include "metrics/batch.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>
#include <type_traits>

#include "metrics/example.h"
#include "metrics/plan.h"
#include "metrics/query_kinds.h"
#include "metrics/query_rows.h"
#include "metrics/scramble.h"

namespace recmeter {
namespace {

static_assert(std::endian::native == std::endian::little, "Columns are read in the host's byte order");
static_assert(std::numeric_limits<float>::is_iec559, "A float64 beyond float32's range must round to infinity");

struct Float16 {
  uint16_t bits;

  // Masks rather than branches, so that a loop over it vectorises.
  explicit operator float() const {
    constexpr uint32_t kExponentShift = uint32_t{127 - 15} << 23;
    const int32_t magnitude = bits & 0x7FFF;
    const uint32_t is_subnormal = magnitude < 0x0400 ? ~0U : 0U;
    const uint32_t is_infinite_or_nan = magnitude >= 0x7C00 ? ~0U : 0U;
    const uint32_t normal =
        (static_cast<uint32_t>(magnitude) << 13) + kExponentShift + (is_infinite_or_nan & kExponentShift);
    const auto subnormal = std::bit_cast<uint32_t>(static_cast<float>(magnitude) * 0x1p-24F);
    const uint32_t sign = (bits & 0x8000U) << 16;
    return std::bit_cast<float>(sign | (subnormal & is_subnormal) | (normal & ~is_subnormal));
  }
};

struct Bfloat16 {
  uint16_t bits;

  explicit operator float() const { return std::bit_cast<float>(uint32_t{bits} << 16); }
};

template <typename From, typename To>
void Convert(const ColumnView& column, int64_t first_row, int64_t rows, To* __restrict out) {
  const std::byte* in = column.bytes.data() + first_row * sizeof(From);
  for (int64_t row = 0; row < rows; ++row) {
    From value;
    std::memcpy(&value, in + row * sizeof(From), sizeof(From));
    out[row] = static_cast<To>(static_cast<std::conditional_t<std::is_class_v<From>, float, From>>(value));
  }
}

template <typename Real>
void ReadReals(const ColumnView& column, int64_t first, int64_t count, Real* out) {
  switch (column.dtype) {
    case Dtype::kFloat32:
      return Convert<float>(column, first, count, out);
    case Dtype::kFloat16:
      return Convert<Float16>(column, first, count, out);
    case Dtype::kBfloat16:
      return Convert<Bfloat16>(column, first, count, out);
    case Dtype::kFloat64:
      return Convert<double>(column, first, count, out);
    case Dtype::kUint8:
      return Convert<uint8_t>(column, first, count, out);
    case Dtype::kInt32:
      return Convert<int32_t>(column, first, count, out);
    case Dtype::kInt64:
      return Convert<int64_t>(column, first, count, out);
  }
}

// Writes f(value) for each value of a column, read as a double.
template <typename To, typename F>
void MapDoubles(const ColumnView& column, int64_t first, int64_t count, To* out, F f) {
  std::array<double, kRowsAtOnce> values;
  for (int64_t done = 0; done < count; done += kRowsAtOnce) {
    const int64_t some = std::min(kRowsAtOnce, count - done);
    ReadReals(column, first + done, some, values.data());
    std::transform(values.begin(), values.begin() + some, out + done, f);
  }
}

bool KeepsDigits(const TaskPlan& plan, const ColumnView& column) { return !plan.rounds_scores && IsWide(column.dtype); }

void ReadPredictions(const TaskPlan& plan, const ColumnView& column, int64_t first_row, int64_t rows, float* out) {
  if (const uint32_t scores = plan.Scores(); scores > 0) {
    for (int64_t row = 0; row < rows; ++row) {
      float values[kMaxClasses];
      ReadReals(column, (first_row + row) * scores, scores, values);
      const bool has_nan = std::any_of(values, values + scores, [](float value) { return std::isnan(value); });
      out[row] = has_nan ? std::numeric_limits<float>::quiet_NaN() : static_cast<float>(scores);
    }
  } else if (plan.kind != TaskKind::kProbability) {
    ReadReals(column, first_row, rows, out);
  } else if (KeepsDigits(plan, column)) {
    MapDoubles(column, first_row, rows, out, [](double value) { return Folded(value); });
  } else {
    ReadReals(column, first_row, rows, out);
    for (int64_t row = 0; row < rows; ++row) out[row] = Folded(out[row]);
  }
}

void ReadLabels(const TaskPlan& plan, const ColumnView& column, int64_t first_row, int64_t rows, float* out) {
  if (!plan.positive_label) return ReadReals(column, first_row, rows, out);
  // A narrow column has the float32 of the same digits.
  const double positive = IsWide(column.dtype) ? *plan.positive_label : static_cast<float>(*plan.positive_label);
  MapDoubles(column, first_row, rows, out, [&](double label) {
    if (label == positive) return 1.0F;
    return IsMissingLabel(plan.kind, static_cast<float>(label)) ? static_cast<float>(label) : 0.0F;
  });
}

void ReadStandIns(TaskKind kind, const TaskColumnsView& task, int64_t first_row, int64_t rows, RowColumns out) {
  QueryRows queries(kind, task);
  for (int64_t i = 0; i < rows; ++i) {
    const Row row = queries.Read(first_row + i).stand_in;
    out.predictions[i] = row.prediction;
    out.labels[i] = row.label;
    out.weights[i] = row.weight;
  }
}

}  // namespace

void ReadFloats(const ColumnView& column, int64_t first, int64_t count, float* out) {
  ReadReals(column, first, count, out);
}

void ReadFloats(const ColumnView& column, int64_t first, int64_t count, double* out) {
  ReadReals(column, first, count, out);
}

bool IsWide(Dtype dtype) { return dtype == Dtype::kFloat64 || dtype == Dtype::kInt32 || dtype == Dtype::kInt64; }

bool MayLoseDigits(const TaskPlan& plan, const ColumnView& predictions) {
  return plan.kind <= TaskKind::kRegression && KeepsDigits(plan, predictions);
}

bool LosesDigits(const TaskPlan& plan, const ColumnView& predictions, int64_t first_row, int64_t rows) {
  if (!MayLoseDigits(plan, predictions)) return false;
  const auto rounds = [](double value) { return std::islessgreater(value, double{static_cast<float>(value)}); };
  std::array<double, kRowsAtOnce> values;
  for (int64_t done = 0; done < rows; done += kRowsAtOnce) {
    const int64_t count = std::min(kRowsAtOnce, rows - done);
    ReadReals(predictions, first_row + done, count, values.data());
    if (std::any_of(values.begin(), values.begin() + count, rounds)) return true;
  }
  return false;
}

size_t DtypeBytes(Dtype dtype) {
  switch (dtype) {
    case Dtype::kUint8:
      return 1;
    case Dtype::kFloat16:
    case Dtype::kBfloat16:
      return 2;
    case Dtype::kFloat32:
    case Dtype::kInt32:
      return 4;
    case Dtype::kFloat64:
    case Dtype::kInt64:
      return 8;
  }
  return 0;
}

void ReadRows(const TaskPlan& plan, const TaskColumnsView& task, int64_t first_row, int64_t rows, RowColumns out) {
  if (HasQueries(plan.kind)) return ReadStandIns(plan.kind, task, first_row, rows, out);
  ReadPredictions(plan, task.predictions, first_row, rows, out.predictions);
  ReadOutcomes(plan, task, first_row, rows, out);
}

void ReadOutcomes(const TaskPlan& plan, const TaskColumnsView& task, int64_t first_row, int64_t rows, RowColumns out) {
  ReadLabels(plan, task.labels, first_row, rows, out.labels);
  if (task.weights.has_value()) {
    ReadFloats(*task.weights, first_row, rows, out.weights);
  } else {
    std::fill_n(out.weights, rows, 1.0F);
  }
}

void ReadWholeRows(const TaskPlan& plan, const TaskColumnsView& task, int64_t first_row, int64_t rows, Row* out) {
  RowBuffer buffer;
  const RowColumns read = buffer.Columns();
  std::array<float, kMaxClasses> scores;
  for (int64_t done = 0; done < rows; done += kRowsAtOnce) {
    const int64_t count = std::min(kRowsAtOnce, rows - done);
    ReadRows(plan, task, first_row + done, count, read);
    for (int64_t i = 0; i < count; ++i) {
      Row& row = out[done + i] = read.At(i);
      if (plan.Scores() == 0) continue;
      ReadScores(plan, task, first_row + done + i, 1, scores.data());
      row = PlaceClass(row, scores.data(), plan.Scores());
    }
  }
}

void ReadScores(const TaskPlan& plan, const TaskColumnsView& task, int64_t first_row, int64_t rows, float* out) {
  const uint32_t classes = plan.Scores();
  if (!KeepsDigits(plan, task.predictions))
    return ReadFloats(task.predictions, first_row * classes, rows * classes, out);
  std::array<double, kMaxClasses> scores;
  for (int64_t row = 0; row < rows; ++row) {
    float label = 0;
    ReadFloats(task.labels, first_row + row, 1, &label);
    ReadFloats(task.predictions, (first_row + row) * classes, classes, scores.data());
    const double own = scores[IsIndex(label, static_cast<float>(classes)) ? static_cast<size_t>(label) : 0];
    for (uint32_t i = 0; i < classes; ++i) out[row * classes + i] = scores[i] > own ? 1 : scores[i] < own ? -1 : 0;
  }
}

void ReadWideKeys(const ColumnView& predictions, int64_t first_row, int64_t rows, uint64_t* out) {
  MapDoubles(predictions, first_row, rows, out, [](double value) { return WideKey(value); });
}

void ReadKeys(const ColumnView& keys, int64_t first_row, int64_t rows, uint64_t* out) {
  if (keys.dtype == Dtype::kUint8) return Convert<uint8_t>(keys, first_row, rows, out);
  if (keys.dtype == Dtype::kInt32) return Convert<int32_t>(keys, first_row, rows, out);
  Convert<uint64_t>(keys, first_row, rows, out);
}

namespace {

// Histories store the values of crosses, so this may never change.
uint64_t Crossed(uint64_t first, uint64_t second) { return Scramble(first + 0x9e3779b97f4a7c15) + second; }

void ReadCross(const Plan& plan, std::span<const int32_t> inputs, const BatchView& batch, int64_t first_row,
               int64_t rows, uint64_t* out) {
  ReadKeys(*batch.Input(plan.inputs[inputs.front()].name), first_row, rows, out);
  for (const int32_t input : inputs.subspan(1)) {
    const ColumnView& column = *batch.Input(plan.inputs[input].name);
    for (int64_t done = 0; done < rows; done += kRowsAtOnce) {
      uint64_t values[kRowsAtOnce];
      const int64_t count = std::min(kRowsAtOnce, rows - done);
      ReadKeys(column, first_row + done, count, values);
      for (int64_t i = 0; i < count; ++i) out[done + i] = Crossed(out[done + i], values[i]);
    }
  }
}

}  // namespace

void ReadShared(const Plan& plan, size_t index, const BatchView& batch, int64_t first_row, int64_t rows,
                uint64_t* out) {
  if (index >= plan.inputs.size()) {
    return ReadCross(plan, plan.crosses[index - plan.inputs.size()], batch, first_row, rows, out);
  }
  const ColumnView& column = *batch.Input(plan.inputs[index].name);
  if (plan.inputs[index].integer) return ReadKeys(column, first_row, rows, out);
  for (int64_t done = 0; done < rows; done += kRowsAtOnce) {
    float values[kRowsAtOnce];
    const int64_t count = std::min(kRowsAtOnce, rows - done);
    ReadFloats(column, first_row + done, count, values);
    for (int64_t i = 0; i < count; ++i) out[done + i] = std::bit_cast<uint64_t>(double{values[i]});
  }
}

int64_t RowsOf(std::span<const BatchView> parts) {
  int64_t rows = 0;
  for (const BatchView& part : parts) rows += part.rows;
  return rows;
}

const ColumnView* BatchView::Input(std::string_view name) const {
  const auto found = std::ranges::find(inputs, name, &NamedColumnView::name);
  return found == inputs.end() ? nullptr : &found->column;
}

}  // namespace recmeter
