// Which rows a window holds, and what its calls promise.

#include <algorithm>
#include <utility>

#include "tests/engine/engine_fixture.h"
#include "tests/engine/resident.h"

namespace recmeter::test {
namespace {

RECMETER_ENGINE_SUITE(WindowTest);
RECMETER_ENGINE_SUITE(LargeWindowTest);

TEST_P(WindowTest, NamesItsBackend) { EXPECT_EQ(engine_->Backend(), GetParam().substr(0, 3)); }

TEST_P(WindowTest, StartsEmptyAndAcceptsEmptyBatches) {
  const Plan plan = MixedPlan(100);
  const Rows none = RandomRows(plan, {.rows = 0});
  const auto window = Open(plan);
  EXPECT_AS_ORACLE(plan, none, Require(window->Wait(Depth::kFull)));
  Require(window->Append(BatchView{}));
  Require(window->Append(none.View()));
  Require(window->Flush());
  const Totals totals = Require(window->Wait(Depth::kFull));
  EXPECT_AS_ORACLE(plan, none, totals);
  EXPECT_EQ(ReasonOf(totals, "window.auc"), "no weight");
  EXPECT_EQ(ReasonOf(totals, "window.grouped_auc"), "no weight");
}

TEST_P(WindowTest, HoldsTheLastRowsUnderEverySplitIntoBatches) {
  struct Case {
    int64_t window_rows;
    double auc;
    double ne;
  };
  const Rows rows = WrongRows().Then(FairRows());
  for (const Case& want :
       {Case{3, 0.5, 1.0972209}, Case{4, 0.75, 0.8038413}, Case{5, 0.5, 1.4862476}, Case{6, 1.0 / 3, 1.8692275}}) {
    const auto window = Open(PlanOf(want.window_rows));
    // Bit i ends a batch after row i.
    for (int cuts = 0b100000; cuts <= 0b111111 && !HasFailure(); ++cuts) {
      SCOPED_TRACE(testing::Message() << "window " << want.window_rows << ", cuts " << cuts);
      Require(window->Reset());
      for (int64_t begin = 0, end = 1; end <= rows.Count(); ++end) {
        if ((cuts >> (end - 1) & 1) == 0) continue;
        Require(window->Append(rows.View(std::exchange(begin, end), end)));
        Require(window->Flush());
      }
      const Totals totals = Require(window->Wait(Depth::kFull));
      EXPECT_NEAR(ValueOf(totals, "window.auc"), want.auc, kTolerance);
      EXPECT_NEAR(ValueOf(totals, "window.ne"), want.ne, kSevenPlaces);
      EXPECT_NEAR(ValueOf(totals, "lifetime.ne"), 1.8692275, kSevenPlaces);
    }
  }
}

TEST_P(WindowTest, TheLastRowCountsAtEverySize) {
  constexpr int64_t kMostRows = (1 << 19) + 1;
  const Rows rows = OneTask({{0.25F}, {0}}).Repeated(kMostRows - 1).Then(OneTask({{0.75F}, {1}}));
  const auto window = Open(PlanOf(kMostRows + 100));
  for (int64_t power = 4; power < kMostRows; power *= 2) {
    for (const int64_t count : {power - 1, power, power + 1}) {
      SCOPED_TRACE(testing::Message() << count << " rows");
      Require(window->Reset());
      Require(window->Append(rows.View(kMostRows - count, kMostRows)));
      const Totals totals = Require(window->Wait(Depth::kFull));
      ASSERT_EQ(ValueOf(totals, "window.auc"), 1);
      ASSERT_EQ(ValueOf(totals, "lifetime.auc"), 1);
      ASSERT_DOUBLE_EQ(ValueOf(totals, "window.ctr"), 1.0 / static_cast<double>(count));
    }
  }
}

TEST_P(WindowTest, FillsAndWrapsAtSizesAroundAWarpAndABlock) {
  for (const int64_t size : {1, 2, 31, 32, 33, 1023, 1024, 1025, 2048, 4097}) {
    const Plan plan = PlanOf(size, {.grouped_auc = true});
    const Rows rows = RandomRows(plan, {.rows = 4 * size + 1, .weights = Weights::kModerate, .groups = 5});
    const auto window = Open(plan);
    int64_t begin = 0;
    for (const int64_t end : {size - 1, size, size + 1, 2 * size, 2 * size + 1, 4 * size + 1}) {
      Require(window->Append(rows.View(std::exchange(begin, end), end)));
      const Totals totals = Require(window->Wait(Depth::kFull));
      ASSERT_EQ(totals.rows, end) << "window " << size;
      ASSERT_AS_ORACLE(plan, rows, totals) << "window " << size;
    }
  }
}

TEST_P(WindowTest, IgnoredRowsTakeAPlace) {
  const Rows rows = WrongRows().Then(FairRows()).Then(OneTask({{0.5F, kNan}, {1, 1}, {0, 1}}));
  ExpectFairWindow(TotalsOf(PlanOf(6), rows));
}

TEST_P(WindowTest, HugeRowsLeaveNoResidue) {
  Rows heavy = WrongRows();
  heavy.tasks[0].weights = {1e20F, 1e20F};
  const auto window = Open(PlanOf(4));
  Require(window->Append(heavy.View()));
  EXPECT_EQ(ValueOf(Require(window->Wait(Depth::kFull)), "window.auc"), 0);
  Require(window->Append(FairRows().View()));
  ExpectFairWindow(Require(window->Wait(Depth::kFull)));
}

TEST_P(WindowTest, BatchesMayDifferInHavingWeights) {
  Rows weighted = FairRows();
  weighted.tasks[0].weights = {5, 6, 7, 8};
  const auto window = Open(PlanOf(10));
  for (const Rows& batch : {weighted, FairRows(), weighted}) Require(window->Append(batch.View()));
  EXPECT_AS_ORACLE(PlanOf(10), weighted.Then(FairRows()).Then(weighted), Require(window->Wait(Depth::kFull)));
}

TEST_P(WindowTest, ResetForgetsEverything) {
  const Plan plan = MixedPlan(3000);
  const Rows before = RandomRows(plan, {.rows = 7000, .weights = Weights::kWild, .ignored_share = 0.1, .groups = 50});
  const auto window = Open(plan);
  // The reset meets rows that have been read, rows at work and rows that have only been gathered.
  Require(window->Append(before.View(0, 5000)));
  Require(window->Wait(Depth::kFull));
  Require(window->Append(before.View(5000, 5100)));
  Require(window->Flush());
  Require(window->Append(before.View(5100, 7000)));
  Require(window->Reset());
  const std::optional<Totals> polled = Require(window->Poll());
  EXPECT_EQ(polled.value_or(Totals{}).rows, 0);
  EXPECT_AS_ORACLE(plan, RandomRows(plan, {.rows = 0}), Require(window->Wait(Depth::kFull)));

  const Rows after = RandomRows(plan, {.rows = 400, .seed = 2, .scores = Scores::kBfloat16, .groups = 9});
  for (int64_t end = 100; end <= after.Count(); end += 100) {
    Require(window->Append(after.View(end - 100, end)));
    const Totals totals = Require(window->Wait(Depth::kFull));
    ASSERT_AS_ORACLE(plan, after, totals);
    EXPECT_EQ(ValueOf(totals, "lifetime.auc_error_bound"), 0);
  }
}

TEST_P(WindowTest, AShortStreamAfterALongOneSeesNoStaleRows) {
  const Plan plan = PlanOf(2000);
  const auto window = Open(plan);
  Refill(*window, plan, WrongRows().Repeated(500));
  ExpectFairWindow(Refill(*window, plan, FairRows()));
  // As many rows as before the reset, so that a result cached by its row count would be caught.
  EXPECT_EQ(ValueOf(Refill(*window, plan, WrongRows().Repeated(2)), "window.auc"), 0);
}

TEST_P(WindowTest, ReadingChangesNothing) {
  const Plan plan = MixedPlan(500);
  const Rows rows = RandomRows(plan, {.rows = 700, .ignored_share = 0.1, .groups = 20});
  const auto window = Open(plan);
  Require(window->Append(rows.View()));
  for (const Depth depth : {Depth::kStreaming, Depth::kFull, Depth::kFull, Depth::kStreaming}) {
    const Totals totals = Require(window->Wait(depth));
    EXPECT_EQ(totals.rows, 700);
    EXPECT_GE(totals.depth, depth);
    EXPECT_AS_ORACLE(plan, rows, totals);
    EXPECT_FALSE(Require(window->Poll()).has_value());
  }
}

TEST_P(WindowTest, CopiesABatchAndLeavesItAsItWas) {
  Rows rows = FairRows().Then(OneTask({{-0.0F}, {7}, {-1}}));
  const TaskRows sent = rows.tasks[0];
  const auto window = Open(PlanOf(5));
  Require(window->Append(rows.View()));
  for (const auto column : {&TaskRows::predictions, &TaskRows::labels, &TaskRows::weights}) {
    EXPECT_EQ(rows.tasks[0].*column, sent.*column);
    std::fill_n((rows.tasks[0].*column).begin(), 5, 0.5F);
  }
  ExpectFairWindow(Require(window->Wait(Depth::kFull)));
}

TEST_P(WindowTest, AMalformedBatchChangesNothing) {
  const Plan plan = MixedPlan(100);
  const Rows rows = RandomRows(plan, {.rows = 60, .weights = Weights::kModerate, .groups = 4});
  const auto window = Open(plan);
  Require(window->Append(rows.View(0, 30)));

  std::vector<BatchView> malformed(8, rows.View(0, 10));
  malformed[0].tasks.pop_back();
  malformed[1].tasks.back().labels = rows.View(0, 9).tasks.back().labels;
  malformed[2].tasks.back().weights = rows.View(0, 11).tasks.back().weights;
  malformed[3].tasks.back().predictions.dtype = Dtype::kFloat64;
  malformed[4].grouping_keys.reset();
  malformed[5].grouping_keys = rows.View(0, 10).tasks[0].labels;
  malformed[6].rows = -10;
  malformed[7].rows += int64_t{1} << 62;
  for (size_t i = 0; i < malformed.size(); ++i) {
    EXPECT_EQ(window->Append(malformed[i]).code(), absl::StatusCode::kInvalidArgument) << "batch " << i;
  }

  Require(window->Append(rows.View(30, 60)));
  const Totals totals = Require(window->Wait(Depth::kFull));
  EXPECT_EQ(totals.rows, 60);
  EXPECT_AS_ORACLE(plan, rows, totals);
}

TEST_P(WindowTest, DisregardsKeysThatItDoesNotNeed) {
  Rows rows = FairRows();
  rows.keys = {1, 2, 3, 4};
  ExpectFairWindow(TotalsOf(rows));
}

TEST_P(WindowTest, RefusesAPlanOutsideTheLimits) {
  for (const Plan& plan :
       {PlanOf(0), PlanOf(kMaxWindowRows + 1), Plan{{}, 10}, Plan{std::vector<TaskPlan>(kMaxTasks + 1), 10}}) {
    EXPECT_EQ(engine_->OpenWindow(plan).status().code(), absl::StatusCode::kInvalidArgument);
    EXPECT_EQ(engine_->OpenEvaluation(plan).status().code(), absl::StatusCode::kInvalidArgument);
  }
}

TEST_P(WindowTest, OneThatCannotFitIsRefusedAndHarmsNoOther) {
  const auto window = Open(PlanOf(4));
  Require(window->Append(FairRows().View()));
  Require(window->Flush());
  const absl::Status refusal = engine_->OpenWindow({std::vector<TaskPlan>(kMaxTasks), kMaxWindowRows}).status();
  EXPECT_EQ(refusal.code(), absl::StatusCode::kResourceExhausted) << refusal;
  EXPECT_NE(refusal.message().find("bytes"), std::string::npos) << refusal;
  EXPECT_GT(Require(engine_->FreeBytes()), 0);
  ExpectFairWindow(Require(window->Wait(Depth::kFull)));
  ExpectFairWindow(TotalsOf(FairRows()));
}

TEST_P(WindowTest, WindowsOfOneEngineComeAndGoIndependently) {
  const Plan plan = MixedPlan(9001);
  const Rows rows = RandomRows(plan, {.rows = 16'000, .groups = 100});
  const auto window = Open(plan);
  Require(window->Append(rows.View(0, 10'000)));
  Require(window->Flush());
  std::unique_ptr<Window> other;
  int64_t end = 10'000;
  // A larger neighbour makes the shared scratch memory grow between the first window's batches.
  for (const int64_t size : {100, 70'000, 5000}) {
    const Plan other_plan = PlanOf(size, {TaskKind::kLogit, true, true});
    other = Open(other_plan);
    Require(window->Append(rows.View(end, end + 500)));
    Require(window->Flush());
    Refill(*other, other_plan, RandomRows(other_plan, {.rows = size + 7, .seed = 2, .groups = 10}));
    Require(window->Append(rows.View(end + 500, end + 1000)));
    end += 1000;
    ASSERT_AS_ORACLE(plan, rows, Require(window->Wait(Depth::kFull))) << "beside a window of " << size;
  }
  // It goes with work still under way.
  Require(other->Append(OneTask({{0.5F}, {1}}, {1}).View()));
  Require(other->Flush());
  other.reset();
  Require(window->Append(rows.View(end, rows.Count())));
  EXPECT_AS_ORACLE(plan, rows, Require(window->Wait(Depth::kFull)));
}

TEST_P(LargeWindowTest, MemoryStaysFlatIfItIsNeverRead) {
  const Rows rows = FairRows();
  const BatchView batch = rows.View();
  const auto window = Open(PlanOf(4));
  const auto resident_bytes_after = [&](int batches) {
    for (int i = 0; i < batches; ++i) Require(window->Append(batch));
    return ResidentBytes();
  };
  const int64_t warm_bytes = resident_bytes_after(500'000);
  ASSERT_GT(warm_bytes, 0);
  // Keeping even the predictions of these batches would take 8 MB.
  EXPECT_LT(resident_bytes_after(500'000) - warm_bytes, 4 << 20);
  const Totals totals = Require(window->Wait(Depth::kFull));
  EXPECT_EQ(totals.rows, 4'000'000);
  ExpectFairWindow(totals);
}

TEST_P(LargeWindowTest, ManySmallBatchesAllStayInALargeWindow) {
  const auto window = Open(PlanOf(10'000'000));
  for (const Rows& rows : {WrongRows(), FairRows()}) {
    for (int i = 0; i < 1000; ++i) {
      Require(window->Append(rows.View()));
      if (i % 10 == 0) Require(window->Flush());
    }
  }
  const Totals totals = Require(window->Wait(Depth::kStreaming));
  EXPECT_EQ(totals.window_rows, 6000);
  EXPECT_NEAR(ValueOf(totals, "window.ne"), 1.8692275, kSevenPlaces);
  EXPECT_NEAR(ValueOf(totals, "window.auc"), 1.0 / 3, kTolerance);
}

TEST_P(LargeWindowTest, OneBatchMayHaveMillionsOfRows) {
  const auto window = Open(PlanOf(10'000'000));
  Require(window->Append(FairRows().Repeated(2'000'000).View()));
  const Totals totals = Require(window->Wait(Depth::kFull));
  EXPECT_EQ(totals.window_rows, 8'000'000);
  ExpectFairWindow(totals);
  EXPECT_NEAR(ValueOf(totals, "lifetime.auc"), 0.75, kTolerance);
}

TEST_P(LargeWindowTest, RoundingNeverTakesAucAboveOne) {
  constexpr int64_t kRows = 1'000'000;
  constexpr float kWeights[] = {0.1F, 0.3F, 0.7F};
  TaskRows task;
  for (int64_t row = 0; row < kRows; ++row) {
    const int64_t rank = row * 7919 % kRows;
    task.predictions.push_back(static_cast<float>(rank) / kRows);
    task.labels.push_back(rank >= kRows / 2 ? 1 : 0);
    task.weights.push_back(kWeights[row % 3]);
  }
  const Rows rows = OneTask(task);
  const auto window = Open(PlanOf(kRows));
  for (const int64_t batch_rows : {kRows, kRows / 50}) {
    Require(window->Reset());
    for (int64_t begin = 0; begin < kRows; begin += batch_rows) {
      Require(window->Append(rows.View(begin, begin + batch_rows)));
      const double auc = ValueOf(Require(window->Wait(Depth::kStreaming)), "window.auc");
      ASSERT_LE(auc, 1) << "after " << begin + batch_rows << " rows";
      ASSERT_NEAR(auc, 1, 1e-12) << "after " << begin + batch_rows << " rows";
    }
  }
}

TEST_P(LargeWindowTest, TakesTheMostTasks) {
  Plan plan{.window_rows = 601};
  for (int task = 0; task < kMaxTasks; ++task)
    plan.tasks.push_back({.auc = task % 7 == 0, .grouped_auc = task == 4000});
  TotalsOf(plan, RandomRows(plan, {.rows = 1100, .ignored_share = 0.01, .groups = 30}));
}

}  // namespace
}  // namespace recmeter::test
