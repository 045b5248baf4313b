#pragma once

// The fixture that runs one test body on every engine.

#include <gtest/gtest.h>

#include <cstdint>
#include <limits>
#include <memory>
#include <string>
#include <vector>

#include "metrics/engine.h"
#include "tests/engine/compare.h"
#include "tests/engine/random_rows.h"
#include "tests/engine/rows.h"

namespace recmeter::test {

inline constexpr float kNan = std::numeric_limits<float>::quiet_NaN();
inline constexpr float kInfinity = std::numeric_limits<float>::infinity();

// For expected values that are written to 7 places.
inline constexpr double kSevenPlaces = 5.1e-8;

// Four rows that a fair model might give: AUC 0.75, NE 0.8038413, log loss 0.5571803, calibration 1.
Rows FairRows();
void ExpectFairWindow(const Totals& totals, size_t task = 0);

// Two rows that are confidently wrong.
Rows WrongRows();

Plan PlanOf(int64_t window_rows, TaskPlan task = {});

// Every kind, and every combination of plain and grouped AUC.
Plan MixedPlan(int64_t window_rows);

// Ends the test, with the caller's line, if `status` is an error.
void Require(const absl::Status& status, const char* file = __builtin_FILE(), int line = __builtin_LINE());

template <typename T>
T Require(absl::StatusOr<T> result, const char* file = __builtin_FILE(), int line = __builtin_LINE()) {
  Require(result.status(), file, line);
  return *std::move(result);
}

#define EXPECT_AS_ORACLE(...) EXPECT_TRUE(::recmeter::test::NoMismatch(::recmeter::test::Mismatches(__VA_ARGS__)))
#define ASSERT_AS_ORACLE(...) ASSERT_TRUE(::recmeter::test::NoMismatch(::recmeter::test::Mismatches(__VA_ARGS__)))

testing::AssertionResult NoMismatch(const std::string& mismatches);

// Without a device, skips the test, or fails it if the environment variable RECMETER_REQUIRE_GPU is set.
void SkipWithoutGpu();

// The parameter is "cpu", "gpu" or "gpu_eager".
class EngineTest : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override;

  std::unique_ptr<Window> Open(const Plan& plan) { return Require(engine_->OpenWindow(plan)); }

  // Resets `window`, which has `plan`, and appends `rows` as one batch. Compares the totals with the oracle too.
  static Totals Refill(Window& window, const Plan& plan, const Rows& rows);

  // The same with a new window.
  Totals TotalsOf(const Plan& plan, const Rows& rows) { return Refill(*Open(plan), plan, rows); }
  Totals TotalsOf(const Rows& rows, TaskPlan task = {}) { return TotalsOf(PlanOf(rows.Count(), task), rows); }

  std::unique_ptr<Engine> engine_;
};

// Declares a suite. One whose name contains "Large" has long streams or large windows.
#define RECMETER_ENGINE_SUITE(Suite)                                                     \
  class Suite : public ::recmeter::test::EngineTest {};                                  \
  INSTANTIATE_TEST_SUITE_P(Engines, Suite, ::testing::Values("cpu", "gpu", "gpu_eager"), \
                           [](const auto& engine) { return engine.param; })

}  // namespace recmeter::test
