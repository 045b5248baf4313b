// What the CPU engine takes of the host's budget, and what it leaves to others meanwhile.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <array>
#include <functional>

#include "metrics/cpu/budget.h"
#include "metrics/cpu/cpu_engine.h"
#include "metrics/cpu/histogram_set.h"
#include "metrics/sharing.h"
#include "tests/engine/compare.h"
#include "tests/engine/random_rows.h"

namespace recmeter::test {
namespace {

constexpr int64_t kMebibyte = 1 << 20;

auto IsShortOfMemory(const std::string& text) {
  return testing::AllOf(
      testing::Property(&absl::Status::code, absl::StatusCode::kResourceExhausted),
      testing::ResultOf([](const absl::Status& status) { return status.ToString(); }, testing::HasSubstr(text)));
}

TEST(CpuMemoryTest, AWindowIsChargedAsItFillsAndLosesNothingWhenItCannotGrow) {
  const Plan plan{{{}}, kDefaultWindowRows};
  const Rows rows = RandomRows(plan, {.rows = 400'000});
  const auto engine = CreateCpuEngine();
  std::optional<cpu::BudgetLimit> limit(std::in_place, 8 * kMebibyte, "; so it is set");
  const auto window = engine->OpenWindow(plan).value();
  EXPECT_LT(cpu::PromisedBytes(), kMebibyte);
  int64_t end = 0;
  absl::Status status;
  while ((status = window->Append(rows.View(end, end + 10'000))).ok()) end += 10'000;
  EXPECT_THAT(status, IsShortOfMemory("has " + std::to_string(end) + " of its 10000000 rows and cannot grow"));
  EXPECT_THAT(status, IsShortOfMemory("so it is set"));
  EXPECT_GT(end, 50'000);
  EXPECT_EQ(window->Wait(Depth::kFull).value().rows, end);
  limit.reset();
  ASSERT_EQ(window->Append(rows.View(end, rows.Count())), absl::OkStatus());
  EXPECT_EQ(Mismatches(plan, rows, window->Wait(Depth::kFull).value()), "");
}

TEST(CpuMemoryTest, ScratchForAComparisonAndHistogramsCountToo) {
  const Plan plan{std::vector<TaskPlan>(2), 100'000};
  const Rows rows = RandomRows(plan, {.rows = 100'000});
  const auto engine = CreateCpuEngine();
  const auto window = engine->OpenWindow(plan).value();
  const std::array parts = {rows.View(0, 1), rows.View(1, rows.Count())};
  ASSERT_EQ(window->Reserve(parts), absl::OkStatus());
  std::optional<cpu::BudgetLimit> limit(std::in_place, cpu::PromisedBytes() + 20'000, "");
  EXPECT_EQ(window->Reserve(std::span(parts).first(1)), absl::OkStatus());
  EXPECT_THAT(window->Reserve(parts), IsShortOfMemory("histograms cannot grow"));
  limit.reset();
  ASSERT_EQ(window->Append(rows.View()), absl::OkStatus());
  limit.emplace(cpu::PromisedBytes() + 1000, "");
  // The same scores take nothing more.
  ASSERT_EQ(window->Reserve(parts), absl::OkStatus());
  ASSERT_EQ(window->Append(rows.View()), absl::OkStatus());
  EXPECT_THAT(window->WaitAnswer({.other_task = 1}).status(), IsShortOfMemory("bytes of memory are needed"));
  EXPECT_EQ(Mismatches(plan, rows.Repeated(2), window->Wait(Depth::kFull).value()), "");
}

TEST(CpuMemoryTest, ADefaultWindowThatCouldNeverBeFullIsFittedToHalfOfTheMachine) {
  constexpr int64_t kLeastRowBytes = 12;
  const int64_t tasks = cpu::MachineBytes() / (kLeastRowBytes * kDefaultWindowRows) + 1;
  if (tasks > kMaxTasks) GTEST_SKIP() << "the machine has too much memory";
  Plan plan{std::vector<TaskPlan>(tasks), kDefaultWindowRows};
  const int64_t most_rows = MostWindowRowsOnCpu(plan);
  EXPECT_LT(most_rows * tasks * kLeastRowBytes, cpu::MachineBytes() / 2);
  const auto engine = CreateCpuEngine();
  const auto window = engine->OpenWindow(plan).value();
  const Rows rows = RandomRows(plan, {.rows = 10});
  ASSERT_EQ(window->Append(rows.View()), absl::OkStatus());
  EXPECT_EQ(Mismatches(plan, rows, window->Wait(Depth::kFull).value()), "");
  --plan.window_rows;
  EXPECT_THAT(engine->OpenWindow(plan).status(), IsShortOfMemory("does not fit"));
}

TEST(CpuMemoryTest, HistogramsKeptApartAreThoseOfAWindow) {
  const Plan plan{{{}, {.auc = false}, {.kind = TaskKind::kLogit}}, 100};
  const Rows rows = RandomRows(plan, {.rows = 2500, .weights = Weights::kModerate, .ignored_share = 0.1});
  const auto engine = CreateCpuEngine();
  const auto window = engine->OpenWindow(plan).value();
  ASSERT_EQ(window->Append(rows.View()), absl::OkStatus());
  const Totals wanted = window->Wait(Depth::kFull).value();
  cpu::HistogramSet first(plan, 2);
  cpu::HistogramSet second(plan, 2);
  ASSERT_TRUE(first.Allocate().ok() && second.Allocate().ok());
  first.Add(rows.View(0, 2000));
  std::vector<TaskLifetime> saved(plan.tasks.size());
  first.Save(saved);
  second.Restore(saved);
  second.Add(rows.View(2000, 2500));
  std::vector<TaskTotals> totals(plan.tasks.size());
  second.Sum(totals);
  EXPECT_GT(totals[0].lifetime_pairs.pairs.ordered, 0);
  for (size_t task = 0; task < totals.size(); ++task) {
    EXPECT_EQ(totals[task].lifetime_pairs.pairs.ordered, wanted.tasks[task].lifetime_pairs.pairs.ordered);
    EXPECT_EQ(totals[task].lifetime_pairs.uncertain, wanted.tasks[task].lifetime_pairs.uncertain);
  }
}

TEST(CpuMemoryTest, HistogramsKeptApartRefuseABatchBeforeItPassesTheBudget) {
  const Plan plan{{{}, {.auc = false}}, 100};
  const Rows rows = RandomRows(plan, {.rows = 2500});
  const std::array parts = {rows.View(0, 1), rows.View(1, rows.Count())};
  cpu::HistogramSet histograms(plan, 2);
  ASSERT_EQ(histograms.Allocate(), absl::OkStatus());
  std::optional<cpu::BudgetLimit> limit(std::in_place, cpu::PromisedBytes() + 20'000, "");
  EXPECT_EQ(histograms.CheckRoom(std::span(parts).first(1)), absl::OkStatus());
  EXPECT_THAT(histograms.CheckRoom(parts), IsShortOfMemory("histograms cannot grow"));
  histograms.Add(rows.View());
  EXPECT_EQ(histograms.CheckRoom(parts), absl::OkStatus());
}

class CountedSharing final : public Sharing {
 public:
  void StepAside(absl::FunctionRef<void()> work) override {
    ++steps;
    work();
  }
  void LetOthersIn() override {}

  int steps = 0;
};

TEST(CpuMemoryTest, LongWorkStepsAsideAndShortWorkDoesNot) {
  const auto engine = CreateCpuEngine();
  for (const int64_t count : {1000, 100'000}) {
    const Plan plan{{{}}, count};
    const Rows rows = RandomRows(plan, {.rows = count});
    CountedSharing sharing;
    const Sharing::Scope scope(&sharing);
    auto window = engine->OpenWindow(plan).value();
    const auto evaluation = engine->OpenEvaluation(plan).value();
    const std::vector<std::function<bool()>> works = {
        [&] { return window->Append(rows.View()).ok(); },
        [&] { return window->Wait(Depth::kFull).ok(); },
        [&] { return window->Save([](std::span<const std::byte>) { return absl::OkStatus(); }).ok(); },
        [&] { return evaluation->Append(rows.View()).ok(); },
        [&] { return evaluation->Wait().ok(); },
        [&] { return (window = nullptr) == nullptr; }};
    for (size_t i = 0; i < works.size(); ++i) {
      sharing.steps = 0;
      EXPECT_TRUE(works[i]());
      EXPECT_EQ(sharing.steps > 0, count > 1000) << "work " << i << " on " << count << " rows";
    }
  }
}

}  // namespace
}  // namespace recmeter::test
