#pragma once

// The sums of some rows, such as one rank's over some steps, with what it takes to tell a change in them from noise.

#include <algorithm>
#include <cmath>

#include "metrics/host_device.h"
#include "metrics/sums.h"

namespace recmeter {

// Products of a row's weight and its terms, which are weighted too. The residual is the predicted mass less the
// positive mass.
enum Square {
  kWeightByWeight,
  kWeightByPositive,
  kWeightByLoss,
  kPositiveByPositive,
  kPositiveByLoss,
  kLossByLoss,
  kResidualByResidual,
  kSquareCount
};

struct CellSums {
  Sums sums;
  double rows;  // Those that count.
  double squares[kSquareCount];
};

RECMETER_HOST_DEVICE inline CellSums operator+(CellSums a, const CellSums& b) {
  a.sums = a.sums + b.sums;
  a.rows += b.rows;
  for (int i = 0; i < kSquareCount; ++i) a.squares[i] += b.squares[i];
  return a;
}

// Of one row that counts, from its RowTerms.
RECMETER_HOST_DEVICE inline CellSums CellTerms(const Sums& terms) {
  const double positive = terms.term[kPositiveMass];
  const double weight = positive + terms.term[kNegativeMass];
  const double loss = terms.term[kLoss];
  const double residual = terms.term[kPredictedMass] - positive;
  return {terms,
          1.0,
          {weight * weight, weight * positive, weight * loss, positive * positive, positive * loss, loss * loss,
           residual * residual}};
}

// The sum over the rows of (loss - per_positive * positive mass - per_weight * weight) squared.
inline double SquaredExcessLoss(const CellSums& cell, double per_positive, double per_weight) {
  const auto& squares = cell.squares;
  const double added = squares[kLossByLoss] + per_positive * per_positive * squares[kPositiveByPositive] +
                       per_weight * per_weight * squares[kWeightByWeight];
  const double mixed = per_positive * per_weight * squares[kWeightByPositive] -
                       per_positive * squares[kPositiveByLoss] - per_weight * squares[kWeightByLoss];
  // The squares may have been rounded to float32, and what cancels beyond that is not known to be 0.
  constexpr double kRounding = 1e-6;
  return std::max(added + 2 * mixed, kRounding * added);
}

// The standard error of NE, for independent rows. The cell has both classes.
inline double NeNoise(const CellSums& cell) {
  const auto& term = cell.sums.term;
  const double weight = term[kPositiveMass] + term[kNegativeMass];
  const double log_positive = std::log(term[kPositiveMass] / weight);
  const double log_negative = std::log(term[kNegativeMass] / weight);
  const double entropy = -(term[kPositiveMass] * log_positive + term[kNegativeMass] * log_negative);
  const double ne = term[kLoss] / entropy;
  return std::sqrt(SquaredExcessLoss(cell, ne * (log_negative - log_positive), -ne * log_negative)) / entropy;
}

}  // namespace recmeter
