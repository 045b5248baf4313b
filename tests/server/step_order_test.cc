// The order in which the batches of a job's ranks enter its window. seeded_order_test.cc adds delays and kills.

#include "tests/server/storage_fixture.h"

namespace recmeter::server {
namespace {

using testing::ElementsAre;

class StepOrderTest : public StorageTest {
 protected:
  // No rank becomes late unless a test has it so.
  StepOrderTest() { limits_.rank_wait = std::chrono::hours(1); }

  void Launch(uint32_t world_size, uint32_t joining) {
    Begin();
    world_size_ = world_size;
    while (writers_.size() < joining) Join();
  }
  void Launch(uint32_t world_size) { Launch(world_size, world_size); }

  void Join() {
    const auto rank = static_cast<uint32_t>(writers_.size());
    writers_.emplace_back();
    sequences_.push_back(0);
    Connect(rank);
  }

  void Connect(uint32_t rank) {
    writers_[rank] = std::make_unique<FakeWriter>(
        *registry_,
        server::Join{.run = "run", .writer_id = absl::StrCat(rank), .membership = RankOf(rank, world_size_)});
  }

  // Sends the rows of `seed`, and does not wait for their fate.
  void Offer(uint32_t rank, int64_t step, uint64_t seed, std::optional<int64_t> updates = std::nullopt) {
    BatchPart part = PartOf(RowsOf(seed), ++sequences_[rank], step);
    part.step_updates = updates;
    writers_[rank]->Send(std::move(part));
  }

  // What differs from the batches of these seeds in this order, once all that was sent has reached the worker.
  std::string Differences(const std::vector<uint64_t>& seeds) {
    ReadAfterQueue(*Find());
    test::Rows stream;
    for (const uint64_t seed : seeds) Extend(stream, RowsOf(seed));
    return Mismatches(stream);
  }

  Pending<Reading> Compute(uint32_t rank, int64_t step, int64_t updates = 1) {
    const StepWait wait{.step = step, .attempt = 1, .deadline = kNever, .updates = updates, .reads = 1, .rank = rank};
    return BeginRead(*Find(), {.step_wait = wait});
  }

  absl::Status Release(const StepWait& wait) {
    Pending<Done> done;
    Find()->Release(wait, done.reply());
    return done.Get().status();
  }

