#pragma once

// The per-row terms of the accumulators that have bins.

#include "metrics/accumulator.h"
#include "metrics/example.h"

namespace recmeter {

// A row that adds nothing may name any bin.
struct BinnedTerms {
  uint32_t bin;
  Sums terms;
};

// Evenly spaced from 0 to 1, and rounded as PyTorch rounds them: from the nearer end.
RECMETER_HOST_DEVICE inline float ThresholdAt(uint32_t index) {
  constexpr uint32_t kLast = kThresholds - 1;
  constexpr double kStep = 1.0F / kLast;
  return static_cast<float>(index < kThresholds / 2 ? kStep * index : 1.0 - kStep * (kLast - index));
}

// The highest threshold that a probability reaches.
RECMETER_HOST_DEVICE inline uint32_t ThresholdBin(double probability) {
  const auto nearest = static_cast<uint32_t>(probability * (kThresholds - 1) + 0.5);
  return probability >= ThresholdAt(nearest) ? nearest : nearest - 1;
}

// In float32, as in TorchRec. The bin after the last takes the scores that are out of range.
RECMETER_HOST_DEVICE inline uint32_t ScoreBin(float score, const Accumulator& accumulator) {
  const auto bins = static_cast<uint32_t>(accumulator.count);
  const auto low = static_cast<float>(accumulator.number);
  if (score < low || score > static_cast<float>(accumulator.upper)) return bins;
  const float share = (score - low) / static_cast<float>(accumulator.upper - accumulator.number);
  return static_cast<uint32_t>(fminf(share * static_cast<float>(bins), static_cast<float>(bins - 1)));
}

RECMETER_HOST_DEVICE inline BinnedTerms PerSegmentTerms(const Example& example, const Accumulator& accumulator) {
  if (!example.Counts()) return {};
  if (accumulator.recipe == Recipe::kSegmentSums) {
    if (example.input >= static_cast<uint64_t>(accumulator.count)) return {};
    return {static_cast<uint32_t>(example.input), RowTerms(example.kind, example.row)};
  }
  const Mass mass = MassOf({example.row.label, example.row.weight});
  const uint32_t bin = accumulator.recipe == Recipe::kThresholdMass
                           ? ThresholdBin(example.p())
                           : ScoreBin(static_cast<float>(example.p()), accumulator);
  return {bin, {{mass.positive, mass.negative}}};
}

}  // namespace recmeter
