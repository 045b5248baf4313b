#pragma once

// A row as the per-row terms of a metric see it.

#include <cmath>
#include <cstdint>
#include <cstring>

#include "metrics/host_device.h"
#include "metrics/row.h"

namespace recmeter {

struct Example {
  TaskKind kind;
  Row row;
  uint64_t input;  // The accumulator's, if it has one: an integer, or the bits of a double.

  RECMETER_HOST_DEVICE bool Counts() const { return Classify(kind, row) == RowState::kCounts; }

  // The prediction, which for a logit is its sigmoid.
  RECMETER_HOST_DEVICE double p() const {
    const double prediction = ValueOfPrediction(kind, row.prediction);
    return kind == TaskKind::kLogit ? 1.0 / (1.0 + exp(-prediction)) : prediction;
  }
  RECMETER_HOST_DEVICE double y() const { return row.label; }
  RECMETER_HOST_DEVICE double w() const { return row.weight; }

  RECMETER_HOST_DEVICE double FloatInput() const {
    double value = 0;
    memcpy(&value, &input, sizeof(value));
    return value;
  }
};

RECMETER_HOST_DEVICE inline bool IsFinite(double value) { return fabs(value) <= DBL_MAX; }

// A multiclass row is kept as the place of its class among its scores: a prediction of `higher` times this plus `tied`,
// the class itself among them, and a label of 0.
inline constexpr uint32_t kPlacingScale = 512;

RECMETER_HOST_DEVICE inline Row PlaceClass(Row row, const float* scores, uint32_t classes) {
  if (Classify(TaskKind::kMulticlass, row) != RowState::kCounts) return {0.0F, -1.0F, row.weight};
  const float own = scores[static_cast<uint32_t>(row.label)];
  uint32_t placing = 0;
  for (uint32_t i = 0; i < classes; ++i) placing += scores[i] > own ? kPlacingScale : scores[i] == own ? 1 : 0;
  return {static_cast<float>(placing), 0.0F, row.weight};
}

// The chance that one of `tied` items, which `higher` others precede, is among the first `places`.
RECMETER_HOST_DEVICE inline double ShareOfPlaces(uint32_t places, uint32_t higher, uint32_t tied) {
  return places <= higher ? 0.0 : fmin(static_cast<double>(places - higher) / tied, 1.0);
}

}  // namespace recmeter
