// Where a daemon beside a trainer computes, with a stand-in for the GPU.

#include "server/app/following_engine.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "metrics/cpu/cpu_engine.h"
#include "metrics/status_macros.h"
#include "server/worker/parked_window.h"
#include "tests/engine/rows.h"

namespace recmeter::server {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

constexpr int64_t kGigabyte = 1'000'000'000;

// It only keeps its batches, which the test outlives.
class KeptEvaluation final : public Evaluation {
 public:
  absl::Status Reserve(int64_t /*rows*/) override { return absl::OkStatus(); }
  absl::Status ReserveForOrder(const BatchView& /*batch*/) override { return absl::OkStatus(); }
  absl::Status Append(const BatchView& batch) override {
    batches_.push_back(batch);
    return absl::OkStatus();
  }
  absl::StatusOr<Totals> Wait() override { return absl::ResourceExhaustedError("no room to sort"); }
  absl::Status MoveTo(Evaluation& other) override {
    for (const BatchView& batch : batches_) RECMETER_RETURN_IF_ERROR(other.Append(batch));
    return absl::OkStatus();
  }

 private:
  std::vector<BatchView> batches_;
};

class StandInGpu final : public Engine {
 public:
  std::string_view Backend() const override { return "gpu"; }
  absl::StatusOr<int64_t> FreeBytes() override { return 0; }
  absl::StatusOr<std::unique_ptr<Window>> OpenWindow(const Plan& plan) override { return cpu_->OpenWindow(plan); }
  absl::StatusOr<std::unique_ptr<Evaluation>> OpenEvaluation(const Plan& /*plan*/) override {
    return std::make_unique<KeptEvaluation>();
  }

 private:
  const std::unique_ptr<Engine> cpu_ = CreateCpuEngine();
};

// A row takes a tenth of a gigabyte, of 100 that the GPU has.
class FollowingEngineTest : public testing::Test {
 protected:
  std::unique_ptr<Window> WindowWithRows(int64_t window_rows) {
    std::unique_ptr<Window> window = engine_.OpenWindow({.tasks = {{}}, .window_rows = window_rows}).value();
    EXPECT_EQ(window->Append(rows_.View()), absl::OkStatus());
    EXPECT_EQ(window->Wait(Depth::kFull).value().rows, 4);
    return window;
  }

