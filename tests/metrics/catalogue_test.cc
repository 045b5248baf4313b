#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>

#include "metrics/families/selection.h"
#include "tests/engine/compare.h"

namespace recmeter::test {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using Names = std::vector<std::string>;

absl::StatusOr<Selection> SelectOne(const Names& names, TaskKind kind = TaskKind::kProbability, bool has_keys = false) {
  return Select(std::vector<TaskConfig>{{"t", kind, names}}, has_keys ? Keys::kPresent : Keys::kAbsent);
}

template <typename Predicate>
std::string NamesWhere(const absl::StatusOr<Selection>& selection, const Predicate& wanted) {
  if (!selection.ok()) return selection.status().ToString();
  std::string names;
  for (const Scope scope : {Scope::kWindow, Scope::kLifetime}) {
    for (const Selected& value : selection->tasks[0]) {
      if (value.scope != scope || !wanted(value)) continue;
      names.append(names.empty() ? "" : " ").append(scope == Scope::kWindow ? "w." : "l.").append(value.name);
    }
  }
  return names;
}

std::string Chosen(const Names& names, TaskKind kind = TaskKind::kProbability, bool has_keys = false) {
  return NamesWhere(SelectOne(names, kind, has_keys), [](const Selected& /*value*/) { return true; });
}

std::string Matching(std::string_view wanted) {
  return NamesWhere(SelectOne({"default", "segmented_ne:input=x:num_groups=2"}, TaskKind::kProbability, true),
                    [&](const Selected& value) { return value.Matches(wanted); });
}

TEST(SelectTest, TheDefaultsSuitTheKindAndTheKeys) {
  EXPECT_EQ(Chosen({}),
            "w.auc w.ne w.log_loss w.calibration w.ctr l.auc l.auc_error_bound l.ne l.log_loss l.calibration l.ctr");
  EXPECT_EQ(Chosen({}, TaskKind::kLogit), Chosen({"default", "ne"}));
  EXPECT_EQ(Chosen({}, TaskKind::kScore, true),
            "w.auc w.grouped_auc_valid w.grouped_auc_weighted w.grouped_auc w.groups w.valid_groups l.auc "
            "l.auc_error_bound");
  EXPECT_EQ(Chosen({}, TaskKind::kRegression), "w.mae w.mse w.rmse w.r_squared l.mae l.mse l.rmse l.r_squared");
}

TEST(SelectTest, ANameSelectsEveryScopeOnce) {
  EXPECT_EQ(Chosen({"ne", "auc", "ne"}), "w.auc w.ne l.auc l.auc_error_bound l.ne");
  EXPECT_EQ(Chosen({"auc:name=a%3Ab"}), "w.a:b l.a:b l.auc_error_bound");
}

TEST(SelectTest, RefusesWhatItCannotGiveAndSaysWhy) {
  EXPECT_THAT(Chosen({"auc", "AUC\n"}), AllOf(HasSubstr(R"(INVALID_ARGUMENT: task "t": unknown metric "AUC\x0a")"),
                                              HasSubstr("are auc, auc_error_bound, ne, log_loss")));
  EXPECT_THAT(Chosen({""}), HasSubstr("unknown metric"));
  EXPECT_THAT(Chosen({"ne"}, TaskKind::kScore), HasSubstr("metric \"ne\" needs the kind probability or logit"));
  EXPECT_THAT(Chosen({"groups"}), HasSubstr("metric \"groups\" needs grouping keys"));
  for (const char* name : {"auc:name=%", "auc:name=%4", "auc:name=%4g", "auc:name=%ff"}) {
    EXPECT_THAT(Chosen({name}), HasSubstr("two hex digits")) << name;
  }
}

TEST(SelectTest, KnowsWhichNamesAreGrouped) {
  EXPECT_TRUE(NamesGroupedMetric({.metrics = {"auc", "grouped_rauc:name=x"}}));
  EXPECT_FALSE(NamesGroupedMetric({.metrics = {"default", "grouped_nonsense"}}));
}

TEST(SelectTest, AReaderMayNameAScope) {
  EXPECT_EQ(Matching("auc"), "w.auc l.auc l.auc_error_bound");
  EXPECT_EQ(Matching("window.auc"), "w.auc");
  EXPECT_EQ(Matching("lifetime.auc"), "l.auc l.auc_error_bound");
  EXPECT_EQ(Matching("window.segmented_ne"), "w.segmented_ne_0 w.segmented_ne_1");
  EXPECT_EQ(Matching("segmented_ne_1"), "w.segmented_ne_1 l.segmented_ne_1");
  for (const char* wanted : {"", "window.", "au", "lifetime.groups"}) EXPECT_EQ(Matching(wanted), "") << wanted;
}

TEST(SelectTest, OfTheDefaultsOnlyLifetimeAucAndGroupsNeedFullDepth) {
  EXPECT_EQ(NamesWhere(SelectOne({}, TaskKind::kLogit, true),
                       [](const Selected& one) { return one.depth() == Depth::kFull; }),
            "w.grouped_auc_valid w.grouped_auc_weighted w.grouped_auc w.groups w.valid_groups l.auc l.auc_error_bound");
}

TEST(SelectTest, APlanHasOnlyWhatItsMetricsNeed) {
  for (const std::string name : {"ne", "auc", "groups", "mae"}) {
    const Plan plan = SelectOne({name}, TaskKind::kLogit, true)->plan;
    EXPECT_EQ(plan.tasks[0].kind, TaskKind::kLogit);
    EXPECT_EQ(plan.tasks[0].auc, name == "auc") << name;
    EXPECT_EQ(plan.tasks[0].grouped_auc, name == "groups") << name;
    EXPECT_EQ(plan.accumulators.size(), name == "mae" ? 1U : 0U) << name;
  }
}

TEST(SelectTest, MetricsShareAccumulatorsInAnOrderOfTheirOwn) {
  const Names names = {"recall", "mse", "precision:threshold=0.50", "rmse", "precision:threshold=0.9:name=strict"};
  const std::vector<Accumulator> accumulators = SelectOne(names)->plan.accumulators;
  EXPECT_EQ(accumulators.size(), 3U);
  EXPECT_EQ(SelectOne({names.rbegin(), names.rend()})->plan.accumulators, accumulators);
}

TEST(CatalogueTest, NeIsAccurateAtExtremeBaseRatesOfEitherClass) {
  constexpr double kRate = 1e-30;
  const double entropy = kRate * (1 - std::log(kRate));
  for (const Sums& sums : {Sums{{kRate, 1, 0, entropy}}, Sums{{1, kRate, 0, entropy}}}) {
    EXPECT_NEAR(ValueOf(Totals{.tasks = {TaskTotals{.window = sums}}}, "window.ne"), 1, 1e-14);
  }
}

}  // namespace
}  // namespace recmeter::test
