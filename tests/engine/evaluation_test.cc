#include <limits>

#include "tests/engine/engine_fixture.h"

namespace recmeter::test {
namespace {

RECMETER_ENGINE_SUITE(EvaluationTest);
RECMETER_ENGINE_SUITE(LargeEvaluationTest);

// The evaluation holds the first `count` of `rows`, and both scopes are exact.
void ExpectExact(Evaluation& evaluation, const Plan& plan, const Rows& rows, int64_t count) {
  const Totals totals = Require(evaluation.Wait());
  ASSERT_EQ(totals.rows, count);
  ASSERT_EQ(totals.depth, Depth::kFull);
  ASSERT_AS_ORACLE(plan, rows, totals);
  for (const TaskTotals& task : totals.tasks) {
    EXPECT_EQ(task.lifetime_pairs.pairs.ordered, task.window_pairs.ordered);
    EXPECT_EQ(task.lifetime_pairs.uncertain, 0);
  }
}

TEST_P(EvaluationTest, OfNoRowsIsUndefined) {
  const Plan plan = MixedPlan(kMaxWindowRows);
  const auto evaluation = Require(engine_->OpenEvaluation(plan));
  Require(evaluation->Append(BatchView{}));
  ExpectExact(*evaluation, plan, RandomRows(plan, {.rows = 0}), 0);
  EXPECT_EQ(ReasonOf(Require(evaluation->Wait()), "lifetime.auc"), "no weight");
}

TEST_P(EvaluationTest, PoolsUnevenAndEmptyParts) {
  const Rows rows = FairRows();
  const auto evaluation = Require(engine_->OpenEvaluation(PlanOf(kMaxWindowRows)));
  for (const BatchView& part : {rows.View(0, 3), rows.View(3, 4), rows.View(4, 4)}) Require(evaluation->Append(part));
  ExpectFairWindow(Require(evaluation->Wait()));
}

TEST_P(EvaluationTest, RanksAcrossPartsRatherThanAveragingThem) {
  const auto evaluation = Require(engine_->OpenEvaluation(PlanOf(4)));
  Require(evaluation->Append(OneTask({{0.875F, 0.75F}, {1, 0}}).View()));
  Require(evaluation->Append(OneTask({{0.25F, 0.125F}, {1, 0}}).View()));
  EXPECT_EQ(ValueOf(Require(evaluation->Wait()), "window.auc"), 0.75);
}

TEST_P(EvaluationTest, IsApartFromTrainingAndFromOtherEvaluations) {
  const auto training = Open(PlanOf(100));
  Require(training->Append(WrongRows().View()));
  Require(training->Flush());
  const auto fair = Require(engine_->OpenEvaluation(PlanOf(100)));
  const auto wrong = Require(engine_->OpenEvaluation(PlanOf(100)));
  for (int i = 0; i < 2; ++i) {
    Require(fair->Append(FairRows().View()));
    Require(wrong->Append(WrongRows().View()));
  }
  ExpectFairWindow(Require(fair->Wait()));
  EXPECT_EQ(ValueOf(Require(wrong->Wait()), "window.auc"), 0);
  const Totals totals = Require(training->Wait(Depth::kFull));
  EXPECT_EQ(totals.rows, 2);
  EXPECT_EQ(ValueOf(totals, "window.auc"), 0);
}

TEST_P(EvaluationTest, GrowsBetweenReadsAndIsExactWhereAHistogramIsNot) {
  const Plan plan = MixedPlan(kMaxWindowRows);
  const Rows rows = RandomRows(plan, {.rows = 70'001,
                                      .scores = Scores::kAdjacent,
                                      .weights = Weights::kModerate,
                                      .soft_label_share = 0.1,
                                      .ignored_share = 0.1,
                                      .groups = 2000});
  const auto evaluation = Require(engine_->OpenEvaluation(plan));
  int64_t begin = 0;
  for (const int64_t end : {1, 1023, 1025, 1025, 30'000, 33'000, 70'001}) {
    Require(evaluation->Append(rows.View(begin, end)));
    ExpectExact(*evaluation, plan, rows, end);
    begin = end;
  }
}

TEST_P(EvaluationTest, RefusesWholeABatchThatWouldPassItsLimit) {
  const Plan plan = PlanOf(10);
  const Rows rows = RandomRows(plan, {.rows = 11});
  const auto evaluation = Require(engine_->OpenEvaluation(plan));
  Require(evaluation->Append(rows.View(0, 6)));
  EXPECT_EQ(evaluation->Append(rows.View(6, 11)).code(), absl::StatusCode::kResourceExhausted);
  ExpectExact(*evaluation, plan, rows, 6);
  Require(evaluation->Append(rows.View(6, 10)));
  EXPECT_EQ(evaluation->Append(rows.View(10, 11)).code(), absl::StatusCode::kResourceExhausted);
  ExpectExact(*evaluation, plan, rows, 10);
}

TEST_P(EvaluationTest, SaysWhyItCannotReserve) {
  const auto evaluation = Require(engine_->OpenEvaluation(PlanOf(10)));
  Require(evaluation->Append(FairRows().View()));
  EXPECT_EQ(evaluation->Reserve(-1), absl::InvalidArgumentError("room for -1 rows; the count cannot be negative"));
  EXPECT_EQ(evaluation->Reserve(7),
            absl::ResourceExhaustedError("the evaluation has 4 rows, and 7 more would pass its limit of 10"));
}

TEST_P(EvaluationTest, ReserveAddsNoRowsAndCountsFromThoseAppended) {
  const Plan plan = PlanOf(5000);
  const auto evaluation = Require(engine_->OpenEvaluation(plan));
  Require(evaluation->Reserve(5000));
  Require(evaluation->Reserve(5000));
  Require(evaluation->Append(FairRows().View()));
  Require(evaluation->Reserve(4996));
  EXPECT_EQ(evaluation->Reserve(4997).code(), absl::StatusCode::kResourceExhausted);
  EXPECT_EQ(evaluation->Reserve(std::numeric_limits<int64_t>::max()).code(), absl::StatusCode::kResourceExhausted);
  ExpectExact(*evaluation, plan, FairRows(), 4);
}

TEST_P(EvaluationTest, AMalformedBatchChangesNothing) {
  const Plan plan = MixedPlan(100);
  const Rows rows = RandomRows(plan, {.rows = 40, .groups = 3});
  const auto evaluation = Require(engine_->OpenEvaluation(plan));
  BatchView without_keys = rows.View();
  without_keys.grouping_keys.reset();
  BatchView short_labels = rows.View();
  short_labels.tasks.back().labels = rows.View(0, 39).tasks.back().labels;
  EXPECT_EQ(evaluation->Append(without_keys).code(), absl::StatusCode::kInvalidArgument);
  EXPECT_EQ(evaluation->Append(short_labels).code(), absl::StatusCode::kInvalidArgument);
  Require(evaluation->Append(rows.View()));
  ExpectExact(*evaluation, plan, rows, 40);
}

TEST_P(EvaluationTest, CopiesABatch) {
  Rows rows = FairRows();
  const auto evaluation = Require(engine_->OpenEvaluation(PlanOf(4)));
  Require(evaluation->Append(rows.View()));
  for (float& prediction : rows.tasks[0].predictions) prediction = kNan;
  ExpectFairWindow(Require(evaluation->Wait()));
}

TEST_P(LargeEvaluationTest, GrowsToMillionsOfRows) {
  const Plan plan = PlanOf(kMaxWindowRows, {.grouped_auc = true});
  const Rows rows = RandomRows(plan, {.rows = 2'200'022, .weights = Weights::kModerate, .groups = 300'000});
  const auto evaluation = Require(engine_->OpenEvaluation(plan));
  for (int64_t begin = 0; begin < rows.Count(); begin += 100'001) {
    Require(evaluation->Append(rows.View(begin, begin + 100'001)));
  }
  ExpectExact(*evaluation, plan, rows, rows.Count());
}

TEST_P(LargeEvaluationTest, KeepsItsRowsWhenMemoryRunsOut) {
  const Plan plan{std::vector<TaskPlan>(kMaxTasks), kMaxWindowRows};
  const Rows rows = RandomRows(plan, {.rows = 20});
  const auto evaluation = Require(engine_->OpenEvaluation(plan));
  Require(evaluation->Append(rows.View(0, 10)));
  const absl::Status refusal = evaluation->Reserve(kMaxWindowRows - 10);
  EXPECT_EQ(refusal.code(), absl::StatusCode::kResourceExhausted) << refusal;
  Require(evaluation->Append(rows.View(10, 20)));
  ExpectExact(*evaluation, plan, rows, 20);
}

}  // namespace
}  // namespace recmeter::test
