// Saving a whole window, and going on from it in another.

#include <algorithm>

#include "tests/engine/engine_fixture.h"
#include "tests/engine/every_metric.h"
#include "tests/engine/selections.h"

namespace recmeter::test {
namespace {

RECMETER_ENGINE_SUITE(SaveTest);

std::vector<std::byte> Saved(Window& window) {
  std::vector<std::byte> bytes;
  Require(window.Save([&](std::span<const std::byte> more) {
    bytes.insert(bytes.end(), more.begin(), more.end());
    return absl::OkStatus();
  }));
  return bytes;
}

absl::Status Restore(Window& window, std::span<const std::byte> bytes) {
  absl::Status status = window.Restore([&](std::span<std::byte> out) {
    if (out.size() > bytes.size()) return absl::InternalError("the source has ended");
    std::ranges::copy(bytes.first(out.size()), out.begin());
    bytes = bytes.subspan(out.size());
    return absl::OkStatus();
  });
  EXPECT_TRUE(bytes.empty() || !status.ok()) << bytes.size() << " bytes were not read";
  return status;
}

TEST_P(SaveTest, EveryMetricGoesOnAsIfNothingHadHappened) {
  const EveryMetric every;
  const auto original = Open(every.selection.plan);
  auto moved = Open(every.selection.plan);
  int64_t begin = 0;
  for (const int64_t count : EveryMetric::kBatches) {
    const std::vector<std::byte> bytes = Saved(*moved);
    moved = Open(every.selection.plan);
    Require(Restore(*moved, bytes));
    for (const int64_t rows : {int64_t{0}, count}) {
      for (Window* window : {original.get(), moved.get()}) Require(window->Append(every.View(begin, rows)));
      const Totals expected = Require(original->Wait(Depth::kFull));
      const Totals actual = Require(moved->Wait(Depth::kFull));
      EXPECT_EQ(Differences(every.selection, expected, actual), "") << begin << " + " << rows;
      EXPECT_EQ(actual.window_rows, expected.window_rows);
    }
    begin += count;
  }
}

TEST_P(SaveTest, RowsThatWereNeverReadAreSavedAndLeaveInTheirTurn) {
  const Plan plan = MixedPlan(3000);
  const Rows rows = RandomRows(plan, {.rows = 9000, .weights = Weights::kModerate, .ignored_share = 0.05, .groups = 9});
  const auto first = Open(plan);
  Require(first->Append(rows.View(0, 7001)));
  const auto second = Open(plan);
  Require(Restore(*second, Saved(*first)));
  for (int64_t begin = 7001; begin < 8500; begin += 500) {
    Require(second->Append(rows.View(begin, begin + 500)));
    EXPECT_AS_ORACLE(plan, rows, Require(second->Wait(Depth::kFull)));
  }
}

TEST_P(SaveTest, RestoringForgetsThePortionsOfEarlierRows) {
  const auto window = Open(PlanOf(100));
  const std::vector<std::byte> empty = Saved(*window);
  window->Mark(1);
  Require(window->Append(FairRows().View()));
  Require(window->Wait(Depth::kStreaming));
  Require(Restore(*window, empty));
  EXPECT_TRUE(window->TakePortions().list.empty());
}

TEST_P(SaveTest, ItsSizeFollowsTheRowsHeld) {
  const auto window = Open(PlanOf(1'000'000));
  Require(window->Append(FairRows().Repeated(250).View()));
  EXPECT_LT(Saved(*window).size(), 13'000);
}

TEST_P(SaveTest, AnErrorOfTheSinkOrTheSourceIsPassedOnAndHarmsNothing) {
  const Plan plan = PlanOf(100);
  const auto window = Open(plan);
  Require(window->Append(FairRows().View()));
  const absl::Status full = absl::InternalError("the disk is full");
  EXPECT_EQ(window->Save([&](std::span<const std::byte>) { return absl::Status(full); }), full);
  const std::vector<std::byte> bytes = Saved(*window);
  for (const size_t size : {size_t{0}, size_t{30}, bytes.size() - 1}) {
    EXPECT_EQ(Restore(*window, std::span(bytes).first(size)).message(), "the source has ended");
    EXPECT_EQ(Require(window->Wait(Depth::kFull)).rows, 0);
  }
  Require(Restore(*window, bytes));
  EXPECT_AS_ORACLE(plan, FairRows(), Require(window->Wait(Depth::kFull)));
}

}  // namespace
}  // namespace recmeter::test
