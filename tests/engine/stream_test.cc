// Long seeded streams against the oracle. Their small batches are what an incremental AUC must get right.

#include <algorithm>
#include <array>
#include <cmath>
#include <random>
#include <utility>

#include "tests/engine/engine_fixture.h"

namespace recmeter::test {
namespace {

RECMETER_ENGINE_SUITE(StreamTest);
RECMETER_ENGINE_SUITE(LargeStreamTest);

struct Feeding {
  int64_t least_batch_rows = 1;
  int64_t most_batch_rows = 1;
  // The rest of the time it varies whether a batch is flushed, waited for or joined with the next.
  int batches_per_check = 1;
  // These come first, as one batch.
  int64_t opening_rows = 0;
};

void Feed(Window& window, const Plan& plan, const Rows& rows, const Feeding& feeding) {
  std::mt19937_64 random(rows.Count());
  const int64_t sizes = feeding.most_batch_rows - feeding.least_batch_rows + 1;
  int64_t end = feeding.opening_rows;
  int64_t rows_seen = 0;
  Require(window.Append(rows.View(0, end)));
  for (int batch = 1; end < rows.Count(); ++batch) {
    const int64_t begin = end;
    end = std::min(rows.Count(), begin + feeding.least_batch_rows + static_cast<int64_t>(random() % sizes));
    SCOPED_TRACE(testing::Message() << "window " << plan.window_rows << ", batch " << batch << " of rows " << begin
                                    << " to " << end);
    Require(window.Append(rows.View(begin, end)));
    const uint64_t choice = random() % 8;
    if (choice > 0) Require(window.Flush());
    if (batch % feeding.batches_per_check != 0) {
      if (choice >= 5) rows_seen = Require(window.Wait(Depth::kStreaming)).rows;
      continue;
    }
    if (const std::optional<Totals> polled = Require(window.Poll()); polled.has_value()) {
      ASSERT_GE(polled->rows, rows_seen) << "Poll went back in time";
      ASSERT_LE(polled->rows, end);
      if (choice < 2) {
        ASSERT_AS_ORACLE(plan, rows, *polled, Check::kWindowOnly) << "from Poll";
      }
    }
    const Totals totals = Require(window.Wait(choice % 2 == 0 ? Depth::kFull : Depth::kStreaming));
    rows_seen = totals.rows;
    ASSERT_EQ(totals.rows, end);
    ASSERT_AS_ORACLE(plan, rows, totals, Check::kWindowOnly);
  }
  const Totals totals = Require(window.Wait(Depth::kFull));
  ASSERT_EQ(totals.rows, rows.Count());
  ASSERT_AS_ORACLE(plan, rows, totals) << "at the end, with a window of " << plan.window_rows;
}

void Feed(Engine& engine, const Plan& plan, const StreamShape& shape, const Feeding& feeding) {
  SCOPED_TRACE(testing::Message() << "seed " << shape.seed);
  Feed(*Require(engine.OpenWindow(plan)), plan, RandomRows(plan, shape), feeding);
}

constexpr int64_t kWindowRows = 20'011;
constexpr int64_t kStreamRows = 90'000;
constexpr Feeding kSmallBatches{.most_batch_rows = 900, .batches_per_check = 3};

TEST_P(StreamTest, DistinctScores) { Feed(*engine_, PlanOf(kWindowRows), {.rows = kStreamRows}, kSmallBatches); }

TEST_P(StreamTest, HeavyTiesAndSoftLabels) {
  const StreamShape shape{.rows = kStreamRows,
                          .seed = 2,
                          .scores = Scores::kFewLevels,
                          .weights = Weights::kModerate,
                          .soft_label_share = 0.3};
  Feed(*engine_, PlanOf(kWindowRows, {TaskKind::kLogit}), shape, kSmallBatches);
}

TEST_P(StreamTest, DriftingScores) {
  Feed(*engine_, PlanOf(kWindowRows, {TaskKind::kScore}), {.rows = kStreamRows, .seed = 3, .scores = Scores::kDrifting},
       kSmallBatches);
}

TEST_P(StreamTest, AdjacentScoresAndMostlyIgnoredRows) {
  const StreamShape shape{
      .rows = kStreamRows, .seed = 4, .scores = Scores::kAdjacent, .ignored_share = 0.8, .groups = 3000};
  Feed(*engine_, PlanOf(kWindowRows, {.grouped_auc = true}), shape, kSmallBatches);
}

TEST_P(StreamTest, WeightsOfEveryMagnitudeEnterAndLeave) {
  const Plan plan{{{TaskKind::kProbability}, {TaskKind::kLogit, true, true}}, kWindowRows};
  const StreamShape shape{.rows = 160'000, .seed = 5, .weights = Weights::kWild, .phase_rows = 7001, .groups = 900};
  Feed(*engine_, plan, shape, {.most_batch_rows = 1500, .batches_per_check = 2});
}

TEST_P(StreamTest, HundredsOfTinyBatchesInARow) {
  const StreamShape shape{.rows = 32'000, .seed = 6, .scores = Scores::kBfloat16, .weights = Weights::kModerate};
  Feed(*engine_, PlanOf(kWindowRows), shape, {.most_batch_rows = 40, .batches_per_check = 11, .opening_rows = 18'000});
}

TEST_P(StreamTest, BatchesAroundAndAboveTheWindowsSize) {
  const StreamShape shape{.rows = 200'000, .seed = 7, .ignored_share = 0.05, .groups = 200};
  Feed(*engine_, MixedPlan(3001), shape, {.most_batch_rows = 10'000});
}

TEST_P(StreamTest, BatchesThatAlternateBetweenUpdatingAndSorting) {
  Feed(*engine_, PlanOf(kWindowRows), {.rows = 200'000, .seed = 8, .weights = Weights::kModerate},
       {.most_batch_rows = 7000});
}

TEST_P(StreamTest, BatchesThatEndOnBlockBorders) {
  Feed(*engine_, PlanOf(32'768), {.rows = 102'400, .seed = 9},
       {.least_batch_rows = 1024, .most_batch_rows = 1024, .batches_per_check = 4});
}

TEST_P(StreamTest, ASecondStreamAfterAReset) {
  const Plan plan = PlanOf(kWindowRows);
  const auto window = Open(plan);
  for (const Weights weights : {Weights::kWild, Weights::kNone}) {
    Feed(*window, plan, RandomRows(plan, {.rows = 30'000, .seed = 10, .weights = weights}), kSmallBatches);
    Require(window->Reset());
  }
}

TEST_P(StreamTest, OneHeavyRowOfEitherClassLeavesNoTrace) {
  const Plan plan = PlanOf(kWindowRows);
  const auto window = Open(plan);
  for (const float weight : {1e6F, 1e9F, 1e12F, 1e20F}) {
    for (const std::vector<float>& labels : {std::vector<float>{1}, {0}, {1, 0}}) {
      SCOPED_TRACE(testing::Message() << "weight " << weight << ", labels " << testing::PrintToString(labels));
      Rows rows = RandomRows(plan, {.rows = kWindowRows + 1500, .seed = 11, .weights = Weights::kModerate});
      for (size_t i = 0; i < labels.size(); ++i) {
        rows.tasks[0].weights[500 + 300 * i] = weight;
        rows.tasks[0].labels[500 + 300 * i] = labels[i];
      }
      Require(window->Reset());
      Feed(*window, plan, rows, {.least_batch_rows = 200, .most_batch_rows = 200, .opening_rows = kWindowRows});
    }
  }
}

TEST_P(StreamTest, WeightsThatFadeTooSlowlyForOneBatchToStandOut) {
  const Plan plan = PlanOf(kWindowRows);
  Rows rows = RandomRows(plan, {.rows = 40'000, .seed = 12, .weights = Weights::kModerate});
  for (int64_t row = 0; row < rows.Count(); ++row) {
    rows.tasks[0].weights[row] *= static_cast<float>(std::pow(10.0, 20 - static_cast<double>(row) / 1000));
  }
  Feed(*Open(plan), plan, rows, {.most_batch_rows = 200, .batches_per_check = 3, .opening_rows = kWindowRows});
}

TEST_P(StreamTest, AClassAndThenAllWeightLeaveAndReturn) {
  const Plan plan = PlanOf(kWindowRows);
  Rows rows = RandomRows(plan, {.rows = 110'000, .seed = 13, .weights = Weights::kModerate, .soft_label_share = 0.1});
  std::fill_n(rows.tasks[0].labels.begin() + 10'000, 24'000, 0.0F);
  std::fill_n(rows.tasks[0].labels.begin() + 40'000, 24'000, 1.0F);
  std::fill_n(rows.tasks[0].weights.begin() + 75'000, 24'000, 0.0F);
  Feed(*Open(plan), plan, rows, {.least_batch_rows = 300, .most_batch_rows = 1200});
}

// Phases of every shape, read after gaps of every length.
TEST_P(StreamTest, RandomPhasesAndGaps) {
  for (uint64_t seed = 100; seed < 106; ++seed) {
    SCOPED_TRACE(testing::Message() << "seed " << seed);
    std::mt19937_64 random(seed);
    const auto any_of = [&](auto... choices) { return std::array{choices...}[random() % sizeof...(choices)]; };
    const Plan plan{{{TaskKind::kScore, true, seed % 3 == 0}}, 17'000 + static_cast<int64_t>(random() % 9000)};
    Rows rows;
    for (int phase = 0; phase < 8; ++phase) {
      const Rows more =
          RandomRows(plan, {.rows = 1000 + static_cast<int64_t>(random() % 40'000),
                            .seed = random(),
                            .scores = any_of(Scores::kSmooth, Scores::kSmooth, Scores::kBfloat16, Scores::kFewLevels,
                                             Scores::kDrifting, Scores::kAdjacent),
                            .weights = any_of(Weights::kNone, Weights::kModerate, Weights::kModerate, Weights::kWild),
                            .soft_label_share = any_of(0.0, 0.0, 0.0, 0.1, 1.0),
                            .ignored_share = any_of(0.0, 0.0, 0.05, 0.99),
                            .groups = 50});
      rows = phase == 0 ? more : rows.Then(more);
    }
    const auto window = Open(plan);
    for (int64_t end = 0, reads = 0; end < rows.Count(); ++reads) {
      const int64_t gap = 1 + static_cast<int64_t>(random() % any_of(3, 100, 100, 100, 700, 700, 700, 3000, 5000));
      const int64_t begin = std::exchange(end, std::min(rows.Count(), end + (random() % 200 == 0 ? 30'000 : gap)));
      Require(window->Append(rows.View(begin, end)));
      if (random() % 4 == 0) continue;
      const Totals totals = Require(window->Wait(random() % 100 == 0 ? Depth::kFull : Depth::kStreaming));
      if (reads % 6 == 0) {
        ASSERT_AS_ORACLE(plan, rows, totals, Check::kWindowOnly);
      }
    }
    ASSERT_AS_ORACLE(plan, rows, Require(window->Wait(Depth::kFull)));
  }
}

TEST_P(LargeStreamTest, SeveralTasksWithDifferentPlans) {
  const StreamShape shape{.rows = 500'000,
                          .seed = 14,
                          .scores = Scores::kBfloat16,
                          .weights = Weights::kModerate,
                          .soft_label_share = 0.05,
                          .ignored_share = 0.05,
                          .groups = 40'000};
  Feed(*engine_, MixedPlan(150'001), shape, {.most_batch_rows = 4000, .batches_per_check = 23});
}

TEST_P(LargeStreamTest, AWindowOfManyBlocksWrapsSeveralTimes) {
  const StreamShape shape{.rows = 2'000'000, .seed = 15, .scores = Scores::kDrifting, .weights = Weights::kModerate};
  Feed(*engine_, PlanOf(600'011), shape, {.most_batch_rows = 12'000, .batches_per_check = 29});
}

TEST_P(LargeStreamTest, WildWeightsInBatchesOfEveryBucket) {
  const StreamShape shape{.rows = 1'500'000, .seed = 16, .weights = Weights::kWild, .phase_rows = 130'003};
  Feed(*engine_, PlanOf(300'007, {TaskKind::kLogit}), shape, {.most_batch_rows = 70'000, .batches_per_check = 3});
}

TEST_P(LargeStreamTest, BatchesLargerThanAReplay) {
  const StreamShape shape{.rows = 1'600'000, .seed = 17, .ignored_share = 0.02, .groups = 7};
  Feed(*engine_, PlanOf(270'001, {.grouped_auc = true}), shape,
       {.least_batch_rows = 200'000, .most_batch_rows = 600'000});
}

TEST_P(LargeStreamTest, TheLargestReplaysUpdateAWindowOfMillions) {
  Feed(*engine_, PlanOf(2'500'003), {.rows = 3'600'000, .seed = 18},
       {.least_batch_rows = 100'000, .most_batch_rows = 262'144, .batches_per_check = 4, .opening_rows = 2'300'000});
}

}  // namespace
}  // namespace recmeter::test
