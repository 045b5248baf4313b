// Warm-up and capture change how the work is launched, and nothing else.

#include <cstring>
#include <utility>

#include "tests/gpu/gpu_fixture.h"

namespace recmeter::test {
namespace {

class GpuGraphTest : public GpuTest {
 protected:
  Totals Run(const gpu::GpuOptions& options) {
    counters_ = {};
    const auto engine = CreateEngine(options);
    const auto window = Require(engine->OpenWindow(plan_));
    // Too few rows to fill the window, so that anything the warm-up left in the ring would show.
    Stream(*window, rows_, 0, 10, 10);
    const Totals first = Require(window->Wait(Depth::kFull));
    EXPECT_EQ(first.rows, 10);
    EXPECT_AS_ORACLE(plan_, rows_, first);
    Stream(*window, rows_, 10, rows_.Count(), 1500);
    Totals last = Require(window->Wait(Depth::kFull));
    EXPECT_AS_ORACLE(plan_, rows_, last);
    return last;
  }

  // The histogram's atomic additions and CUB's scans of the groups have no fixed order. Run holds those to the oracle.
  static void ExpectSameBits(Totals a, Totals b) {
    for (size_t i = 0; i < a.tasks.size(); ++i) {
      a.tasks[i].lifetime_pairs = b.tasks[i].lifetime_pairs;
      a.tasks[i].groups = b.tasks[i].groups;
      EXPECT_EQ(std::memcmp(&a.tasks[i], &b.tasks[i], sizeof(TaskTotals)), 0) << "task " << i;
    }
  }

  const Plan plan_ = MixedPlan(20'000);
  const Rows rows_ = RandomRows(plan_, {.rows = 50'000, .weights = Weights::kModerate, .groups = 100});
};

TEST_F(GpuGraphTest, WarmUpChangesNoResultAndLeavesNothing) {
  const Totals cold = Run({.warmup_iterations = 0});
  EXPECT_EQ(counters_.warmup_runs, 0);
  const int64_t cold_replays = counters_.replays;
  for (const int iterations : {3, 11}) {
    ExpectSameBits(Run({.warmup_iterations = iterations}), cold);
    EXPECT_EQ(counters_.warmup_runs, iterations);
    EXPECT_GE(counters_.replays, cold_replays + 2 * iterations);
  }
}

TEST_F(GpuGraphTest, GraphsOnAndOffGiveTheSameBits) {
  const Totals eager = Run({.cuda_graph = false, .warmup_iterations = 0});
  EXPECT_EQ(counters_.captures, 0);
  EXPECT_EQ(counters_.graph_launches, 0);
  ExpectSameBits(Run({.cuda_graph = true, .warmup_iterations = 0}), eager);
  EXPECT_EQ(counters_.graph_launches, counters_.replays + 2);  // And the two full passes.
}

TEST_F(GpuGraphTest, MostReplaysUpdateAucWithoutSortingTheWindow) {
  Run({.warmup_iterations = 0});
  EXPECT_GT(counters_.rebuilds, 1);
  EXPECT_LT(counters_.rebuilds, counters_.replays / 4);
}

TEST_F(GpuGraphTest, MergedLevelsGiveExactValues) {
  const Plan plan = MixedPlan(20'000);
  const Rows rows = RandomRows(plan, {.rows = 24'000,
                                      .scores = Scores::kBfloat16,
                                      .weights = Weights::kModerate,
                                      .soft_label_share = 0.1,
                                      .ignored_share = 0.1,
                                      .groups = 100});
  const auto engine = CreateEngine({.warmup_iterations = 0});
  const auto window = Require(engine->OpenWindow(plan));
  Stream(*window, rows, 0, 20'000, 20'000);
  // Batches of unequal size, enough of them to merge merged levels.
  for (int64_t first = 20'000, batch = 0; batch < 24; ++batch) {
    const int64_t end = first + 65 + batch * 37 % 60;
    Stream(*window, rows, std::exchange(first, end), end, 1000);
    ASSERT_AS_ORACLE(plan, rows, Require(window->Wait(Depth::kStreaming)), Check::kWindowOnly) << "batch " << batch;
  }
  EXPECT_EQ(counters_.rebuilds, 1);
  EXPECT_EQ(counters_.merges, 6);
}

TEST_F(GpuGraphTest, TheTasksOfALargeReplayKeepTheirRowsWhenTheyRunApart) {
  constexpr int64_t kBatchRows = 33'000;
  Plan plan = {std::vector<TaskPlan>(9), 200'000};
  plan.tasks[3].auc = false;
  plan.tasks[7].kind = TaskKind::kLogit;
  const Rows rows = RandomRows(plan, {.rows = 7 * kBatchRows, .weights = Weights::kModerate, .ignored_share = 0.01});
  for (const bool cuda_graph : {true, false}) {
    counters_ = {};
    const auto engine = CreateEngine({.cuda_graph = cuda_graph, .warmup_iterations = 0});
    const auto window = Require(engine->OpenWindow(plan));
    Stream(*window, rows, 0, rows.Count(), kBatchRows);
    EXPECT_AS_ORACLE(plan, rows, Require(window->Wait(Depth::kFull)));
    EXPECT_EQ(counters_.graph_launches > 2 * counters_.replays, cuda_graph);
  }
}

TEST_F(GpuGraphTest, MergesThatManyBlocksShareGiveExactValues) {
  const Plan plan = PlanOf(200'000);
  const auto engine = CreateEngine({.warmup_iterations = 0});
  const auto window = Require(engine->OpenWindow(plan));
  // With 832 rows a cut falls on the very end of each merge.
  for (const auto& [scores, batch_rows] :
       {std::pair(Scores::kSmooth, 832), std::pair(Scores::kFewLevels, 1001), std::pair(Scores::kDrifting, 936)}) {
    const Rows rows = RandomRows(plan, {.rows = 200'000 + 19 * batch_rows,
                                        .scores = scores,
                                        .weights = Weights::kModerate,
                                        .soft_label_share = 0.1,
                                        .ignored_share = 0.2});
    const int64_t merges = counters_.merges;
    Require(window->Reset());
    Stream(*window, rows, 0, 200'000, 200'000);
    Stream(*window, rows, 200'000, rows.Count(), batch_rows);
    EXPECT_AS_ORACLE(plan, rows, Require(window->Wait(Depth::kStreaming)), Check::kWindowOnly) << batch_rows;
    EXPECT_EQ(counters_.merges, merges + 5);
  }
}

}  // namespace
}  // namespace recmeter::test
