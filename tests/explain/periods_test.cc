#include "server/explain/periods.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "absl/strings/str_format.h"

namespace recmeter::server {
namespace {

using testing::HasSubstr;

// One row for each step, at the given loss.
Breakdown RowPerStep(Steps steps, double loss = 1) {
  const auto rows = static_cast<double>(steps.last - steps.first + 1);
  return {.all = {{.sums = {{rows / 2, rows / 2, rows / 2, rows * loss}}, .rows = rows}}};
}

Spike SpikeAt(uint32_t task, Steps steps, double loss) {
  const Steps before{steps.first - 50, steps.first - 1};
  return {.task = task,
          .steps = steps,
          .during = RowPerStep(steps, loss),
          .steps_before = before,
          .before = RowPerStep(before)};
}

// What is compared in a history of the steps 1 to 1,000, in intervals of `width`.
std::string Compared(int64_t width, const StepsToExplain& asked, const std::vector<Spike>& spikes = {}) {
  std::vector<Interval> intervals;
  for (Steps steps{1, width}; steps.last <= 1000; steps = {steps.last + 1, steps.last + width}) {
    intervals.push_back({.steps = steps, .tasks = {{.sums = RowPerStep(steps)}}});
  }
  const auto periods = ChoosePeriods(asked, 0, intervals, spikes);
  if (!periods.ok()) return periods.status().ToString();
  if (!*periods) return "nothing";
  const auto spell = [](const Period& period) {
    EXPECT_EQ(period.sums.all.cell.rows, period.steps.last - period.steps.first + 1);
    return absl::StrFormat("%d:%d", period.steps.first, period.steps.last);
  };
  return spell((*periods)->after) + " against " + spell((*periods)->before);
}

TEST(PeriodsTest, BaselineIsAsManyStepsBefore) {
  EXPECT_EQ(Compared(1, {Steps{500, 519}}), "500:519 against 480:499");
  EXPECT_EQ(Compared(1, {Steps{11, INT64_MAX}}), "11:1000 against 1:10");
}

TEST(PeriodsTest, RangesMoveToTheEndsOfIntervals) {
  EXPECT_EQ(Compared(10, {Steps{503, 504}}), "501:510 against 491:500");
  // Step 500 may be at fault, so its interval is on neither side.
  EXPECT_EQ(Compared(10, {Steps{500, 520}}), "501:520 against 471:490");
}

TEST(PeriodsTest, BaselineLeavesOutTheStepsThemselves) {
  EXPECT_EQ(Compared(1, {Steps{500, 520}, Steps{400, 500}}), "500:520 against 400:499");
  EXPECT_EQ(Compared(1, {Steps{1, 20}, Steps{900, 1000}}), "1:20 against 900:1000");
}

TEST(PeriodsTest, WithoutStepsItTakesTheTasksWorstSpike) {
  const std::vector spikes = {SpikeAt(0, {201, 220}, 1.1), SpikeAt(0, {401, 420}, 1.5), SpikeAt(1, {601, 620}, 9)};
  EXPECT_EQ(Compared(100, {}, spikes), "401:420 against 351:400");
  EXPECT_EQ(Compared(100, {.baseline = Steps{1, 100}}, spikes), "401:420 against 1:100");
  EXPECT_EQ(Compared(100, {}, {spikes[2]}), "nothing");
}

TEST(PeriodsTest, SpikeStandsInForThinnedSteps) {
  const std::vector spikes = {SpikeAt(0, {411, 430}, 1.5)};
  EXPECT_EQ(Compared(100, {Steps{410, 430}}, spikes), "411:430 against 361:410");
  EXPECT_EQ(Compared(1, {Steps{410, 430}}, spikes), "410:430 against 389:409");
  EXPECT_EQ(Compared(100, {Steps{470, 490}}, spikes), "401:500 against 301:400");
  EXPECT_EQ(Compared(100, {Steps{430, 450}}, spikes), "401:500 against 301:400");
  // Such as an interval's worst step, or a round range about it.
  EXPECT_EQ(Compared(1000, {Steps{420, 420}}, spikes), "411:430 against 361:410");
  EXPECT_EQ(Compared(1000, {Steps{400, 500}}, spikes), "411:430 against 361:410");
  EXPECT_EQ(Compared(5, {Steps{420, 420}}, spikes), "416:420 against 411:415");
}

// The attempts make these steps in turn, and each row's loss is the number of its attempt.
std::string ComparedOver(const std::vector<Steps>& attempts, const StepsToExplain& asked,
                         const std::vector<Spike>& spikes = {}) {
  std::vector<Interval> intervals;
  for (uint64_t attempt = 1; attempt <= attempts.size(); ++attempt) {
    for (Steps steps{attempts[attempt - 1].first, 0}; steps.first < attempts[attempt - 1].last; steps.first += 10) {
      steps.last = steps.first + 9;
      intervals.push_back(
          {.steps = steps, .tasks = {{.sums = RowPerStep(steps, static_cast<double>(attempt))}}, .attempt = attempt});
    }
  }
  const Periods periods = ChoosePeriods(asked, 0, intervals, spikes).value().value();
  const auto spell = [](const Period& period) {
    const CellSums& cell = period.sums.all.cell;
    EXPECT_EQ(cell.rows, period.steps.last - period.steps.first + 1);
    return absl::StrFormat("%d:%d at %g", period.steps.first, period.steps.last, cell.sums.term[3] / cell.rows);
  };
  return spell(periods.after) + " against " + spell(periods.before) + (periods.left_attempt ? ", left" : "");
}

TEST(PeriodsTest, StepsThatWereMadeAgainCountOnce) {
  EXPECT_EQ(ComparedOver({{1, 100}, {1, 50}}, {Steps{21, 40}}), "21:40 at 2 against 1:20 at 2");
  EXPECT_EQ(ComparedOver({{1, 100}, {1, 50}}, {Steps{61, 80}}), "61:80 at 1 against 41:60 at 1, left");
  EXPECT_EQ(ComparedOver({{1, 100}, {81, 200}}, {Steps{81, 100}}), "81:100 at 2 against 61:80 at 1");
  EXPECT_EQ(ComparedOver({{1, 100}, {81, 200}}, {Steps{71, 90}}), "71:90 at 1.5 against 51:70 at 1");
  EXPECT_EQ(ComparedOver({{1, 100}, {81, 200}}, {Steps{1, 10}, Steps{81, 100}}), "1:10 at 1 against 81:100 at 2");
}

TEST(PeriodsTest, SpikeBelongsToItsAttempt) {
  std::vector spikes = {SpikeAt(0, {63, 64}, 9)};
  spikes[0].attempt = 1;
  EXPECT_EQ(ComparedOver({{1, 100}, {1, 100}}, {Steps{63, 64}}, spikes), "61:70 at 2 against 51:60 at 2");
  EXPECT_EQ(ComparedOver({{1, 100}, {1, 100}}, {.baseline = Steps{1, 10}}, spikes),
            "63:64 at 9 against 1:10 at 1, left");
}

TEST(PeriodsTest, StepsThatTheHistoryLacksAreRefused) {
  EXPECT_THAT(Compared(1, {Steps{2000, 2020}}), HasSubstr("no steps 2000:2020; it has the steps 1:1000"));
  EXPECT_THAT(Compared(1, {Steps{1, 20}}), HasSubstr("no steps before 1:20"));
  EXPECT_THAT(Compared(1, {Steps{1, 20}, Steps{5, 6}}), HasSubstr("no steps 5:6 apart from 1:20"));
  EXPECT_THAT(Compared(2000, {}), HasSubstr("no sums by step"));
  EXPECT_FALSE(CheckSteps({Steps{2, 1}}).ok());
}

}  // namespace
}  // namespace recmeter::server