  const test::Rows rows_ = test::OneTask({.predictions = {0.9F, 0.6F, 0.4F, 0.1F}, .labels = {1, 0, 1, 0}});
  int64_t free_bytes_ = 100 * kGigabyte;
  absl::Status creation_;
  int engines_ = 0;
  std::vector<gpu::DeviceInfo> visible_ = {{.uuid = {1}}, {.uuid = {2}}};
  FollowingEngine engine_{CreateCpuEngine(),
                          {.find = [this](const gpu::DeviceUuid& uuid) -> absl::StatusOr<gpu::FoundDevice> {
                             if (uuid != gpu::DeviceUuid{1}) return absl::NotFoundError("no such device");
                             return gpu::FoundDevice{3, 100 * kGigabyte, free_bytes_};
                           },
                           .list = [this] { return visible_; },
                           .create_engine = [this](int) -> absl::StatusOr<std::unique_ptr<Engine>> {
                             ++engines_;
                             RECMETER_RETURN_IF_ERROR(creation_);
                             return std::make_unique<StandInGpu>();
                           },
                           .window_bytes = [](const Plan& plan) { return plan.window_rows * kGigabyte / 10; },
                           .evaluation_bytes = [](const Plan&, int64_t rows) { return rows * kGigabyte / 10; }}};
};

TEST_F(FollowingEngineTest, RowsFromTheHostLeaveTheGpuAlone) {
  WindowWithRows(10);
  EXPECT_EQ(engine_.Backend(), "cpu");
  EXPECT_EQ(engines_, 0);
  EXPECT_THAT(engine_.TakeNotices(), IsEmpty());
}

TEST_F(FollowingEngineTest, WindowsShareATwentiethOfTheGpu) {
  engine_.Follow({1});
  std::unique_ptr<Window> first = WindowWithRows(30);
  EXPECT_EQ(engine_.Backend(), "gpu");
  WindowWithRows(30);
  EXPECT_EQ(engine_.Backend(), "cpu");
  EXPECT_THAT(engine_.TakeNotices(), ElementsAre(HasSubstr("on cuda:3, in about 3.7 GB"), HasSubstr("over 5%")));
  first.reset();
  WindowWithRows(30);
  EXPECT_EQ(engine_.Backend(), "gpu");
}

TEST_F(FollowingEngineTest, OnlyVisibleGpuStandsInForThatOfAnotherRank) {
  engine_.Follow({7});
  WindowWithRows(10);
  EXPECT_EQ(engine_.Backend(), "cpu");
  visible_.pop_back();
  WindowWithRows(10);
  EXPECT_EQ(engine_.Backend(), "gpu");
}

TEST_F(FollowingEngineTest, GpuThatIsNearlyFullOrUnusableMeansTheCpu) {
  engine_.Follow({1});
  free_bytes_ = 3 * kGigabyte;
  WindowWithRows(10);
  EXPECT_EQ(engines_, 0);
  free_bytes_ = 4 * kGigabyte;
  creation_ = absl::InternalError("the device is exclusive");
  WindowWithRows(10);
  EXPECT_EQ(engine_.Backend(), "cpu");
  EXPECT_THAT(engine_.TakeNotices(), ElementsAre(HasSubstr("only 3.0 GB free"), HasSubstr("exclusive")));
}

TEST_F(FollowingEngineTest, ParkedWindowComesBackWhereItWas) {
  engine_.Follow({1});
  const ParkedWindow parked = ParkedWindow::Save(*WindowWithRows(30)).value();
  const std::unique_ptr<Window> window = engine_.OpenWindow({.tasks = {{}}, .window_rows = 30}).value();
  ASSERT_EQ(parked.Restore(*window), absl::OkStatus());
  ASSERT_EQ(window->Append(rows_.View()), absl::OkStatus());
  EXPECT_EQ(window->Wait(Depth::kFull).value().rows, 8);
  EXPECT_EQ(engine_.Backend(), "gpu");
}

TEST_F(FollowingEngineTest, ParkedWindowWhoseShareIsTakenSaysSoAndWaits) {
  engine_.Follow({1});
  const ParkedWindow parked = ParkedWindow::Save(*WindowWithRows(30)).value();
  std::unique_ptr<Window> other = WindowWithRows(30);
  const std::unique_ptr<Window> window = engine_.OpenWindow({.tasks = {{}}, .window_rows = 30}).value();
  EXPECT_THAT(parked.Restore(*window).ToString(), testing::AllOf(HasSubstr("until they can return"), HasSubstr("5%")));
  other.reset();
  ASSERT_EQ(parked.Restore(*window), absl::OkStatus());
  EXPECT_EQ(window->Wait(Depth::kFull).value().rows, 4);
}

TEST_F(FollowingEngineTest, EvaluationMovesToTheHostWhenItOutgrowsItsShareOrCannotBeSealed) {
  engine_.Follow({1});
  for (const int batches : {20, 3}) {
    const std::unique_ptr<Evaluation> evaluation = engine_.OpenEvaluation({.tasks = {{}}, .window_rows = 1000}).value();
    for (int batch = 1; batch <= batches; ++batch) {
      ASSERT_EQ(evaluation->Append(rows_.View()), absl::OkStatus());
      EXPECT_EQ(engine_.Backend(), batch <= 10 ? "gpu" : "cpu") << batch;
    }
    EXPECT_EQ(evaluation->Wait().value().rows, 4 * batches);
    EXPECT_EQ(engine_.Backend(), "cpu");
  }
  EXPECT_THAT(engine_.TakeNotices(), ElementsAre(HasSubstr("outgrown")));
}

}  // namespace
}  // namespace recmeter::server
