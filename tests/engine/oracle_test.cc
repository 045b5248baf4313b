// The judge is itself judged: by counting pairs, and by showing that it notices wrong totals.

#include <functional>

#include "metrics/cpu/cpu_engine.h"
#include "tests/engine/engine_fixture.h"

namespace recmeter::test {
namespace {

double AucByCountingPairs(const TaskRows& rows) {
  long double ordered = 0;
  long double all = 0;
  for (size_t positive = 0; positive < rows.labels.size(); ++positive) {
    for (size_t negative = 0; negative < rows.labels.size(); ++negative) {
      const long double pair = 1.0L * rows.weights[positive] * rows.labels[positive] * rows.weights[negative] *
                               (1.0L - rows.labels[negative]);
      all += pair;
      if (rows.predictions[positive] > rows.predictions[negative]) ordered += pair;
      if (rows.predictions[positive] == rows.predictions[negative]) ordered += pair / 2;
    }
  }
  return static_cast<double>(ordered / all);
}

TEST(OracleTest, AucEqualsACountOfAllPairs) {
  const Plan plan = PlanOf(600, {TaskKind::kScore});
  uint64_t seed = 0;
  for (const Scores scores : {Scores::kSmooth, Scores::kFewLevels, Scores::kAdjacent}) {
    for (const Weights weights : {Weights::kModerate, Weights::kWild}) {
      const Rows rows = RandomRows(plan, {.rows = 600,
                                          .seed = ++seed,
                                          .scores = scores,
                                          .weights = weights,
                                          .phase_rows = 50,
                                          .soft_label_share = 0.2});
      EXPECT_NEAR(oracle::Auc(OracleRows(plan, rows, 0, 0, 600)).value_or(kNan), AucByCountingPairs(rows.tasks[0]),
                  1e-14)
          << "seed " << seed;
    }
  }
}

TEST(OracleTest, NoticesASmallErrorInAnyTotal) {
  const Plan plan = PlanOf(300, {.grouped_auc = true});
  const Rows rows = RandomRows(plan, {.rows = 500, .scores = Scores::kBfloat16, .ignored_share = 0.1, .groups = 9});
  const auto engine = CreateCpuEngine();
  const auto window = Require(engine->OpenWindow(plan));
  Require(window->Append(rows.View()));
  const Totals right = Require(window->Wait(Depth::kFull));
  ASSERT_AS_ORACLE(plan, rows, right);

  constexpr double kNudge = 1 + 1e-8;
  const std::vector<std::function<void(TaskTotals&)>> faults = {
      [](TaskTotals& task) { task.window.term[kLoss] *= kNudge; },
      [](TaskTotals& task) { task.lifetime.term[kPredictedMass] *= kNudge; },
      [](TaskTotals& task) { task.window_pairs.ordered *= kNudge; },
      [](TaskTotals& task) { task.window_pairs.ordered = kNan; },
      [](TaskTotals& task) { task.window_pairs.positive = 0; },
      [](TaskTotals& task) { task.lifetime_pairs.pairs.ordered *= kNudge; },
      [](TaskTotals& task) { task.groups.valid_weighted_auc *= kNudge; },
      [](TaskTotals& task) { ++task.groups.groups; },
      [](TaskTotals& task) { ++task.invalid_rows.label; },
  };
  for (size_t i = 0; i < faults.size(); ++i) {
    Totals wrong = right;
    faults[i](wrong.tasks[0]);
    EXPECT_NE(Mismatches(plan, rows, wrong), "") << "fault " << i;
  }
}

}  // namespace
}  // namespace recmeter::test
