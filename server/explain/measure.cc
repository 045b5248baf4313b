#include "server/explain/measure.h"

#include <algorithm>
#include <cmath>

#include "metrics/formulas.h"

namespace recmeter::server {
namespace {

// The mean of fewer is too far from normal.
constexpr double kLeastRows = 30;

double PerWeight(const CellSums& cell, Term term) { return cell.sums.term[term] / WeightOf(cell.sums); }

CellSums Without(CellSums whole, const CellSums& part) {
  const auto take = [](double& from, double amount) { from = std::max(from - amount, 0.0); };
  for (int i = 0; i < kTermCount; ++i) take(whole.sums.term[i], part.sums.term[i]);
  for (int i = 0; i < kSquareCount; ++i) take(whole.squares[i], part.squares[i]);
  take(whole.rows, part.rows);
  return whole;
}

// How much the labels' entropy changed for each unit that their rate did.
double EntropySlope(const Sides& run) {
  const auto entropy = [](double rate) { return -(rate * std::log(rate) + (1 - rate) * std::log1p(-rate)); };
  const double before = PerWeight(run.before, kPositiveMass);
  const double after = PerWeight(run.after, kPositiveMass);
  if (std::abs(after - before) < 1e-6 * before) return std::log((1 - before) / before);
  return (entropy(after) - entropy(before)) / (after - before);
}

}  // namespace

Sides operator-(const Sides& whole, const Sides& part) {
  return {Without(whole.before, part.before), Without(whole.after, part.after)};
}

double Estimate::Score() const { return variance > 0 ? value / std::sqrt(variance) : 0; }

std::optional<Measure> Measure::Create(Gauge gauge, const Sides& run) {
  const auto formula = gauge == Gauge::kNe ? NormalizedEntropy : Calibration;
  const Value before = formula(run.before.sums);
  const Value after = formula(run.after.sums);
  if (!std::holds_alternative<double>(before) || !std::holds_alternative<double>(after)) return std::nullopt;
  Measure measure(gauge, std::get<double>(before) * (gauge == Gauge::kNe ? EntropySlope(run) : 1));
  if (!std::isfinite(measure.per_positive_)) return std::nullopt;
  const CellSums& calmer = measure.SpreadOf(run.before) < measure.SpreadOf(run.after) ? run.before : run.after;
  measure.spread_ = measure.SpreadOf(calmer);
  measure.mean_loss_ = PerWeight(calmer, kLoss);
  measure.mean_prediction_ = PerWeight(calmer, kPredictedMass);
  return measure;
}

std::optional<Estimate> Measure::Mean(const CellSums& cell) const {
  const double weight = WeightOf(cell.sums);
  if (cell.rows < kLeastRows || weight <= 0 || cell.squares[kWeightByWeight] <= 0) return std::nullopt;
  // Rows that happen to include no rare label look steadier than they are, so they count as no steadier than the run's
  // would be at their level.
  const double level =
      std::max(PerWeight(cell, kLoss) / mean_loss_, PerWeight(cell, kPredictedMass) / mean_prediction_);
  const double spread = std::max(SpreadOf(cell), spread_ * std::fmin(level, 1.0));
  return Estimate{MeanOf(cell), spread * cell.squares[kWeightByWeight] / weight / weight};
}

std::optional<Estimate> Measure::Shift(const Sides& sides) const {
  const std::optional<Estimate> before = Mean(sides.before);
  const std::optional<Estimate> after = Mean(sides.after);
  if (!before || !after) return std::nullopt;
  return Estimate{after->value - before->value, after->variance + before->variance};
}

double Measure::Level(const Sides& sides) const {
  const Term term = gauge_ == Gauge::kNe ? kLoss : kPredictedMass;
  return std::min(PerWeight(sides.before, term), PerWeight(sides.after, term));
}

double Measure::MeanOf(const CellSums& cell) const {
  return PerWeight(cell, gauge_ == Gauge::kNe ? kLoss : kPredictedMass) -
         per_positive_ * PerWeight(cell, kPositiveMass);
}

double Measure::SpreadOf(const CellSums& cell) const {
  const auto& squares = cell.squares;
  if (gauge_ == Gauge::kNe) return SquaredExcessLoss(cell, per_positive_, MeanOf(cell)) / squares[kWeightByWeight];
  // The sums give only a bound, by the triangle inequality. It is tight for a calibration near 1.
  const double root =
      std::sqrt(squares[kResidualByResidual]) + std::abs(1 - per_positive_) * std::sqrt(squares[kPositiveByPositive]);
  return root * root / squares[kWeightByWeight];
}

}  // namespace recmeter::server
