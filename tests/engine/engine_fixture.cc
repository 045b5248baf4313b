#include "tests/engine/engine_fixture.h"

#include <cstdlib>
#include <stdexcept>

#include "gpu/gpu_engine.h"
#include "metrics/cpu/cpu_engine.h"

namespace recmeter::test {

Rows FairRows() { return OneTask({{0.875F, 0.625F, 0.375F, 0.125F}, {1, 0, 1, 0}}); }

void ExpectFairWindow(const Totals& totals, size_t task) {
  EXPECT_NEAR(ValueOf(totals, "window.auc", task), 0.75, kTolerance);
  EXPECT_NEAR(ValueOf(totals, "window.ne", task), 0.8038413, kSevenPlaces);
  EXPECT_NEAR(ValueOf(totals, "window.log_loss", task), 0.5571803, kSevenPlaces);
  EXPECT_NEAR(ValueOf(totals, "window.calibration", task), 1, kTolerance);
  EXPECT_NEAR(ValueOf(totals, "window.ctr", task), 0.5, kTolerance);
}

Rows WrongRows() { return OneTask({{0.0625F, 0.9375F}, {1, 0}}); }

Plan PlanOf(int64_t window_rows, TaskPlan task) { return {{task}, window_rows}; }

Plan MixedPlan(int64_t window_rows) {
  return {{{TaskKind::kProbability, true, true},
           {TaskKind::kLogit, false, false},
           {TaskKind::kScore, true, false},
           {TaskKind::kLogit, false, true}},
          window_rows};
}

void Require(const absl::Status& status, const char* file, int line) {
  // GoogleTest reports the exception as a failure and goes on to the next test.
  if (!status.ok()) throw std::runtime_error(std::string(file) + ":" + std::to_string(line) + ": " + status.ToString());
}

testing::AssertionResult NoMismatch(const std::string& mismatches) {
  return mismatches.empty() ? testing::AssertionSuccess() : testing::AssertionFailure() << "\n" << mismatches;
}

void SkipWithoutGpu() {
  if (const absl::Status devices = gpu::ListDevices().status(); !devices.ok()) {
    ASSERT_EQ(std::getenv("RECMETER_REQUIRE_GPU"), nullptr) << "RECMETER_REQUIRE_GPU is set, but " << devices;
    GTEST_SKIP() << devices.message();
  }
}

void EngineTest::SetUp() {
  if (GetParam() == "cpu") {
    // An odd number, whatever the machine has, so that uneven shares of work are always tested.
    engine_ = CreateCpuEngine({.threads = 3});
    return;
  }
  SkipWithoutGpu();
  if (IsSkipped() || HasFatalFailure()) return;
  engine_ = Require(gpu::CreateGpuEngine({.cuda_graph = GetParam() == "gpu"}));
}

Totals EngineTest::Refill(Window& window, const Plan& plan, const Rows& rows) {
  Require(window.Reset());
  Require(window.Append(rows.View()));
  Totals totals = Require(window.Wait(Depth::kFull));
  EXPECT_EQ(totals.rows, rows.Count());
  EXPECT_EQ(totals.depth, Depth::kFull);
  EXPECT_AS_ORACLE(plan, rows, totals);
  return totals;
}

}  // namespace recmeter::test
