#pragma once

// The per-row terms of the default additive metrics. Their formulas are in formulas.h.

#include <cmath>

#include "metrics/host_device.h"
#include "metrics/row.h"

namespace recmeter {

enum Term { kPositiveMass, kNegativeMass, kPredictedMass, kLoss, kTermCount };

// Engines only ever add terms, so a sum of terms that are never negative is zero only if each of its rows is. An
// accumulator may give the four places other meanings.
struct Sums {
  double term[kTermCount];
};

RECMETER_HOST_DEVICE inline Sums operator+(Sums a, const Sums& b) {
  for (int i = 0; i < kTermCount; ++i) a.term[i] += b.term[i];
  return a;
}

// Probabilities stay this far from 0 and 1 inside a logarithm.
inline constexpr double kProbabilityMargin = 1e-12;

// The functions that the terms call. A loop that is to be vectorised brings its own.
struct LibraryMath {
  RECMETER_HOST_DEVICE static double Log(double x) { return log(x); }
  RECMETER_HOST_DEVICE static double Log1p(double x) { return log1p(x); }
  RECMETER_HOST_DEVICE static double Exp(double x) { return exp(x); }
};

// A caller that knows every label to be 0 or 1 may say so.
enum class LabelRange : uint8_t { kAny, kHard };

template <typename Math = LibraryMath, LabelRange kLabels = LabelRange::kAny>
RECMETER_HOST_DEVICE inline Sums ProbabilityTerms(double prediction, double weight, Mass mass) {
  const double upper = 1.0 - kProbabilityMargin;
  const double clamped = prediction < kProbabilityMargin ? kProbabilityMargin : prediction > upper ? upper : prediction;
  // 1 - p rounds for p below 2^-29. Adding back what it lost keeps NE accurate when positives are that rare.
  const double complement = 1.0 - clamped;
  const double lost = (1.0 - complement) - clamped;
  // One logarithm serves a hard label, whichever it is, so there is no branch on the class to mispredict.
  const bool positive = mass.positive > 0.0;
  double loss =
      -(positive ? mass.positive : mass.negative) * Math::Log(positive ? clamped : complement) - mass.negative * lost;
  if (kLabels == LabelRange::kAny && positive && mass.negative > 0.0) loss -= mass.negative * Math::Log(complement);
  return {{mass.positive, mass.negative, weight * prediction, loss}};
}

template <typename Math = LibraryMath>
RECMETER_HOST_DEVICE inline Sums LogitTerms(double logit, double weight, Mass mass) {
  const double odds = Math::Exp(-fabs(logit));  // Of the less likely class, so it cannot overflow.
  const bool leans_positive = logit >= 0.0;
  return {{mass.positive, mass.negative, weight * (leans_positive ? 1.0 : odds) / (1.0 + odds),
           weight * Math::Log1p(odds) + fabs(logit) * (leans_positive ? mass.negative : mass.positive)}};
}

// The terms of a row that counts.
template <typename Math = LibraryMath, LabelRange kLabels = LabelRange::kAny>
RECMETER_HOST_DEVICE inline Sums RowTerms(TaskKind kind, Row row) {
  const Mass mass = MassOf({row.label, row.weight});
  if (kind == TaskKind::kProbability)
    return ProbabilityTerms<Math, kLabels>(Unfolded(row.prediction), row.weight, mass);
  if (kind == TaskKind::kLogit) return LogitTerms<Math>(row.prediction, row.weight, mass);
  return {{mass.positive, mass.negative}};
}

}  // namespace recmeter
