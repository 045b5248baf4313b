#pragma once

// The formulas that several families use. Each Sums here has the terms of sums.h.

#include <algorithm>
#include <cmath>

#include "metrics/metric.h"

namespace recmeter {

inline Value Ratio(double numerator, double denominator, const Undefined& without = kNoWeight) {
  if (denominator <= 0.0) return without;  // Only a regression task's labels can make it negative.
  return numerator / denominator;
}

inline Value Root(Value value) {
  if (auto* number = std::get_if<double>(&value)) *number = std::sqrt(*number);
  return value;
}

inline double WeightOf(const Sums& sums) { return sums.term[kPositiveMass] + sums.term[kNegativeMass]; }

inline Value LogLoss(const Sums& sums) { return Ratio(sums.term[kLoss], WeightOf(sums)); }

inline Value NormalizedEntropy(const Sums& sums) {
  const double weight = WeightOf(sums);
  if (weight == 0.0) return kNoWeight;
  // Entropy is symmetric, and the rarer class's rate keeps its digits where the other's rounds to 1.
  const double rate = std::min(sums.term[kPositiveMass], sums.term[kNegativeMass]) / weight;
  if (rate == 0.0) return kOneClass;
  const double entropy = -(rate * std::log(rate) + (1.0 - rate) * std::log1p(-rate));
  return sums.term[kLoss] / weight / entropy;
}

inline Value Calibration(const Sums& sums) {
  if (WeightOf(sums) == 0.0) return kNoWeight;
  return Ratio(sums.term[kPredictedMass], sums.term[kPositiveMass], kNoPositives);
}

inline Value Auc(const PairSums& pairs) {
  if (HasBothClasses(pairs)) return AucOf(pairs);
  return pairs.positive > 0.0 || pairs.negative > 0.0 ? kOneClass : kNoWeight;
}

// Sums that hold a PairSums in their first three terms.
inline PairSums PairsIn(const Sums& sums) { return {sums.term[0], sums.term[1], sums.term[2]}; }

}  // namespace recmeter
