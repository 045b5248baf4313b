// Dtypes, and what the width of the scores means for lifetime AUC.

#include <cmath>
#include <numeric>

#include "tests/engine/engine_fixture.h"

namespace recmeter::test {
namespace {

RECMETER_ENGINE_SUITE(DtypeTest);

TEST_P(DtypeTest, NarrowFloatsAreSummedInFullWidth) {
  const Rows rows = FairRows().Repeated(3000);
  const auto window = Open(PlanOf(rows.Count()));
  for (const Dtype dtype : {Dtype::kFloat16, Dtype::kBfloat16}) {
    const EncodedColumn predictions(dtype, rows.tasks[0].predictions);
    const EncodedColumn labels(dtype, rows.tasks[0].labels);
    Require(window->Reset());
    Require(window->Append({rows.Count(), {{predictions.View(), labels.View()}}}));
    ExpectFairWindow(Require(window->Wait(Depth::kFull)));
  }
}

TEST_P(DtypeTest, EveryDtypeServesForEveryColumn) {
  const std::vector<Dtype> dtypes = {Dtype::kFloat32, Dtype::kFloat16, Dtype::kBfloat16, Dtype::kFloat64,
                                     Dtype::kUint8,   Dtype::kInt32,   Dtype::kInt64};
  TaskRows task;
  for (int row = 0; row < 2500; ++row) {
    task.predictions.push_back(static_cast<float>(row % 13));
    task.labels.push_back(row % 13 + row % 7 > 9 ? 1 : 0);
    task.weights.push_back(static_cast<float>(row % 211));
  }
  const Rows stream = OneTask(task).Repeated(std::ssize(dtypes));
  const Plan plan = PlanOf(4000, {TaskKind::kLogit});
  const auto window = Open(plan);
  for (size_t i = 0; i < dtypes.size(); ++i) {
    const EncodedColumn predictions(dtypes[i], task.predictions);
    const EncodedColumn labels(dtypes[(i + 1) % dtypes.size()], task.labels);
    const EncodedColumn weights(dtypes[(i + 2) % dtypes.size()], task.weights);
    Require(window->Append({2500, {{predictions.View(), labels.View(), weights.View()}}}));
    ASSERT_AS_ORACLE(plan, stream, Require(window->Wait(Depth::kFull))) << "batch " << i;
  }
}

TEST_P(DtypeTest, AKeyIsTheSameGroupInEveryIntegerDtype) {
  const auto window = Open(PlanOf(10, {.grouped_auc = true}));
  const auto append = [&](const TaskRows& task, Dtype dtype, const std::vector<float>& keys) {
    const Rows rows = OneTask(task);
    const EncodedColumn column(dtype, keys);
    Require(window->Append({rows.Count(), rows.View().tasks, column.View()}));
  };
  append({{0.75F, 0.75F}, {1, 1}}, Dtype::kInt64, {200, -5});
  append({{0.25F}, {0}}, Dtype::kUint8, {200});
  append({{0.25F}, {0}}, Dtype::kInt32, {-5});
  const Totals totals = Require(window->Wait(Depth::kFull));
  EXPECT_EQ(ValueOf(totals, "window.groups"), 2);
  EXPECT_EQ(ValueOf(totals, "window.valid_groups"), 2);
}

TEST_P(DtypeTest, AWindowRoundsFloat64AndTheBoundSaysSo) {
  const std::vector<double> predictions = {0.5 + 1e-12, 0.5, 0.9, 0.9};
  const std::vector<double> labels = {1, 0, 0, 0};
  const std::vector<double> weights = {1, 1, 1e300, 1e-300};
  const auto window = Open(PlanOf(4));
  Require(window->Append(
      {4,
       {{ViewOf(Dtype::kFloat64, predictions), ViewOf(Dtype::kFloat64, labels), ViewOf(Dtype::kFloat64, weights)}}}));
  const Totals totals = Require(window->Wait(Depth::kFull));
  EXPECT_EQ(ValueOf(totals, "window.auc"), 0.5);
  EXPECT_EQ(ValueOf(totals, "lifetime.auc_error_bound"), 0.5);
  EXPECT_EQ(totals.tasks[0].invalid_rows.weight, 1);
}

// Four probabilities that are all 1 in float32, in the order of their labels.
BatchView NearOne() {
  static constexpr double kPredictions[] = {1 - 1e-9, 1 - 2e-9, 1 - 3e-9, 1 - 4e-9};
  static constexpr uint8_t kLabels[] = {1, 1, 0, 0};
  return {4,
          {{{Dtype::kFloat64, std::as_bytes(std::span(kPredictions))},
            {Dtype::kUint8, std::as_bytes(std::span(kLabels))}}}};
}

TEST_P(DtypeTest, Float64NearOneStaysApartAmongFloat32Rows) {
  const auto window = Open(PlanOf(12));
  const Rows fair = FairRows();
  for (const BatchView& batch : {fair.View(), NearOne(), fair.View()}) Require(window->Append(batch));
  const Totals totals = Require(window->Wait(Depth::kFull));
  // Of 36 pairs, 12 of the fair rows are in order, and all 12 whose positive is near 1.
  EXPECT_NEAR(ValueOf(totals, "window.auc"), 24.0 / 36, kTolerance);
  EXPECT_NEAR(ValueOf(totals, "lifetime.auc"), 24.0 / 36, kTolerance);
  EXPECT_NEAR(ValueOf(totals, "window.log_loss"), (8 * 0.5571803 - std::log(3e-9 * 4e-9)) / 12, kSevenPlaces);
}

TEST_P(DtypeTest, ARunThatRoundsScoresTiesThemEverywhere) {
  const Plan plan = PlanOf(4, {.rounds_scores = true});
  const auto window = Open(plan);
  const auto evaluation = Require(engine_->OpenEvaluation(plan));
  Require(window->Append(NearOne()));
  Require(evaluation->Append(NearOne()));
  for (const Totals& totals : {Require(window->Wait(Depth::kFull)), Require(evaluation->Wait())}) {
    EXPECT_EQ(ValueOf(totals, "window.auc"), 0.5);
    EXPECT_EQ(ValueOf(totals, "lifetime.auc_error_bound"), 0);
  }
}

TEST_P(DtypeTest, AnEvaluationRanksFloat64AmongFloat32WhileItGrows) {
  const auto evaluation =
      Require(engine_->OpenEvaluation(PlanOf(kMaxWindowRows, {.kind = TaskKind::kScore, .grouped_auc = true})));
  const Rows negatives = OneTask({{1, 1, kNan}, {0, 0, 0}}, {7, 7, 7});
  const std::vector<double> above = {1 + 1e-12, 1 + 2e-12, 1 - 1e-12};
  const Rows positives = OneTask({{0, 0, 0}, {1, 1, 1}}, {7, 7, 7});
  BatchView wide = positives.View();
  wide.tasks[0].predictions = ViewOf(Dtype::kFloat64, above);
  Require(evaluation->Append(negatives.View()));
  for (int round = 0; round < 2; ++round) {
    Require(evaluation->Append(wide));
    Require(evaluation->Reserve(round * 300'000));
    Require(evaluation->Append(negatives.View()));
    const Totals totals = Require(evaluation->Wait());
    EXPECT_NEAR(ValueOf(totals, "window.auc"), 2.0 / 3, kTolerance);
    EXPECT_NEAR(ValueOf(totals, "window.grouped_auc"), 2.0 / 3, kTolerance);
  }
}

RECMETER_ENGINE_SUITE(LifetimeAucTest);

Plan PlanOfEveryKind(int64_t window_rows) {
  return {{{TaskKind::kProbability}, {TaskKind::kLogit}, {TaskKind::kScore}}, window_rows};
}

TEST_P(LifetimeAucTest, IsExactForEveryFloat16AndBfloat16Score) {
  std::vector<uint16_t> patterns(1 << 16);
  std::iota(patterns.begin(), patterns.end(), 0);
  const Plan plan = PlanOfEveryKind(1000);
  const auto window = Open(plan);
  for (const Dtype dtype : {Dtype::kFloat16, Dtype::kBfloat16}) {
    TaskRows task;
    for (const uint16_t bits : patterns) {
      task.predictions.push_back(NarrowFloatValue(dtype, bits));
      // Neighbours differ in their labels, so that joining any two in one bucket would show.
      task.labels.push_back(bits % 2 == 0 ? 0.25F : 1.0F);
    }
    const Rows rows{{task, task, task}};
    BatchView batch = rows.View();
    for (TaskColumnsView& columns : batch.tasks) columns.predictions = ViewOf(dtype, patterns);
    Require(window->Reset());
    Require(window->Append(batch));
    const Totals totals = Require(window->Wait(Depth::kFull));
    EXPECT_AS_ORACLE(plan, rows, totals);
    for (size_t i = 0; i < plan.tasks.size(); ++i) EXPECT_EQ(ValueOf(totals, "lifetime.auc_error_bound", i), 0) << i;
  }
}

TEST_P(LifetimeAucTest, HasASmallBoundForOrdinaryScores) {
  const Plan plan = PlanOfEveryKind(1000);
  const Totals totals = TotalsOf(plan, RandomRows(plan, {.rows = 100'000, .weights = Weights::kModerate}));
  for (size_t i = 0; i < plan.tasks.size(); ++i) {
    EXPECT_GT(ValueOf(totals, "lifetime.auc_error_bound", i), 0) << i;
    // A bucket is at most 2^-11 of its scores wide, so few pairs share one.
    EXPECT_LT(ValueOf(totals, "lifetime.auc_error_bound", i), 1e-4) << i;
  }
}

TEST_P(LifetimeAucTest, ReachesItsBoundWhenOneBucketHidesTheOrder) {
  const auto window = Open(PlanOf(2));
  // The two scores meet in their bucket from different batches.
  for (const Rows& rows : {OneTask({{0.25F}, {0}}), OneTask({{std::nextafter(0.25F, 1.0F)}, {1}})}) {
    Require(window->Append(rows.View()));
    Require(window->Flush());
  }
  const Totals totals = Require(window->Wait(Depth::kFull));
  EXPECT_EQ(ValueOf(totals, "window.auc"), 1);
  EXPECT_EQ(ValueOf(totals, "lifetime.auc"), 0.5);
  EXPECT_EQ(ValueOf(totals, "lifetime.auc_error_bound"), 0.5);
}

TEST_P(LifetimeAucTest, AnIgnoredRowDoesNotWidenTheBound) {
  const float neighbour = std::nextafter(0.3F, 1.0F);
  const Totals totals = TotalsOf(OneTask({{0.3F, 0.3F, neighbour, neighbour}, {1, 0, 1, kNan}, {1, 1, 0, 1}}));
  EXPECT_EQ(ValueOf(totals, "lifetime.auc_error_bound"), 0);
}

}  // namespace
}  // namespace recmeter::test
