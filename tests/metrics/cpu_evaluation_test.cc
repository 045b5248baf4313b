// The CPU engine sums an evaluation without groups bucket by bucket, in ways that depend on how its scores are spread.

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cfloat>
#include <cmath>
#include <limits>
#include <map>
#include <random>
#include <string>
#include <vector>

#include "metrics/cpu/cpu_engine.h"
#include "tests/engine/compare.h"
#include "tests/engine/random_rows.h"

namespace recmeter::test {
namespace {

const Plan kPlan = {{{.kind = TaskKind::kScore}}, kMaxWindowRows};

// Also reads after the first batch, which must leave no trace.
Totals Evaluate(const Rows& rows, int threads, int64_t batch_rows) {
  const auto engine = CreateCpuEngine({threads});
  const auto evaluation = engine->OpenEvaluation(kPlan).value();
  for (int64_t begin = 0; begin < rows.Count(); begin += batch_rows) {
    EXPECT_TRUE(evaluation->Append(rows.View(begin, std::min(begin + batch_rows, rows.Count()))).ok());
    if (begin == 0) {
      EXPECT_EQ(evaluation->Wait().value().rows, batch_rows);
    }
  }
  return evaluation->Wait().value();
}

float AnyFloat(uint32_t bits) { return std::bit_cast<float>(bits); }

float Extreme(uint32_t bits) {
  constexpr float kEndless = std::numeric_limits<float>::infinity();
  constexpr std::array kScores = {-kEndless, -FLT_MAX, -FLT_TRUE_MIN, -0.0F, 0.0F, FLT_TRUE_MIN, FLT_MAX, kEndless};
  return kScores[bits % kScores.size()];
}

TEST(CpuEvaluationTest, IsExactForScoresOfEveryShapeWhateverTheThreadsAndBatches) {
  constexpr uint32_t kOne = 0x3F800000;
  const std::map<std::string, float (*)(uint32_t)> shapes = {
      {"any bits", AnyFloat},
      {"extreme", Extreme},
      {"constant", [](uint32_t) { return -3.0F; }},
      {"nearly all ignored", [](uint32_t bits) { return AnyFloat(bits % 1000 == 0 ? bits : ~0U); }},
      {"every key of one bin", [](uint32_t bits) { return AnyFloat(kOne + bits % 65'536); }},
      {"either side of a border", [](uint32_t bits) { return AnyFloat(kOne - 2 + bits % 4); }},
      {"ties at the ends of light bins", [](uint32_t bits) { return AnyFloat(kOne + (bits % 999 << 16) - bits % 2); }},
      {"heavy bins among light ones", [](uint32_t bits) { return AnyFloat(kOne + (bits >> (4 + bits % 13))); }},
  };
  Rows rows = RandomRows(
      kPlan, {.rows = 300'007, .weights = Weights::kModerate, .soft_label_share = 0.2, .ignored_share = 0.05});
  std::mt19937 random(1);
  for (const auto& [name, shape] : shapes) {
    SCOPED_TRACE(name);
    for (float& prediction : rows.tasks[0].predictions) prediction = shape(random());
    const Totals totals = Evaluate(rows, 1, rows.Count());
    EXPECT_EQ(Mismatches(kPlan, rows, totals, Check::kWindowOnly), "");
    const PairSums want = totals.tasks[0].window_pairs;
    const PairSums got = Evaluate(rows, 3, 70'001).tasks[0].window_pairs;
    EXPECT_EQ((std::array{got.positive, got.negative, got.ordered}),
              (std::array{want.positive, want.negative, want.ordered}));
  }
}

TEST(CpuEvaluationTest, LightRowsCountInATieWithAHeavyOne) {
  // Each light positive is lost if it is added to the heavy one alone. Together they move the AUC by 1.1e-10.
  const Rows heavy = OneTask({{0, 1, 2}, {1, 0, 1}, {1, 1, 1}});
  const Rows rows = heavy.Then(OneTask({{2}, {1}, {0x1p-53F}}).Repeated(4'000'000));
  EXPECT_NEAR(ValueOf(Evaluate(rows, 2, rows.Count()), "window.auc"), (1 + 4e6 * 0x1p-53) / (2 + 4e6 * 0x1p-53),
              kTolerance);
}

TEST(CpuEvaluationTest, RowsThatAReadHasRearrangedStillRankAmongFloat64Ones) {
  const Rows rows = RandomRows(kPlan, {.rows = 9000, .weights = Weights::kModerate, .ignored_share = 0.05});
  // The two are one float32.
  const Rows last = OneTask({{0, 0}, {0, 1}, {500, 500}});
  const std::vector<double> wide = {0.1, 0.1 + 1e-12};
  BatchView wide_batch = last.View();
  wide_batch.tasks[0].predictions = ViewOf(Dtype::kFloat64, wide);
  const auto engine = CreateCpuEngine();
  const auto evaluation = engine->OpenEvaluation(kPlan).value();
  for (const BatchView& batch : {rows.View(0, 5000), wide_batch, rows.View(5000, 9000)}) {
    ASSERT_TRUE(evaluation->Append(batch).ok());
    ASSERT_TRUE(evaluation->Wait().ok());
  }
  const Rows alike = rows.Then(OneTask({{std::nextafter(0.1F, 0.0F), 0.1F}, {0, 1}, {500, 500}}));
  EXPECT_EQ(Mismatches(kPlan, alike, evaluation->Wait().value()), "");
}

TEST(CpuEvaluationTest, KeepsNoOrder) {
  const auto engine = CreateCpuEngine({2});
  const int64_t at_start = engine->FreeBytes().value();
  const auto evaluation = engine->OpenEvaluation(kPlan).value();
  ASSERT_TRUE(evaluation->Reserve(10'000'000).ok());
  // 12 bytes a row for the task, and for its buckets 2.4 million a thread.
  EXPECT_NEAR(static_cast<double>(at_start - engine->FreeBytes().value()), 125e6, 1e6);
}

}  // namespace
}  // namespace recmeter::test
