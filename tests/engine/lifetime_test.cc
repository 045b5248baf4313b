// Saving the lifetime state, and going on from it in another window.

#include "metrics/cpu/cpu_engine.h"
#include "tests/engine/engine_fixture.h"

namespace recmeter::test {
namespace {

RECMETER_ENGINE_SUITE(LifetimeTest);

TEST_P(LifetimeTest, GoesOnFromAStateThatEitherEngineSaved) {
  constexpr int64_t kWindowRows = 5000;
  const Plan plan = MixedPlan(kWindowRows);
  const Rows rows =
      RandomRows(plan, {.rows = 30'000, .weights = Weights::kModerate, .ignored_share = 0.05, .groups = 40});
  const auto cpu_engine = CreateCpuEngine();
  for (const auto& [saver, restorer] :
       {std::pair(engine_.get(), cpu_engine.get()), {cpu_engine.get(), engine_.get()}}) {
    for (const int64_t saved_rows : {0, 1, 3000, 20'001}) {
      SCOPED_TRACE(testing::Message() << saver->Backend() << " saved " << saved_rows << " rows");
      const auto first = Require(saver->OpenWindow(plan));
      Require(first->Append(rows.View(0, saved_rows)));
      const LifetimeState state = Require(first->SaveLifetime());
      const double bound = ValueOf(Require(first->Wait(Depth::kFull)), "lifetime.auc_error_bound");

      // More rows than the window holds, which must not count twice.
      const auto second = Require(restorer->OpenWindow(plan));
      Require(second->Append(rows.View(std::max<int64_t>(0, saved_rows - kWindowRows - 77), saved_rows)));
      Require(second->RestoreLifetime(state));
      const Totals restored = Require(second->Wait(Depth::kFull));
      EXPECT_EQ(restored.rows, saved_rows);
      EXPECT_AS_ORACLE(plan, rows, restored);
      if (saved_rows > 1) {
        EXPECT_NEAR(ValueOf(restored, "lifetime.auc_error_bound"), bound, kTolerance);
      }

      Require(second->Append(rows.View(saved_rows, saved_rows + 300)));
      EXPECT_AS_ORACLE(plan, rows, Require(second->Wait(Depth::kFull)));
      Require(second->Append(rows.View(saved_rows + 300, rows.Count())));
      EXPECT_EQ(Require(second->SaveLifetime()).rows, rows.Count());
      EXPECT_AS_ORACLE(plan, rows, Require(second->Wait(Depth::kFull)));
      Refill(*second, plan, rows);
    }
  }
}

TEST_P(LifetimeTest, AStateThatDoesNotFitChangesNothing) {
  const Plan plan = PlanOf(100);
  const auto window = Open(plan);
  Require(window->Append(FairRows().View()));
  const LifetimeState good = Require(window->SaveLifetime());
  ASSERT_EQ(good.tasks[0].buckets.size(), 4);
  std::vector<LifetimeState> bad(4, good);
  bad[0].rows = 3;
  bad[1].tasks.emplace_back();
  bad[2].tasks[0].buckets.back().bucket = kHistogramBuckets;
  bad[3].tasks[0].buckets[1] = good.tasks[0].buckets[0];
  for (const LifetimeState& state : bad) EXPECT_TRUE(absl::IsInvalidArgument(window->RestoreLifetime(state)));
  EXPECT_AS_ORACLE(plan, FairRows(), Require(window->Wait(Depth::kFull)));
}

TEST_P(LifetimeTest, GoesOnInAnEmptyWindow) {
  const Plan plan = MixedPlan(1000);
  const Rows rows = RandomRows(plan, {.rows = 7000, .weights = Weights::kModerate, .ignored_share = 0.05, .groups = 9});
  const auto first = Open(plan);
  Require(first->Append(rows.View(0, 5000)));
  const auto second = Open(plan);
  Require(second->RestoreLifetime(Require(first->SaveLifetime())));
  int64_t held = 0;
  for (const int64_t more : {0, 300, 1700}) {
    Require(second->Append(rows.View(5000 + held, 5000 + held + more)));
    held += more;
    const Totals totals = Require(second->Wait(Depth::kFull));
    EXPECT_EQ(totals.rows, 5000 + held);
    EXPECT_AS_ORACLE(MixedPlan(std::min<int64_t>(held, 1000)), rows, totals);
  }
}

TEST_P(LifetimeTest, AWindowOfOneRowKeepsTheWholeLifetime) {
  const Plan plan = MixedPlan(1);
  const Rows rows = RandomRows(plan, {.rows = 6000, .weights = Weights::kModerate, .ignored_share = 0.05, .groups = 9});
  const auto window = Open(plan);
  Require(window->Append(rows.View(0, 2500)));
  const LifetimeState state = Require(window->SaveLifetime());
  Require(window->Reset());
  Require(window->RestoreLifetime(state));
  Require(window->Append(rows.View(2500, 6000)));
  EXPECT_AS_ORACLE(plan, rows, Require(window->Wait(Depth::kFull)));
}

}  // namespace
}  // namespace recmeter::test
