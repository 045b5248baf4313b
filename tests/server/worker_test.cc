// No tenant's long work holds up another's.

#include <thread>

#include "tests/server/core_fixture.h"

namespace recmeter::server {
namespace {

class Lodger final : public Runtime::Tenant {
 public:
  explicit Lodger(std::function<Needs()> turn) : turn_(std::move(turn)) {}
  Needs TakeTurn() override { return turn_(); }
  void TakePass() override {}

 private:
  const std::function<Needs()> turn_;
};

class WorkerTest : public testing::Test {
 protected:
  static std::shared_ptr<Lodger> Idle() {
    return std::make_shared<Lodger>([] { return Needs{}; });
  }

  // Keeps `tenant` busy aside until the test releases the device.
  std::jthread HoldAside(Lodger& tenant) {
    device_.Hold("long");
    std::jthread caller([this, &tenant] {
      runtime_->Call(tenant, [&] { EXPECT_TRUE(Runtime::Aside([&] { return device_.Enter({"long"}); }).ok()); });
    });
    device_.AwaitCalls("long", 1);
    return caller;
  }

  FakeDevice device_;
  std::unique_ptr<Runtime> runtime_ = device_.StartRuntime(0, nullptr);
};

TEST_F(WorkerTest, OthersGoOnWhileATenantIsAsideButItsOwnWorkWaits) {
  std::atomic<int> own_pieces = 0;
  const auto busy = std::make_shared<Lodger>([&] { return ++own_pieces, Needs{}; });
  const std::jthread held = HoldAside(*busy);
  runtime_->Wake(busy);
  const std::jthread closer([&] { runtime_->Call(*busy, [&] { ++own_pieces; }); });
  std::atomic<int> turns = 0;
  runtime_->Wake(std::make_shared<Lodger>(
      [&] { return Needs{.turn_at = ++turns < 5 ? Clock::now() + std::chrono::milliseconds(1) : kNever}; }));
  Eventually([&] { return turns == 5; });
  EXPECT_EQ(own_pieces, 0);
  device_.Release();
  Eventually([&] { return own_pieces == 2; });
}

TEST_F(WorkerTest, ATimerSetBeforeATenantStepsAsideStillFires) {
  std::atomic<int> turns = 0;
  runtime_->Wake(std::make_shared<Lodger>(
      [&] { return Needs{.turn_at = ++turns == 1 ? Clock::now() + std::chrono::milliseconds(50) : kNever}; }));
  Eventually([&] { return turns > 0; });
  runtime_->Call([&] { Runtime::Aside([&] { Eventually([&] { return turns == 2; }); }); });
}

TEST_F(WorkerTest, WorkThatYieldsOrStepsAsideSharesTheWorkerOneAtATime) {
  constexpr int kTenants = 6;
  constexpr int kSteps = 50;
  std::array<int, kTenants> steps{};  // Only the worker guards it.
  std::atomic<int> inside = 0;
  std::vector<std::jthread> callers;
  for (int i = 0; i < kTenants; ++i) {
    callers.emplace_back([&, i] {
      runtime_->Call([&] {
        // None can finish unless all the others get their steps in.
        while (std::ranges::min(steps) < kSteps) {
          EXPECT_EQ(++inside, 1);
          ++steps[i];
          --inside;
          i % 2 == 0 ? Runtime::Yield() : Runtime::Aside([] {});
        }
      });
    });
  }
}

TEST_F(WorkerTest, ABusyTenantIsAskedForItsMemoryOnlyOnceItIsDone) {
  const auto owner = Idle();
  bool given = false;
  runtime_->Call(*owner, [&] { runtime_->OfferMemory(&given, [&] { return !std::exchange(given, true); }); });
  const std::jthread held = HoldAside(*owner);
  int tries = 0;
  const auto allocate = [&] {
    if (++tries == 3) device_.Release();
    return given ? absl::OkStatus() : absl::ResourceExhaustedError("full");
  };
  runtime_->Call([&] { EXPECT_EQ(runtime_->Allocate(allocate), absl::OkStatus()); });
  EXPECT_GT(tries, 3);
  device_.Release();
}

TEST_F(WorkerTest, ATenantIsNotAskedForTheMemoryThatItIsUsing) {
  const auto owner = Idle();
  bool given = false;
  runtime_->Call(*owner, [&] {
    runtime_->OfferMemory(&given, [&] { return !std::exchange(given, true); });
    EXPECT_FALSE(runtime_->Allocate([] { return absl::ResourceExhaustedError("full"); }).ok());
  });
  EXPECT_FALSE(given);
}

TEST_F(WorkerTest, StoppingWaitsForWorkThatIsAside) {
  bool finished = false;
  device_.Hold("long");
  runtime_->Wake(std::make_shared<Lodger>([&] {
    finished = Runtime::Aside([&] { return device_.Enter({"long"}); }).ok();
    return Needs{};
  }));
  device_.AwaitCalls("long", 1);
  const std::jthread releaser([&] { device_.Release(); });
  runtime_.reset();
  EXPECT_TRUE(finished);
}

TEST_F(CoreTest, ARunIsServedWhileAnotherIsInALongQuestion) {
  device_.aside = {"WaitAnswer"};
  const auto big = Open("run");
  const auto small = Open("small");
  FakeWriter big_writer = Writer();
  FakeWriter small_writer = Writer("writer", std::nullopt, "small");
  ASSERT_TRUE(big_writer.Fate(FourRows(1)).ok());
  device_.Hold("WaitAnswer");
  Pending<Answer> answer;
  big->Ask({.cuts = 2}, answer.reply());
  device_.AwaitCalls("WaitAnswer", 1);
  big_writer.Send(FourRows(2));
  for (int batch = 1; batch <= 20; ++batch) {
    ASSERT_TRUE(small_writer.Fate(FourRows(batch)).ok());
    EXPECT_EQ(Read(*small).rows, 4 * batch);
  }
  device_.Release();
  EXPECT_EQ(answer.Get().value().revision->progress().rows, 4);
  EXPECT_EQ(ReadAfterQueue(*big).rows, 8);
}

TEST_F(CoreTest, AfterAQuestionAsideTheRunsOwnWaitingBatchesGoBeforeItsNextOne) {
  device_.aside = {"WaitAnswer"};
  const auto run = Open();
  FakeWriter writer = Writer();
  device_.Hold("WaitAnswer");
  Pending<Answer> first;
  Pending<Answer> second;
  run->Ask({.cuts = 2}, first.reply());
  device_.AwaitCalls("WaitAnswer", 1);
  run->Ask({.cuts = 2}, second.reply());
  for (uint64_t sequence = 1; sequence <= 3; ++sequence) writer.Send(FourRows(sequence));
  const auto outlast = [](int ms) {
    const Time end = Clock::now() + std::chrono::milliseconds(ms);
    Eventually([&] { return Clock::now() > end; });
  };
  outlast(300);
  device_.Hold("Append");
  device_.AwaitCalls("Append", 1);
  outlast(10);  // The turn ends with batches left.
  device_.Release();
  EXPECT_EQ(first.Get().value().revision->progress().rows, 0);
  EXPECT_EQ(second.Get().value().revision->progress().rows, 12);
}

// Before glibc 2.30, that is where a condition variable waits.
TEST(ClockTest, NeverFitsOnTheSystemsClock) {
  using System = std::chrono::system_clock;
  EXPECT_LT(kNever - Clock::now(), System::time_point::max() - System::now());
}

TEST_F(CoreTest, ARunOpensWhileTheDeletionOfAnotherWaitsForItsQuestion) {
  device_.aside = {"WaitAnswer"};
  const auto big = Open();
  device_.Hold("WaitAnswer");
  Pending<Answer> answer;
  big->Ask({.cuts = 2}, answer.reply());
  device_.AwaitCalls("WaitAnswer", 1);
  Pending<Done> deleted;
  registry_->Delete("run", deleted.reply());
  Open("new");
  EXPECT_FALSE(deleted.reply().Sent());
  device_.Release();
  EXPECT_TRUE(answer.Get().ok());
  EXPECT_TRUE(deleted.Get().ok());
}

}  // namespace
}  // namespace recmeter::server
