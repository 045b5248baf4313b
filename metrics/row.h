#pragma once

// One row of one task: when it is valid, and the form in which the engines keep it.

#include <cfloat>
#include <cmath>
#include <cstdint>
#include <cstring>

#include "metrics/host_device.h"

namespace recmeter {

enum class TaskKind : uint8_t { kProbability, kLogit, kScore, kRegression, kMulticlass, kMultilabel };

// A float32 holds every whole number below this.
inline constexpr uint32_t kMaskBits = 24;

RECMETER_HOST_DEVICE inline uint32_t FloatBits(float value) {
  uint32_t bits = 0;
  memcpy(&bits, &value, sizeof(bits));
  return bits;
}

RECMETER_HOST_DEVICE inline float FloatOfBits(uint32_t bits) {
  float value = 0;
  memcpy(&value, &bits, sizeof(value));
  return value;
}

inline constexpr uint32_t kSignBit = 0x80000000U;
inline constexpr uint64_t kWideSignBit = uint64_t{1} << 63;

// The engines keep a probability folded. Up to 0.5 that is itself. Above, it is the float32 that lies as many steps
// above 0.5 as 1 - p lies below. So the order stays, no float32 loses anything, and a float64 near 1 keeps as many
// digits as one near 0.
inline constexpr uint32_t kHalfBits = 0x3F000000U;
inline constexpr float kFoldedOne = 0x1p125F;

// Between the bits of a folded probability above 0.5 and those of 1 - p, in either direction.
RECMETER_HOST_DEVICE inline uint32_t Mirrored(uint32_t bits) { return 2 * kHalfBits - bits; }

// A value above 1 changes its sign, and so stays invalid.
RECMETER_HOST_DEVICE inline float Folded(float probability) {
  const float mirrored = FloatOfBits(Mirrored(FloatBits(1.0F - probability)));
  const float folded = probability > 0.5F ? mirrored : probability;
  return probability > 1.0F ? -probability : folded;
}

RECMETER_HOST_DEVICE inline float Folded(double probability) {
  if (!(probability > 0.5 && probability <= 1.0)) return Folded(static_cast<float>(probability));
  return FloatOfBits(Mirrored(FloatBits(static_cast<float>(1.0 - probability))));
}

// Of a valid one. Arithmetic stands in for a branch that scores would take at random.
RECMETER_HOST_DEVICE inline double Unfolded(float folded) {
  const uint32_t bits = FloatBits(folded) & ~kSignBit;
  const double nearer_end = FloatOfBits(bits < Mirrored(bits) ? bits : Mirrored(bits));
  return fabs(static_cast<double>(bits > kHalfBits) - nearer_end);
}

// A row as it was sent, but that a probability is folded. A multiclass row's prediction stands for its scores: it is
// their number, or NaN if one is.
struct Row {
  float prediction;
  float label;
  float weight;
};

RECMETER_HOST_DEVICE inline double ValueOfPrediction(TaskKind kind, float prediction) {
  return kind == TaskKind::kProbability ? Unfolded(prediction) : prediction;
}

// Like NaN, it says that a row has no label, except in a regression task. PyTorch's losses ignore it too.
inline constexpr float kIgnoreIndex = -100.0F;

RECMETER_HOST_DEVICE inline bool IsMissingLabel(TaskKind kind, float label) {
  return label != label || (label == kIgnoreIndex && kind != TaskKind::kRegression);
}

enum class RowState : uint8_t { kCounts, kMasked, kBadWeight, kBadPrediction, kBadLabel };

RECMETER_HOST_DEVICE inline bool IsIndex(float value, float end) {
  return value >= 0.0F && value < end && value == static_cast<float>(static_cast<int32_t>(value));
}

RECMETER_HOST_DEVICE inline bool IsValidPrediction(TaskKind kind, float prediction) {
  // A NaN fails every comparison.
  if (kind == TaskKind::kProbability) return prediction >= 0.0F && prediction <= kFoldedOne;
  if (kind == TaskKind::kScore) return prediction <= 0.0F || prediction > 0.0F;
  if (kind == TaskKind::kMultilabel) return IsIndex(prediction, 1 << kMaskBits);
  return prediction >= -FLT_MAX && prediction <= FLT_MAX;
}

RECMETER_HOST_DEVICE inline bool IsValidLabel(TaskKind kind, Row row) {
  if (kind <= TaskKind::kScore) return row.label >= 0.0F && row.label <= 1.0F;
  if (kind == TaskKind::kRegression) return row.label >= -FLT_MAX && row.label <= FLT_MAX;
  return IsIndex(row.label, kind == TaskKind::kMulticlass ? row.prediction : 1 << kMaskBits);
}

RECMETER_HOST_DEVICE inline RowState Classify(TaskKind kind, Row row) {
  if (row.weight == 0.0F) return RowState::kMasked;
  if (!(row.weight > 0.0F && row.weight <= FLT_MAX)) return RowState::kBadWeight;
  if (!IsValidPrediction(kind, row.prediction)) return RowState::kBadPrediction;
  if (!IsValidLabel(kind, row)) return RowState::kBadLabel;
  return RowState::kCounts;
}

struct InvalidRows {
  int64_t weight;
  int64_t prediction;
  int64_t label;

  RECMETER_HOST_DEVICE void Count(RowState state) {
    weight += state == RowState::kBadWeight ? 1 : 0;
    prediction += state == RowState::kBadPrediction ? 1 : 0;
    label += state == RowState::kBadLabel ? 1 : 0;
  }
};

RECMETER_HOST_DEVICE inline InvalidRows operator+(const InvalidRows& a, const InvalidRows& b) {
  return {a.weight + b.weight, a.prediction + b.prediction, a.label + b.label};
}

// The rank key of a row that counts for nothing. It sorts after every prediction.
inline constexpr uint32_t kIgnoredKey = 0xFFFFFFFFU;

// An integer that orders and ties as `prediction` does. Both zeros give the same key.
RECMETER_HOST_DEVICE inline uint32_t RankKey(float prediction) {
  const uint32_t bits = prediction == 0.0F ? 0U : FloatBits(prediction);
  return (bits & kSignBit) != 0 ? ~bits : bits | kSignBit;
}

RECMETER_HOST_DEVICE inline float PredictionOfKey(uint32_t key) {
  return FloatOfBits((key & kSignBit) != 0 ? key & ~kSignBit : ~key);
}

// The same for a float64. No number has the key 0.
RECMETER_HOST_DEVICE inline uint64_t WideKey(double prediction) {
  uint64_t bits = 0;
  if (prediction != 0.0) memcpy(&bits, &prediction, sizeof(bits));
  return (bits & kWideSignBit) != 0 ? ~bits : bits | kWideSignBit;
}

// What a sort by rank key carries along. An ignored row has no weight, and as its label the number of its Standing.
struct alignas(8) Outcome {
  float label;
  float weight;
};

// Weight split by class. A soft label has some of each.
struct alignas(16) Mass {
  double positive;
  double negative;
};

RECMETER_HOST_DEVICE inline Mass operator+(const Mass& a, const Mass& b) {
  return {a.positive + b.positive, a.negative + b.negative};
}

RECMETER_HOST_DEVICE inline Mass MassOf(Outcome outcome) {
  const double weight = outcome.weight;
  const double label = outcome.label;
  return {weight * label, weight * (1.0 - label)};
}

}  // namespace recmeter
