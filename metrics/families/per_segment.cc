#include "metrics/families/families.h"
#include "metrics/formulas.h"

namespace recmeter {
namespace {

// The lowest threshold that reaches the target precision, or else the highest.
struct Hindsight {
  int64_t index;
  Sums called;
  Sums all;
};

Hindsight LookBack(const Source& s) {
  Hindsight found{};
  for (int64_t index = kThresholds - 1; index >= 0; --index) {
    found.all = found.all + s.all[index];
    const double weight = WeightOf(found.all);
    const double precision = weight > 0.0 ? found.all.term[kPositiveMass] / weight : 0.0;
    if (index == kThresholds - 1 || precision >= s.accumulator.number) found = {index, found.all, found.all};
  }
  return found;
}

Value HindsightIndex(const Source& s) {
  const Hindsight found = LookBack(s);
  return WeightOf(found.all) > 0.0 ? Value(found.index) : kNoWeight;
}

Value HindsightPrecision(const Source& s) {
  const Hindsight found = LookBack(s);
  return Ratio(found.called.term[kPositiveMass], WeightOf(found.called),
               WeightOf(found.all) > 0.0 ? kNoPredictedPositives : kNoWeight);
}

Value HindsightRecall(const Source& s) {
  const Hindsight found = LookBack(s);
  return Ratio(found.called.term[kPositiveMass], found.all.term[kPositiveMass],
               WeightOf(found.all) > 0.0 ? kNoPositives : kNoWeight);
}

Value BinnedAveragePrecision(const Source& s) {
  if (WeightOf(s.all.back()) > 0.0) return Undefined{"score out of range"};
  Sums called{};
  double sum = 0.0;
  for (auto bin = s.all.rbegin(); bin != s.all.rend(); ++bin) {
    called = called + *bin;
    const double positive = bin->term[kPositiveMass];
    if (positive > 0.0) sum += positive * (called.term[kPositiveMass] / WeightOf(called));
  }
  return Ratio(sum, called.term[kPositiveMass], WeightOf(called) > 0.0 ? kNoPositives : kNoWeight);
}

}  // namespace

std::vector<Metric> PerSegmentMetrics() {
  const auto segmented = [](std::string_view name, std::string_view summary, Value (*formula)(const Source&)) {
    return Metric{name, summary, kBinary, formula,      Recipe::kSegmentSums, "input num_groups=1",
                  {},   0,       "",      Per::kSegment};
  };
  const auto hindsight = [](std::string_view name, std::string_view summary, Value (*formula)(const Source&)) {
    return Metric{name, summary, kBinary, formula, Recipe::kThresholdMass, "target_precision=0.5"};
  };
  return {
      segmented("segmented_ne", "NE of each segment", [](const Source& s) { return NormalizedEntropy(s.sums); }),
      segmented("segmented_log_loss", "log loss of each segment", [](const Source& s) { return LogLoss(s.sums); }),
      hindsight("hindsight_target_pr", "the lowest of 1,000 thresholds that reaches a precision", HindsightIndex),
      hindsight("hindsight_target_precision", "the precision at that threshold", HindsightPrecision),
      hindsight("hindsight_target_recall", "the recall at that threshold", HindsightRecall),
      {"auprc", "", kRanked, BinnedAveragePrecision, Recipe::kScoreMass,
       "num_bins=1000 min_prediction=0 max_prediction=1", Scopes::kLifetime},
  };
}

}  // namespace recmeter
