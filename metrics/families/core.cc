#include <cmath>
#include <numbers>

#include "metrics/families/families.h"
#include "metrics/formulas.h"

namespace recmeter {
namespace {

Value TaskAuc(const Source& s) {
  return Auc(s.scope == Scope::kWindow ? s.totals.window_pairs : s.totals.lifetime_pairs.pairs);
}

Value AucErrorBound(const Source& s) {
  const PairSums& pairs = s.totals.lifetime_pairs.pairs;
  if (!HasBothClasses(pairs)) return Auc(pairs);
  return s.totals.lifetime_pairs.uncertain / (pairs.positive * pairs.negative);
}

Value CaliFreeNe(const Source& s) {
  Value ne = NormalizedEntropy(s.sums);
  if (!std::holds_alternative<double>(ne)) return ne;
  const double mean = s[kPredictedMass] / WeightOf(s.sums);
  if (mean <= 0.0 || mean >= 1.0) return kNoBaselineError;
  const double nats = -(s[kPositiveMass] * std::log(mean) + s[kNegativeMass] * std::log1p(-mean));
  return std::get<double>(ne) / (nats * std::numbers::log2e);
}

Undefined WhyNoValidGroups(const GroupSums& sums) {
  return sums.groups > 0 ? Undefined{"no group has both classes"} : kNoWeight;
}

Value GroupedAuc(const Source& s) {
  const GroupSums& sums = s.totals.groups;
  const auto one_class_groups = static_cast<double>(sums.groups - sums.valid_groups);
  return Ratio(sums.valid_auc + 0.5 * one_class_groups, static_cast<double>(sums.groups));
}

Value GroupedAucValid(const Source& s) {
  const GroupSums& sums = s.totals.groups;
  return Ratio(sums.valid_auc, static_cast<double>(sums.valid_groups), WhyNoValidGroups(sums));
}

Value GroupedAucWeighted(const Source& s) {
  const GroupSums& sums = s.totals.groups;
  return Ratio(sums.valid_weighted_auc, sums.valid_weight, WhyNoValidGroups(sums));
}

Metric Summed(std::string_view name, std::string_view summary, Value (*formula)(const Source&),
              std::string_view selected_by = "") {
  return {name, summary, kBinary, formula, Recipe::kTaskSums, "", Scopes::kBoth, kBinary, selected_by};
}

Metric Grouped(std::string_view name, std::string_view summary, Value (*formula)(const Source&)) {
  return {name, summary, kRanked, formula, Recipe::kTaskGroups, "", Scopes::kWindow, kRanked};
}

}  // namespace

std::vector<Metric> CoreMetrics() {
  return {
      {"auc", "area under the ROC curve", kRanked, TaskAuc, Recipe::kTaskAuc, "", Scopes::kBoth, kRanked},
      {"auc_error_bound", "the most by which lifetime AUC can be off", kRanked, AucErrorBound, Recipe::kTaskAuc, "",
       Scopes::kLifetime, kRanked, "auc"},
      Summed(
          "ne", "normalized entropy", [](const Source& s) { return NormalizedEntropy(s.sums); }, "serving_ne"),
      Summed("log_loss", "mean cross-entropy in nats", [](const Source& s) { return LogLoss(s.sums); }),
      Summed(
          "calibration", "mean prediction over mean label", [](const Source& s) { return Calibration(s.sums); },
          "serving_calibration"),
      Summed("ctr", "mean label", [](const Source& s) { return Ratio(s[kPositiveMass], WeightOf(s.sums)); }),
      Grouped("grouped_auc_valid", "mean AUC of the groups that have both classes", GroupedAucValid),
      Grouped("grouped_auc_weighted", "the same, weighted by each group's weight", GroupedAucWeighted),
      Grouped("grouped_auc", "mean AUC of all groups, one of one class counting 0.5", GroupedAuc),
      Grouped("groups", "how many groups there are", [](const Source& s) -> Value { return s.totals.groups.groups; }),
      Grouped("valid_groups", "how many groups have both classes",
              [](const Source& s) -> Value { return s.totals.groups.valid_groups; }),
      {"cali_free_ne", "NE over the total loss of predicting the mean prediction", kBinary, CaliFreeNe,
       Recipe::kTaskSums},
  };
}

}  // namespace recmeter
