// The sums are those of passes/areas.h, passes/concordance.h and passes/spread.h.

#include "metrics/families/families.h"
#include "metrics/formulas.h"

namespace recmeter {
namespace {

const Undefined kTooFewUnits{"too few units"};

// The mean was estimated from the same units, which takes one degree of freedom.
double Unbiased(double squares, double units) { return squares * units / (units - 1.0); }

Value AveragePrecision(const Source& s) {
  if (s[0] <= 0.0) return s[1] > 0.0 ? kNoPositives : kNoWeight;
  return std::clamp(s[2] / s[0], 0.0, 1.0);
}

Metric Sorted(std::string_view name, std::string_view summary, Kinds kinds, Value (*formula)(const Source&),
              Recipe recipe, std::string_view arguments = "") {
  return {name, summary, kinds, formula, recipe, arguments, Scopes::kWindow};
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

std::vector<Metric> SortedWindowMetrics() {
  const auto rauc = [](const Source& s) { return Ratio(s[0], s[1], kNoPairs); };
  return {
      Sorted("auprc", "average precision", kRanked, AveragePrecision, Recipe::kAveragePrecision),
      Sorted(
          "grouped_auprc", "mean average precision of the groups", kRanked,
          [](const Source& s) { return Ratio(s[0], s[1]); }, Recipe::kGroupedAveragePrecision),
      Sorted(
          "binarized_auc", "AUC of the labels that reach a threshold", kOrdered,
          [](const Source& s) { return Auc(PairsIn(s.sums)); }, Recipe::kBinarizedAuc, "threshold=0.039"),
      Sorted("rauc", "share of the pairs whose scores do not contradict their labels", kOrdered, rauc, Recipe::kRauc),
      Sorted("grouped_rauc", "mean rauc of the groups", kOrdered, rauc, Recipe::kGroupedRauc),
      Sorted(
          "auc_standard_error", "DeLong's standard error of window AUC", kRanked,
          [](const Source& s) { return AucStandardError(s.all); }, Recipe::kSpread),
      Sorted(
          "ne_standard_error", "standard error of window NE", kBinary,
          [](const Source& s) { return NeStandardError(s.all); }, Recipe::kSpread),
  };
}

}  // namespace recmeter
