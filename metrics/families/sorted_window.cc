// The sums are those of passes/areas.h, passes/concordance.h and passes/spread.h.

#include "metrics/analysis.h"
#include "metrics/families/families.h"
#include "metrics/formulas.h"

namespace recmeter {
namespace {

Value AveragePrecision(const Source& s) {
  if (s[0] <= 0.0) return s[1] > 0.0 ? kNoPositives : kNoWeight;
  return std::clamp(s[2] / s[0], 0.0, 1.0);
}

Metric Sorted(std::string_view name, std::string_view summary, Kinds kinds, Value (*formula)(const Source&),
              Recipe recipe, std::string_view arguments = "") {
  return {name, summary, kinds, formula, recipe, arguments, Scopes::kWindow};
}

}  // namespace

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
