// What only the CPU engine promises. Its values are tested with the GPU engine's, in tests/engine/.

#include "metrics/cpu/cpu_engine.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <cfloat>
#include <cmath>
#include <functional>
#include <random>

#include "metrics/cpu/budget.h"
#include "metrics/cpu/pages.h"
#include "metrics/cpu/radix_sort.h"
#include "metrics/cpu/vector_math.h"
#include "tests/engine/compare.h"
#include "tests/engine/random_rows.h"

namespace recmeter::test {
namespace {

TEST(RadixSortTest, IsStableForKeysOfEveryShape) {
  const std::vector<std::function<uint64_t(uint64_t)>> shapes = {
      [](uint64_t bits) { return bits; },
      [](uint64_t /*bits*/) { return 42; },
      [](uint64_t bits) { return bits % 3 - 1; },
      [](uint64_t bits) { return (bits % 100'000) << 20 | 5; },
      [](uint64_t bits) { return bits >> (bits % 64); },
      [](uint64_t bits) { return bits % 50 == 0 ? bits : bits % 5000; },
  };
  std::mt19937_64 random(1);
  for (size_t shape = 0; shape < shapes.size(); ++shape) {
    for (const uint32_t count : {0, 1, 32, 33, 5000, 300'001}) {
      std::vector<cpu::GroupedRow> rows;
      for (uint32_t i = 0; i < count; ++i) rows.push_back({shapes[shape](random()), i, {}});
      std::vector<cpu::GroupedRow> want = rows;
      std::ranges::stable_sort(want, {}, &cpu::GroupedRow::grouping_key);
      std::vector<cpu::GroupedRow> got(count);
      cpu::RadixSort(rows.data(), got.data(), count, 4);
      EXPECT_TRUE(std::ranges::equal(got, want, {}, &cpu::GroupedRow::rank_key, &cpu::GroupedRow::rank_key))
          << count << " keys of shape " << shape;
    }
  }
}

TEST(CpuEngineTest, TotalsDoNotDependOnThreadsOrBatchSizes) {
  const Plan plan{{{.grouped_auc = true}}, 200'003};
  const Rows rows = RandomRows(plan, {.rows = 300'000, .weights = Weights::kModerate, .groups = 1000});
  const auto totals = [&](int threads, int64_t batch_rows) {
    const auto engine = CreateCpuEngine({threads});
    const auto window = engine->OpenWindow(plan).value();
    for (int64_t begin = 0; begin < rows.Count(); begin += batch_rows) {
      EXPECT_TRUE(window->Append(rows.View(begin, begin + batch_rows)).ok());
    }
    const TaskTotals task = window->Wait(Depth::kFull).value().tasks[0];
    return std::array{task.window.term[kLoss], task.lifetime.term[kLoss], task.window_pairs.ordered,
                      task.lifetime_pairs.pairs.ordered, task.groups.valid_auc};
  };
  EXPECT_EQ(totals(1, 300'000), totals(3, 100));
}

TEST(CpuEngineTest, TasksThatAreReadSideBySideGetWhatOneThreadGives) {
  const Plan plan{std::vector<TaskPlan>(4), 400'003};
  const Rows rows = RandomRows(plan, {.rows = 600'000, .weights = Weights::kModerate, .ignored_share = 0.01});
  const auto read = [&](int threads) {
    const auto engine = CreateCpuEngine({threads});
    const auto window = engine->OpenWindow(plan).value();
    std::vector<double> ordered;
    Totals totals;
    for (int64_t begin = 0, end = 400'000; end <= rows.Count(); begin = end, end += 20'000) {
      EXPECT_TRUE(window->Append(rows.View(begin, end)).ok());
      totals = window->Wait(Depth::kStreaming).value();
      for (const TaskTotals& task : totals.tasks) ordered.push_back(task.window_pairs.ordered);
    }
    if (threads > 1) {
      EXPECT_EQ(Mismatches(plan, rows, totals, Check::kWindowOnly), "");
    }
    return ordered;
  };
  EXPECT_EQ(read(1), read(4));
}

TEST(VectorMathTest, AgreesWithTheLibraryToTheLastFewBits) {
  std::mt19937_64 random(1);
  std::uniform_real_distribution<double> uniform;
  const auto is_near = [](double got, double want) {
    return std::abs(got - want) <= 1e-15 * std::abs(want) + DBL_TRUE_MIN;
  };
  for (int i = 0; i < 200'000; ++i) {
    const double small = std::ldexp(uniform(random), -(i % 2 == 0 ? 0 : i % 1000));
    for (const double x : {small, 1 - small, 1 + small})
      ASSERT_PRED2(is_near, cpu::VectorMath::Log(x), std::log(x)) << x;
    ASSERT_PRED2(is_near, cpu::VectorMath::Log1p(small), std::log1p(small)) << small;
    ASSERT_PRED2(is_near, cpu::VectorMath::Exp(-800 * small), std::exp(-800 * small)) << -800 * small;
  }
  EXPECT_EQ(cpu::VectorMath::Log1p(0), 0);
  EXPECT_EQ(cpu::VectorMath::Exp(0), 1);
  EXPECT_EQ(cpu::VectorMath::Exp(-FLT_MAX), 0);
}

TEST(CpuEngineTest, EnginesShareOneBudgetAndGiveItAllBack) {
  const auto engine = CreateCpuEngine();
  const auto other = CreateCpuEngine();
  const int64_t at_start = other->FreeBytes().value();
  auto small = engine->OpenWindow({{{}}, 1000}).value();
  const int64_t with_small = other->FreeBytes().value();
  EXPECT_LT(with_small, at_start);

  auto evaluation = engine->OpenEvaluation({{{.grouped_auc = true}}, kMaxWindowRows}).value();
  ASSERT_TRUE(evaluation->Reserve(1'000'000).ok());
  // 28 bytes a row for the task, 8 for the keys and 48 for sorting groups.
  EXPECT_NEAR(static_cast<double>(with_small - other->FreeBytes().value()), 84e6, 1e5);
  evaluation.reset();
  EXPECT_EQ(other->FreeBytes().value(), with_small);

  EXPECT_FALSE(engine->OpenWindow({std::vector<TaskPlan>(kMaxTasks), kMaxWindowRows}).ok());
  small.reset();
  EXPECT_EQ(other->FreeBytes().value(), at_start);
}

TEST(PagesTest, NeedsThatFitOnlyOneByOneAreRefusedTogether) {
  const int64_t budget = cpu::UnpromisedBytes();
  const int64_t bytes = budget / 2 + 1;
  cpu::Pages first;
  cpu::Pages second;
  const absl::Status refusal = cpu::GrowAll(std::vector<cpu::Need>{{&first, bytes}, {&second, bytes}});
  EXPECT_EQ(refusal, absl::ResourceExhaustedError(std::to_string(2 * bytes) + " bytes of memory are needed and " +
                                                  std::to_string(budget) + " are free"));
  EXPECT_EQ(first.As<char>(), nullptr);
  EXPECT_EQ(cpu::UnpromisedBytes(), budget);
}

}  // namespace
}  // namespace recmeter::test