  uint32_t world_size_ = 0;
  std::vector<std::unique_ptr<FakeWriter>> writers_;
  std::vector<uint64_t> sequences_;
};

TEST_F(StepOrderTest, FastRankWaitsAndAStepEntersOnceEveryRankHasSentIt) {
  Launch(3, /*joining=*/2);
  for (int step = 1; step <= 3; ++step) Offer(1, 100 * step, 10 * step + 1);
  for (int step = 1; step <= 3; ++step) Offer(0, 100 * step, 10 * step);
  EXPECT_EQ(Differences({}), "");
  Join();
  Offer(2, 100, 12);
  Offer(2, 200, 22);
  EXPECT_EQ(Differences({10, 11, 12, 20, 21, 22}), "");
  Offer(2, 300, 32);
  EXPECT_EQ(Differences({10, 11, 12, 20, 21, 22, 30, 31, 32}), "");
  EXPECT_EQ(Now().late_rows, 0);
}

TEST_F(StepOrderTest, RanksTakeTurnsAtTheUpdatesOfAStepAndPiecesStayTogether) {
  Launch(2);
  Offer(1, 7, 4, 1);
  Offer(1, 7, 6, 2);
  Offer(0, 7, 1, 0);
  Offer(0, 7, 2, 0);
  EXPECT_EQ(Differences({1, 2}), "");
  Offer(0, 7, 3, 1);
  Offer(0, 7, 5, 2);
  EXPECT_EQ(Differences({1, 2, 3, 4, 5, 6}), "");
  EXPECT_EQ(Now().late_rows, 0);
}

TEST_F(StepOrderTest, RankThatDroppedOrClosedIsNotWaitedFor) {
  Launch(2);
  for (int step = 1; step <= 4; ++step) Offer(1, step, step);
  writers_[0]->Report({.step = 2, .dropped = {.batches = 2, .rows = 20}});
  EXPECT_EQ(Differences({1, 2}), "");
  writers_[0]->Report({.closed = true});
  EXPECT_EQ(Differences({1, 2, 3, 4}), "");
}

TEST_F(StepOrderTest, ComputeDoesNotWaitForABatchOfALaterStep) {
  Launch(2);
  Offer(0, 100, 1);
  Offer(0, 200, 3);
  Offer(1, 150, 2);
  const Reading reading = Compute(1, 150).Get().value();
  EXPECT_FALSE(reading.incomplete);
  EXPECT_EQ(reading.snapshot.progress().rows, 20);
}

TEST_F(StepOrderTest, RankWithMoreUpdatesDoesNotWaitForOneThatComputesTheSameStep) {
  Launch(2);
  Offer(0, 1, 1);
  for (const uint64_t seed : {2, 3, 4}) Offer(1, 1, seed);
  EXPECT_FALSE(Compute(0, 1).Get().value().incomplete);
  EXPECT_EQ(Differences({1, 2}), "");
  ASSERT_EQ(Release({.step = 1, .deadline = kNever, .updates = 3, .reads = 1, .rank = 1}), absl::OkStatus());
  EXPECT_FALSE(Compute(1, 1, /*updates=*/3).Get().value().incomplete);
  EXPECT_EQ(Differences({1, 2, 3, 4}), "");
  // Neither has become late by that.
  Offer(1, 2, 6);
  Offer(0, 2, 5);
  EXPECT_EQ(Differences({1, 2, 3, 4, 5, 6}), "");
  EXPECT_EQ(Now().late_rows, 0);
}

TEST_F(StepOrderTest, RankWithMoreStepsDoesNotWaitForOneThatAwaitsItsEvaluation) {
  Launch(2);
  Offer(0, 1, 1);
  for (int step = 1; step <= 3; ++step) Offer(1, step, 1 + step);
  writers_[1]->Send(FourRows(++sequences_[1], EvaluationTarget{"valid"}));
  Pending<Reading> first;
  Pending<Reading> second;
  Find()->FinishEvaluation({.evaluation = {1, {"valid"}}, .rank = 0, .deadline = kNever}, first.reply());
  EXPECT_EQ(Differences({1, 2, 3, 4}), "");
  Find()->FinishEvaluation({.evaluation = {1, {"valid"}}, .rank = 1, .submitted_rows = 4, .deadline = kNever},
                           second.reply());
  EXPECT_EQ(first.Get().value().snapshot.progress().rows, 4);
  Offer(1, 4, 5);
  EXPECT_EQ(Differences({1, 2, 3, 4}), "");
}

TEST_F(StepOrderTest, SilentRankIsGivenUpOnAndItsLateRowsAreCountedAndKept) {
  limits_.rank_wait = std::chrono::milliseconds(50);
  Launch(2, /*joining=*/1);
  ASSERT_TRUE(writers_[0]->Settle(PartOf(RowsOf(1), ++sequences_[0], 1)));
  Offer(0, 2, 2);
  Offer(0, 3, 3);
  EXPECT_EQ(Differences({1, 2, 3}), "");
  EXPECT_THAT(Now().AbsentRanks(), ElementsAre(1));
  Join();
  for (int step = 1; step <= 3; ++step) Offer(1, step, 3 + step);
  EXPECT_EQ(Differences({1, 2, 3, 4, 5, 6}), "");
  writers_.clear();
  Restart();
  EXPECT_EQ(Now().late_rows, 20);
  EXPECT_EQ(Now().ranks[1].late_rows, 20);
  EXPECT_FALSE(Now().LacksRows());
  ASSERT_EQ(Reset(), absl::OkStatus());
  EXPECT_EQ(Now().late_rows, 0);
}

TEST_F(StepOrderTest, ReleasedRankGoesOnAndTheLateOneIsWaitedForOnceItHasCaughtUp) {
  Launch(2);
  Offer(0, 1, 1);
  Offer(0, 2, 2);
  ASSERT_EQ(Release({.step = 1, .deadline = Clock::now(), .rank = 0}), absl::OkStatus());
  Offer(1, 1, 3);
  Offer(0, 3, 4);
  EXPECT_EQ(Differences({1, 2, 3, 4}), "");
  Offer(1, 3, 5);
  Offer(0, 4, 6);
  EXPECT_EQ(Differences({1, 2, 3, 4, 5}), "");
  ASSERT_EQ(Release({.step = 4, .deadline = Clock::now() + std::chrono::milliseconds(30), .rank = 0}),
            absl::OkStatus());
  Eventually([&] { return Now().rows == 60; });
  EXPECT_EQ(Now().late_rows, 10);
  EXPECT_THAT(Release({.rank = 2}), Fails(absl::StatusCode::kInvalidArgument, "world size of 2"));
  EXPECT_THAT(Release({.attempt = 2, .rank = 0}), Fails(absl::StatusCode::kNotFound, "has not begun"));
}

TEST_F(StepOrderTest, RankWhoseBatchWaitsForTheWorkerIsNotLate) {
  Launch(2);
  Offer(0, 1, 1);
  Offer(1, 1, 2);
  Offer(1, 2, 4);
  EXPECT_EQ(Differences({1, 2}), "");
  std::promise<void> goes_on;
  Find()->Post({.work = [&](RunState& /*state*/) { goes_on.get_future().wait(); }});
  Pending<Done> released;
  Find()->Release({.step = 2, .deadline = Clock::now(), .rank = 1}, released.reply());
  Offer(0, 2, 3);
  goes_on.set_value();
  ASSERT_TRUE(released.Get().ok());
  EXPECT_EQ(Differences({1, 2, 3, 4}), "");
  EXPECT_EQ(Now().late_rows, 0);
}

TEST_F(StepOrderTest, RankIsExcusedOnlyForTheBatchesThatItHadSentInTime) {
  Launch(2);
  for (int step = 1; step <= 3; ++step) Offer(1, step, 10 + step);
  writers_[0]->ShowUnreadThrough(1);
  ASSERT_EQ(Release({.step = 3, .deadline = Clock::now(), .rank = 1}), absl::OkStatus());
  writers_[0]->ShowUnreadThrough(3);
  EXPECT_EQ(Differences({}), "");
  Offer(0, 1, 1);
  Eventually([&] { return Now().rows == 40; });
  EXPECT_EQ(Differences({1, 11, 12, 13}), "");
}

TEST_F(StepOrderTest, RankThatSendsOnlyOnceTheOthersAreInIsNotWaitedForAtEveryStep) {
  constexpr int kSteps = 100;
  limits_.rank_wait = std::chrono::milliseconds(500);  // Far longer than a step takes on a busy machine.
  Launch(2);
  int long_waits = 0;
  for (int step = 1; step <= kSteps; ++step) {
    const Time start = Clock::now();
    for (const uint32_t rank : {0, 1}) ASSERT_TRUE(writers_[rank]->Settle(PartOf(RowsOf(step), step, step)));
    long_waits += Clock::now() - start >= limits_.rank_wait ? 1 : 0;
  }
  EXPECT_LT(long_waits, kSteps / 2);
}

TEST_F(StepOrderTest, HeldBatchesThatAreSentAgainCountOnce) {
  Launch(2);
  for (int pass = 0; pass < 2; ++pass) {
    sequences_[1] = 0;
    Offer(1, 1, 2);
    Offer(1, 2, 4);
    if (pass == 0) Connect(1);
  }
  Offer(0, 1, 1);
  Offer(0, 2, 3);
  EXPECT_EQ(Differences({1, 2, 3, 4}), "");
}

TEST_F(StepOrderTest, RanksOfALargeJobShareTheRoomForHeldBatches) {
  limits_.stream_queue_bytes = 10'000;  // Ten batches.
  Launch(64, /*joining=*/1);
  int sent = 0;
  for (; writers_[0]->IsReading(); ++sent) Offer(0, 1 + sent, 1);
  EXPECT_EQ(sent, 5);
}

TEST_F(StepOrderTest, CheckpointBehindHeldBatchesOutlivesItsAttempt) {
  Launch(2, /*joining=*/1);
  Offer(0, 1, 1);
  writers_[0]->Report({.checkpoint_steps = {1}});
  Offer(0, 2, 2);
  writers_.clear();
  EXPECT_FALSE(ReadAfterQueue(*Find()).ranks[0].connected);
  const FakeWriter resumed = Writer("resumed", RankOf(0, 2));
  EXPECT_THAT(Now().checkpoints->kept, ElementsAre(Checkpoint{1, 1}));
  EXPECT_THAT(Rewind({1, 1}).value().short_ranks, ElementsAre(1));
  EXPECT_EQ(Differences({1}), "");
}

TEST_F(StepOrderTest, WriterThatIsNoRankPassesHeldBatchesAndAStopEndsTheirStreams) {
  Launch(2);
  Offer(0, 1, 1);
  FakeWriter plain = Writer("plain");
  ASSERT_TRUE(plain.Settle(PartOf(RowsOf(2), 1)));
  EXPECT_EQ(Differences({2}), "");
  Runtime& runtime = Find()->runtime();
  Find()->Close(absl::UnavailableError("stopping"));
  EXPECT_THAT(writers_[0]->EndStatus(), Fails(absl::StatusCode::kUnavailable, "stopping"));
  EXPECT_EQ(writers_[0]->last().accepted_through, 0);
  EXPECT_EQ(runtime.counters().queued_batches.Get(), 0);
}

}  // namespace
}  // namespace recmeter::server
