#include "metrics/analysis.h"

#include <algorithm>
#include <cmath>

#include "metrics/formulas.h"
#include "metrics/voiding.h"

namespace recmeter {
namespace {

const Undefined kTooFewUnits{"too few units"};

// The mean was estimated from the same units, which takes one degree of freedom.
double Unbiased(double squares, double units) { return squares * units / (units - 1.0); }

constexpr double kNormalQuantile = 1.959963984540054;  // Of 97.5%.

bool HasLoss(TaskKind kind) { return (kBinary & KindBit(kind)) != 0; }

std::optional<double> Share(double part, double whole) {
  return whole > 0.0 ? std::optional(std::clamp(part / whole, 0.0, 1.0)) : std::nullopt;
}

Difference Subtract(std::string_view name, const Value& a, const Value& b, const Value& standard_error) {
  if (!std::holds_alternative<double>(a)) return {name, a, b, a, a};
  if (!std::holds_alternative<double>(b)) return {name, a, b, b, b};
  const double difference = std::get<double>(b) - std::get<double>(a);
  const auto* error = std::get_if<double>(&standard_error);
  if (error == nullptr) return {name, a, b, difference, standard_error};
  return {name, a, b, difference, *error, difference - kNormalQuantile * *error, difference + kNormalQuantile * *error};
}

// `all` is what SumSlices wrote.
void AddSlices(const Accumulator& accumulator, std::span<const Sums> all, Slices& slices) {
  slices.omitted += static_cast<int64_t>(all[0].term[0]);
  for (size_t i = 1; i < all.size() && all[i + 1].term[1] > 0.0; i += 2, --slices.omitted) {
    const Sums& sums = all[i];
    const auto [ordered, rows, upper, lower] = all[i + 1].term;
    Slice& slice = slices.largest.emplace_back(
        Slice{.value = static_cast<int64_t>(static_cast<uint64_t>(upper) << 32 | static_cast<uint64_t>(lower)),
              .rows = static_cast<int64_t>(rows),
              .values = {{"auc", Auc({sums.term[kPositiveMass], sums.term[kNegativeMass], ordered})}},
              .column = static_cast<size_t>(accumulator.count)});
    if (!HasLoss(accumulator.kind)) continue;
    slice.values.push_back({"ne", NormalizedEntropy(sums)});
    slice.values.push_back({"calibration", Calibration(sums)});
  }
}

}  // namespace

Value AucStandardError(std::span<const Sums> spread) {
  if (const PairSums pairs = PairsIn(spread[2]); !HasBothClasses(pairs)) return Auc(pairs);
  const auto [positive_squares, negative_squares, products, unused] = spread[0].term;
  const auto [positive_units, negative_units, units, differing] = spread[1].term;
  if (positive_units < 2.0 || negative_units < 2.0) return kTooFewUnits;
  const double variance = Unbiased(positive_squares, positive_units) + Unbiased(negative_squares, negative_units) +
                          2.0 * Unbiased(products, units);
  return std::sqrt(std::max(variance, 0.0));
}

Value NeStandardError(std::span<const Sums> spread) {
  if (const PairSums pairs = PairsIn(spread[2]); !HasBothClasses(pairs)) return Auc(pairs);
  const auto [positive_units, negative_units, units, differing] = spread[1].term;
  if (positive_units < 2.0 || negative_units < 2.0) return kTooFewUnits;
  return std::sqrt(Unbiased(spread[0].term[3], units));
}

std::vector<CurveBucket> ReadCurves(TaskKind kind, std::span<const Sums> answer) {
  std::vector<CurveBucket> buckets;
  // Each cut's sums are rounded in their own way, which must not make a rate fall.
  std::vector<Sums> cuts(answer.begin(), answer.end());
  for (size_t i = 1; i < cuts.size(); ++i) {
    for (const Term mass : {kPositiveMass, kNegativeMass}) {
      cuts[i].term[mass] = std::max(cuts[i].term[mass], cuts[i - 1].term[mass]);
    }
  }
  const Sums& all = cuts.back();
  Sums before{};
  for (const Sums& through : cuts) {
    const double weight = WeightOf(through) - WeightOf(before);
    if (weight <= 0.0) continue;
    const auto mean = [&](Term term) { return *Share(through.term[term] - before.term[term], weight); };
    buckets.push_back({.threshold = static_cast<float>(through.term[3]),
                       .weight = weight,
                       .mean_prediction = HasLoss(kind) ? std::optional(mean(kPredictedMass)) : std::nullopt,
                       .mean_label = mean(kPositiveMass),
                       .true_positive_rate = Share(through.term[kPositiveMass], all.term[kPositiveMass]),
                       .false_positive_rate = Share(through.term[kNegativeMass], all.term[kNegativeMass]),
                       .precision = through.term[kPositiveMass] / WeightOf(through)});
    before = through;
  }
  return buckets;
}

Comparison ReadComparison(const Plan& plan, const Question& question, std::span<const Sums> answer) {
  Comparison comparison = {
      {Subtract("auc", Auc(PairsIn(answer[2])), Auc(PairsIn(answer[4])), AucStandardError(answer))},
      static_cast<int64_t>(answer[1].term[2]),
      static_cast<int64_t>(answer[1].term[3])};
  if (HasLoss(plan.tasks[question.task].kind) && HasLoss(plan.tasks[question.other_task].kind)) {
    comparison.differences.push_back(
        Subtract("ne", NormalizedEntropy(answer[3]), NormalizedEntropy(answer[5]), NeStandardError(answer)));
  }
  return comparison;
}

Slices ReadSlices(const Plan& plan, const Totals& totals, size_t task) {
  Slices slices;
  for (size_t i = 0; i < plan.accumulators.size(); ++i) {
    const Accumulator& one = plan.accumulators[i];
    if (one.task == task && one.recipe == Recipe::kSlices) AddSlices(one, totals.accumulated[i].window, slices);
  }
  if (const std::optional<Undefined> why = WhyVoid(plan, task, totals.tasks[task].window_census)) {
    for (Slice& slice : slices.largest) {
      for (NamedValue& named : slice.values) named.value = *why;
    }
  }
  return slices;
}

}  // namespace recmeter
