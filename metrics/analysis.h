#pragma once

// Curves, comparisons and slices: what is read from an engine's sums other than single values.

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "metrics/metric.h"
#include "metrics/plan.h"

namespace recmeter {

// Asks for one task's curves in `cuts` buckets or, without any, for a comparison of two tasks. They are of kRanked
// kinds.
struct Question {
  uint32_t task = 0;
  uint32_t other_task = 0;
  uint32_t cuts = 0;

  uint32_t AnswerSize() const { return cuts > 0 ? cuts : kSpreadSums; }
};

struct CurveBucket {
  float threshold;
  double weight;
  std::optional<double> mean_prediction;
  double mean_label;
  std::optional<double> true_positive_rate;
  std::optional<double> false_positive_rate;
  double precision;
};

std::vector<CurveBucket> ReadCurves(TaskKind kind, std::span<const Sums> answer);

struct Difference {
  std::string_view name;
  Value a;
  Value b;
  Value difference;
  Value standard_error;
  // Of the 95% interval.
  std::optional<double> low;
  std::optional<double> high;
};

struct Comparison {
  std::vector<Difference> differences;
  int64_t units;
  int64_t differing_rows;
};

Comparison ReadComparison(const Plan& plan, const Question& question, std::span<const Sums> answer);

struct NamedValue {
  std::string_view name;
  Value value;
};

struct Slice {
  int64_t value;
  int64_t rows;
  std::vector<NamedValue> values;
  size_t column = 0;  // Of the plan's slice columns.
};

struct Slices {
  std::vector<Slice> largest;  // Of each column in turn.
  int64_t omitted = 0;
};

// Empty if the task has none. The totals are at full depth.
Slices ReadSlices(const Plan& plan, const Totals& totals, size_t task);

// Of one task or of the difference between two, from the kSpreadSums that passes/spread.h describes.
Value AucStandardError(std::span<const Sums> spread);
Value NeStandardError(std::span<const Sums> spread);

}  // namespace recmeter
