#include <gmock/gmock.h>

#include <cstring>
#include <vector>

#include "metrics/cpu/cpu_engine.h"
#include "tests/engine/every_metric.h"
#include "tests/gpu/gpu_fixture.h"

namespace recmeter::test {
namespace {

using GpuMemoryTest = GpuTest;

TEST_F(GpuMemoryTest, NoBatchSizeReadOrResetAllocatesOrCaptures) {
  const Plan plan = PlanOf(400'000, {.grouped_auc = true});
  const Rows rows = RandomRows(plan, {.rows = 600'000, .groups = 1000});
  const auto engine = CreateEngine();
  const auto window = Require(engine->OpenWindow(plan));
  const gpu::EngineCounters opened = counters_;
  EXPECT_GT(opened.captures, 0);
  for (int64_t batch_rows = 1; batch_rows <= rows.Count(); batch_rows = 2 * batch_rows + 1) {
    Stream(*window, rows, 0, batch_rows, batch_rows);
    EXPECT_AS_ORACLE(plan, rows, Require(window->Wait(Depth::kFull)));
    Require(window->Reset());
  }
  EXPECT_EQ(counters_.allocations, opened.allocations);
  EXPECT_EQ(counters_.captures, opened.captures);
}

TEST_F(GpuMemoryTest, AWindowOutlivesTheGrowthAndShrinkingOfTheScratch) {
  const Plan plan = PlanOf(30'000, {.grouped_auc = true});
  const Rows rows = RandomRows(plan, {.rows = 90'000, .groups = 50});
  const auto engine = CreateEngine();
  const auto window = Require(engine->OpenWindow(plan));
  const int64_t small_scratch = counters_.scratch_bytes;
  const auto stream_and_check = [&](int64_t begin) {
    Stream(*window, rows, begin, begin + 30'000, 1000);
    EXPECT_AS_ORACLE(plan, rows, Require(window->Wait(Depth::kFull)));
  };
  stream_and_check(0);
  auto large = Require(engine->OpenWindow(PlanOf(5'000'000, {.grouped_auc = true})));
  EXPECT_GT(counters_.scratch_bytes, small_scratch);
  const int64_t captures = counters_.captures;
  stream_and_check(30'000);
  EXPECT_GT(counters_.captures, captures);
  large.reset();
  EXPECT_EQ(counters_.scratch_bytes, small_scratch);
  stream_and_check(60'000);
}

TEST_F(GpuMemoryTest, ClosingGivesAllTheMemoryBack) {
  const auto engine = CreateEngine();
  const int64_t idle_bytes = counters_.device_bytes;
  {
    const auto window = Require(engine->OpenWindow(PlanOf(100'000)));
    const auto evaluation = Require(engine->OpenEvaluation(PlanOf(100'000)));
    Require(evaluation->Append(FairRows().View()));
    ExpectFairWindow(Require(evaluation->Wait()));
    EXPECT_GT(counters_.device_bytes, idle_bytes);
  }
  EXPECT_EQ(counters_.device_bytes, idle_bytes);
}

TEST_F(GpuMemoryTest, EstimatesAreNearWhatIsTaken) {
  constexpr int64_t kRows = 3'000'000;
  Plan every = EveryMetric().selection.plan;
  every.window_rows = kRows;
  const auto engine = CreateEngine({.warmup_iterations = 0});
  const int64_t idle_bytes = counters_.device_bytes;
  const auto expect_near = [&](int64_t estimate) {
    EXPECT_GE(estimate, counters_.device_bytes - idle_bytes);
    EXPECT_LE(estimate, (counters_.device_bytes - idle_bytes) * 3 / 2);
  };
  for (const Plan& plan : {PlanOf(1000), PlanOf(kRows), MixedPlan(kRows), every}) {
    const auto window = Require(engine->OpenWindow(plan));
    expect_near(gpu::EstimateWindowBytes(plan));
  }
  const Plan plan = PlanOf(kMaxWindowRows);
  const auto evaluation = Require(engine->OpenEvaluation(plan));
  const Rows rows = FairRows().Repeated(kRows / 4 / 30);
  for (int i = 0; i < 30; ++i) Require(evaluation->Append(rows.View()));
  ExpectFairWindow(Require(evaluation->Wait()));
  expect_near(gpu::EstimateEvaluationBytes(plan, kRows));
}

TEST_F(GpuMemoryTest, ADeviceIsFoundByItsUuid) {
  const gpu::DeviceInfo device = Require(gpu::ListDevices()).back();
  const gpu::FoundDevice found = Require(gpu::FindDevice(device.uuid));
  EXPECT_EQ(found.device, device.device);
  EXPECT_EQ(found.total_bytes, device.total_bytes);
  EXPECT_GT(found.free_bytes, 0);
  EXPECT_LE(found.free_bytes, found.total_bytes);
  EXPECT_EQ(gpu::FindDevice({}).status().code(), absl::StatusCode::kNotFound);
}

TEST_F(GpuMemoryTest, AnEvaluationMovesToTheCpuWithAllItsRows) {
  constexpr int64_t kRows = 150'000;
  Plan plan = MixedPlan(2 * kRows);
  plan.tasks.push_back({.positive_label = 0});
  const Rows rows = RandomRows(plan, {.rows = kRows,
                                      .scores = Scores::kBfloat16,
                                      .weights = Weights::kModerate,
                                      .soft_label_share = 0.1,
                                      .ignored_share = 0.1,
                                      .groups = 100});
  // Some have ties that only float64 breaks.
  BatchView wide = rows.View(0, 5000);
  std::vector<double> scores(rows.tasks[0].predictions.begin(), rows.tasks[0].predictions.begin() + wide.rows);
  for (size_t i = 0; i < scores.size(); ++i) scores[i] *= 1.0 - 1e-12 * static_cast<double>(i % 7);
  wide.tasks[0].predictions = ViewOf(Dtype::kFloat64, scores);

  const auto engine = CreateEngine();
  const auto cpu = CreateCpuEngine();
  const auto evaluation = Require(engine->OpenEvaluation(plan));
  const auto moved = Require(cpu->OpenEvaluation(plan));
  const auto direct = Require(cpu->OpenEvaluation(plan));
  for (Evaluation* sink : {evaluation.get(), direct.get()}) {
    for (const BatchView& batch : {rows.View(), wide, rows.View(0, 77)}) Require(sink->Append(batch));
  }
  const int64_t allocations = counters_.allocations;
  Require(evaluation->MoveTo(*moved));
  EXPECT_EQ(counters_.allocations, allocations);
  const Totals expected = Require(direct->Wait());
  const Totals totals = Require(moved->Wait());
  EXPECT_EQ(totals.rows, expected.rows);
  for (size_t i = 0; i < plan.tasks.size(); ++i) {
    SCOPED_TRACE(testing::Message() << "task " << i);
    const TaskTotals& task = totals.tasks[i];
    const TaskTotals& wanted = expected.tasks[i];
    EXPECT_EQ(std::memcmp(&task.invalid_rows, &wanted.invalid_rows, sizeof(InvalidRows)), 0);
    EXPECT_EQ(std::memcmp(&task.lifetime_census, &wanted.lifetime_census, sizeof(Census)), 0);
    EXPECT_NEAR(task.window_pairs.ordered, wanted.window_pairs.ordered, 1e-13 * wanted.window_pairs.ordered);
    EXPECT_NEAR(task.groups.valid_auc, wanted.groups.valid_auc, kTolerance);
    for (int term = 0; term < kTermCount; ++term) {
      EXPECT_NEAR(task.window.term[term], wanted.window.term[term], kTolerance * wanted.window.term[term]);
    }
  }
  EXPECT_EQ(Require(engine->OpenEvaluation(EveryMetric().selection.plan))->MoveTo(*moved).code(),
            absl::StatusCode::kUnimplemented);
}

TEST_F(GpuMemoryTest, AWindowThatDoesNotFitIsRefusedAndHarmsNoOther) {
  const auto engine = CreateEngine();
  const auto window = Require(engine->OpenWindow(PlanOf(100)));
  Require(window->Append(FairRows().View()));
  const int64_t bytes = counters_.device_bytes;
  const absl::Status status = engine->OpenWindow({std::vector<TaskPlan>(kMaxTasks), kMaxWindowRows}).status();
  EXPECT_TRUE(absl::IsResourceExhausted(status)) << status;
  EXPECT_THAT(std::string(status.message()), testing::ContainsRegex("[0-9]{15} bytes of device memory are needed"));
  EXPECT_EQ(counters_.device_bytes, bytes);
  ExpectFairWindow(Require(window->Wait(Depth::kFull)));
}

}  // namespace
}  // namespace recmeter::test
