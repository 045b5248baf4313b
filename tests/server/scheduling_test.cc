// Where and when the core uses its engines.

#include <thread>

#include "tests/server/core_fixture.h"

namespace recmeter::server {
namespace {

using absl::StatusCode;
using std::chrono::hours;
using std::chrono::milliseconds;

TEST_F(CoreTest, RunsGoToTheDeviceWithMostFreeMemory) {
  device_.free_rows = 1000;
  second_device_.free_rows = 1500;
  Start(/*devices=*/2);
  EXPECT_EQ(Open("a", 400)->runtime().device(), 1);
  EXPECT_EQ(Open("b", 400)->runtime().device(), 1);
  EXPECT_EQ(Open("c", 400)->runtime().device(), 0);
  Pending<Done> deleted;
  registry_->Delete("c", deleted.reply());
  ASSERT_TRUE(deleted.Get().ok());
  EXPECT_EQ(device_.Calls("~Window").size(), 1);
  EXPECT_EQ(Open("d", 400)->runtime().device(), 0);
}

TEST_F(CoreTest, RunsSpreadOverTheRuntimesOfADevice) {
  Start(/*devices=*/1, /*runtimes_per_device=*/3);
  for (const char* name : {"a", "b", "c", "d"}) Open(name);
  Pending<Done> deleted;
  registry_->Delete("c", deleted.reply());
  Open("e");
  std::vector<int> engines;
  for (const FakeDevice::Call& call : device_.Calls("OpenWindow")) engines.push_back(call.engine);
  EXPECT_THAT(engines, testing::ElementsAre(0, 1, 2, 0, 2));
}

TEST_F(CoreTest, RunThatDoesNotFitIsNotCreated) {
  device_.FailNext("OpenWindow", absl::ResourceExhaustedError("needs 7 bytes"));
  EXPECT_THAT(TryOpen("run").status(), Fails(StatusCode::kResourceExhausted, "needs 7 bytes"));
  EXPECT_TRUE(TryOpen("run").value().created);
  EXPECT_EQ(faults_, 0);
}

TEST_F(CoreTest, FloodingRunLetsAnotherHaveItsTurn) {
  Open("run", 100);
  Open("other", 200);
  FakeWriter flood = Writer();
  FakeWriter modest = Writer("writer", std::nullopt, "other");
  device_.Hold("Append");
  for (uint64_t sequence = 1; sequence <= 50; ++sequence) flood.Send(FourRows(sequence));
  device_.AwaitCalls("Append", 1);
  modest.Send(FourRows(1));
  // The flood's first batch outlasts its turn.
  const Time turn_over = Clock::now() + milliseconds(10);
  Eventually([&] { return Clock::now() > turn_over; });
  device_.Release();
  device_.AwaitCalls("Append", 51);
  EXPECT_EQ(device_.Calls("Append")[1].window_rows, 200);
}

TEST_F(CoreTest, WaitingBatchesAreFlushedTogether) {
  const auto run = Open();
  FakeWriter writer = Writer();
  device_.Hold("Append");
  for (uint64_t sequence = 1; sequence <= 200; ++sequence) writer.Send(FourRows(sequence));
  device_.Release();
  EXPECT_EQ(ReadAfterQueue(*run).rows, 800);
  EXPECT_LT(device_.Calls("Flush").size(), 100);
}

TEST_F(CoreTest, ALoneBatchIsLaunchedBeforeItIsAcknowledged) {
  const auto run = Open();
  FakeWriter writer = Writer();
  device_.Hold("Flush");
  writer.Send(FourRows(1));
  device_.AwaitCalls("Flush", 1);
  EXPECT_FALSE(writer.HasWrite());
  device_.Release();
  EXPECT_EQ(writer.TakeWrite().value().accepted_through, 1);
}

TEST_F(CoreTest, IngestAloneNeverWaitsForTheEngine) {
  device_.poll_lag = 0;
  const auto run = Open();
  FakeWriter writer = Writer();
  for (uint64_t sequence = 1; sequence <= 5; ++sequence) ASSERT_TRUE(writer.Fate(FourRows(sequence)).ok());
  Eventually([&] { return Read(*run, {.wanted = {"ne"}, .max_age = hours(1)}).rows == 20; });
  EXPECT_EQ(Read(*run, {.wanted = {"ne"}}).rows, 20);
  EXPECT_TRUE(device_.Calls("Wait streaming").empty());
  EXPECT_TRUE(device_.Calls("Wait full").empty());
}

TEST_F(CoreTest, LaggingTotalsGetTheProgressOfTheirOwnRevision) {
  device_.poll_lag = 6;  // Three batches.
  const auto run = Open();
  FakeWriter writer = Writer("writer", Membership{.world_size = 1});
  for (uint64_t sequence = 1; sequence <= 10; ++sequence) ASSERT_TRUE(writer.Fate(FourRows(sequence)).ok());
  Eventually([&] { return run->snapshots().Latest(Depth::kStreaming).totals->rows == 28; });
  const Snapshot snapshot = BeginRead(*run, {.wanted = {"ne"}, .max_age = hours(1)}).Get().value().snapshot;
  EXPECT_EQ(snapshot.progress().rows, 28);
  EXPECT_EQ(snapshot.progress().ranks.at(0).step, 7);
  EXPECT_GT(snapshot.revision->Age(), Duration::zero());
  EXPECT_EQ(Read(*run, {.wanted = {"ne"}}).ranks.at(0).step, 10);
}

TEST_F(CoreTest, TotalsThatEndInsideABatchAreNotPublished) {
  device_.poll_lag = 1;
  const auto run = Open();
  FakeWriter writer = Writer();
  for (uint64_t sequence = 1; sequence <= 10; ++sequence) {
    ASSERT_TRUE(writer.Fate(FourRows(sequence)).ok());
    run->runtime().Call([] {});  // The turn, with its Poll, is over.
    EXPECT_EQ(run->snapshots().Latest(Depth::kStreaming).totals->rows, 0);
  }
  EXPECT_EQ(Read(*run).rows, 40);
}

TEST_F(CoreTest, ReadersShareOneWaitAndNothingIsComputedTwice) {
  const auto run = Open();
  FakeWriter writer = Writer();
  ASSERT_TRUE(writer.Fate(FourRows(1)).ok());
  device_.Hold("Wait full");
  std::vector<Pending<Reading>> reads;
  for (int i = 0; i < 20; ++i) reads.push_back(BeginRead(*run));
  device_.AwaitCalls("Wait full", 1);
  EXPECT_EQ(Read(*run, {.max_age = hours(1)}).rows, 0) << "a cached read does not need the worker";
  device_.Release();
  for (Pending<Reading>& read : reads) EXPECT_EQ(read.Get().value().snapshot.totals->rows, 4);
  const FakeWriter rank = Writer("rank", Membership{.world_size = 1});
  EXPECT_EQ(Read(*run).ranks.size(), 1);
  EXPECT_EQ(device_.Calls("Wait full").size(), 1);
}

TEST_F(CoreTest, FullDepthIsOnlyForMetricsThatNeedIt) {
  const auto run = Open();
  FakeWriter writer = Writer();
  ASSERT_TRUE(writer.Fate(FourRows(1)).ok());
  Read(*run, {.wanted = {"window.auc", "ne"}});
  EXPECT_EQ(device_.Calls("Wait streaming").size(), 1);
  EXPECT_EQ(device_.Calls("Wait full").size(), 0);
  Read(*run, {.wanted = {"auc"}});
  EXPECT_EQ(device_.Calls("Wait full").size(), 1);
}

TEST_F(CoreTest, AfterALongPassWaitingBatchesGoBeforeTheNextOne) {
  const auto run = Open();
  FakeWriter writer = Writer();
  ASSERT_TRUE(writer.Fate(FourRows(1)).ok());
  device_.Hold("Wait full");
  Pending<Reading> first = BeginRead(*run);
  device_.AwaitCalls("Wait full", 1);
  writer.Send(FourRows(2));
  Pending<Reading> second = BeginRead(*run);
  writer.Send(FourRows(3));
  writer.Send(FourRows(4));
  const Time long_pass = Clock::now() + milliseconds(300);
  Eventually([&] { return Clock::now() > long_pass; });
  device_.Hold("Append");
  device_.AwaitCalls("Append", 2);
  const Time turn_over = Clock::now() + milliseconds(10);
  Eventually([&] { return Clock::now() > turn_over; });
  device_.Release();
  EXPECT_EQ(first.Get().value().snapshot.totals->rows, 4);
  EXPECT_EQ(second.Get().value().snapshot.totals->rows, 16);
}

TEST_F(CoreTest, AfterALongQuestionWaitingBatchesGoBeforeTheNextOne) {
  const auto run = Open();
  FakeWriter writer = Writer();
  ASSERT_TRUE(writer.Fate(FourRows(1)).ok());
  device_.Hold("WaitAnswer");
  Pending<Answer> first;
  Pending<Answer> second;
  run->Ask({.cuts = 2}, first.reply());
  device_.AwaitCalls("WaitAnswer", 1);
  run->Ask({.cuts = 2}, second.reply());
  writer.Send(FourRows(2));
  writer.Send(FourRows(3));
  const Time long_pass = Clock::now() + milliseconds(300);
  Eventually([&] { return Clock::now() > long_pass; });
  device_.Release();
  EXPECT_EQ(first.Get().value().revision->progress().rows, 4);
  EXPECT_EQ(second.Get().value().revision->progress().rows, 12);
}

TEST(PacerTest, SpacesOnlyPassesThatHeldUpABatch) {
  const auto at = [](int ms) { return Time(milliseconds(ms)); };
  Pacer pacer;
  EXPECT_LE(pacer.NextPass(pacer.PauseAfter(at(0), at(100), 1), true), at(100));
  pacer.BatchQueued();
  const Pacer::Pause pause = pacer.PauseAfter(at(100), at(200), 1);
  EXPECT_EQ(pacer.NextPass(pause, true), at(1000));
  EXPECT_EQ(pacer.NextPass(pacer.PauseAfter(at(100), at(200), 2), true), at(1800)) << "two runs divide the time";
  EXPECT_LE(pacer.NextPass({}, true), at(0)) << "another run owes nothing";
  pacer.BatchDone(at(210));
  EXPECT_EQ(pacer.NextPass(pause, true), at(260)) << "ingest has fallen quiet";
  pacer.BatchQueued();
  EXPECT_EQ(pacer.NextPass(pause, true), at(1000));
  EXPECT_EQ(pacer.NextPass(pause, false), at(260)) << "the batch waits for a busy run";
}

TEST(PacerTest, TimeToSpareEndsALongWaitThoughBatchesKeepComing) {
  const auto at = [](int ms) { return Time(milliseconds(ms)); };
  Pacer pacer;
  pacer.BatchQueued();
  Pacer::Pause pause = pacer.PauseAfter(at(0), at(300), 1);
  pacer.Idled(milliseconds(100));
  EXPECT_EQ(pacer.NextPass(pause, true), at(2700));
  pacer.Idled(milliseconds(50));
  EXPECT_LE(pacer.NextPass(pause, true), at(300));

  pause = pacer.PauseAfter(at(1000), at(1020), 1);
  pacer.Idled(milliseconds(99));
  EXPECT_EQ(pacer.NextPass(pause, true), at(1180)) << "a short pass waits for more than its half";
}

TEST_F(CoreTest, OneAcknowledgementStandsForSeveralBatchesOfABacklog) {
  const auto run = Open();
  FakeWriter writer = Writer();
  device_.Hold("Append");
  for (uint64_t sequence = 1; sequence <= 6; ++sequence) writer.Send(FourRows(sequence));
  device_.Release();
  EXPECT_EQ(writer.TakeWrite().value().accepted_through, 4);
  EXPECT_EQ(writer.TakeWrite().value().accepted_through, 6);
}

TEST_F(CoreTest, DeviceFaultEndsStreamsAndReadsAndAcknowledgesNothing) {
  const auto run = Open();
  FakeWriter writer = Writer();
  Pending<Reading> read = BeginRead(*run, {.step_wait = StepWait{.deadline = Clock::now() + hours(1)}});
  device_.FailNext("Append", absl::InternalError("illegal address"));
  EXPECT_THAT(writer.Fate(FourRows(1)), Fails(StatusCode::kUnavailable, "illegal address"));
  EXPECT_THAT(read.Get().status(), Fails(StatusCode::kUnavailable, "illegal address"));
  EXPECT_THAT(TryOpen("other").status(), Fails(StatusCode::kUnavailable, "illegal address"));
  EXPECT_EQ(faults_, 1);
}

TEST_F(CoreTest, FailedPassFailsOnlyItsReaders) {
  const auto run = Open();
  FakeWriter writer = Writer();
  ASSERT_TRUE(writer.Fate(FourRows(1)).ok());
  device_.FailNext("Wait full", absl::ResourceExhaustedError("no scratch"));
  EXPECT_THAT(BeginRead(*run).Get().status(), Fails(StatusCode::kResourceExhausted, "no scratch"));
  EXPECT_EQ(Read(*run).rows, 4);
  EXPECT_EQ(faults_, 0);
}

TEST_F(CoreTest, FailureToReopenForKeysLeavesTheRunUndecided) {
  const auto run = Open();
  FakeWriter writer = Writer();
  device_.FailNext("OpenWindow", absl::ResourceExhaustedError("needs 7 bytes"));
  EXPECT_THAT(writer.Fate(FourRows(1, std::nullopt, {1, 1, 2, 2})), Fails(StatusCode::kResourceExhausted, "7 bytes"));
  EXPECT_TRUE(writer.Fate(FourRows(2)).ok());
  EXPECT_EQ(Read(*run).rows, 4);
}

TEST_F(CoreTest, WritersReadersAndResetsAtOnceKeepEverySnapshotWhole) {
  device_.poll_lag = 2;
  Start(/*devices=*/1, /*runtimes_per_device=*/2);
  std::vector<std::jthread> threads;
  for (const std::string name : {"a", "b", "c"}) {
    const auto run = Open(name);
    for (uint32_t rank = 0; rank < 2; ++rank) {
      threads.emplace_back([this, name, rank] {
        FakeWriter writer = Writer(std::to_string(rank), Membership{.rank = rank, .world_size = 2}, name);
        for (uint64_t sequence = 1; sequence <= 200; ++sequence) EXPECT_TRUE(writer.Fate(FourRows(sequence)).ok());
      });
    }
    threads.emplace_back([run] {
      for (int i = 0; i < 60; ++i) {
        if (i % 20 == 19) run->Reset(Pending<Done>().reply());
        const Snapshot snapshot = BeginRead(*run, {.wanted = {"ctr"}, .max_age = hours(i % 2)}).Get().value().snapshot;
        int64_t rows = 0;
        for (const RankState& rank : snapshot.progress().ranks) rows += rank.rows;
        EXPECT_EQ(snapshot.progress().rows, rows);
        EXPECT_EQ(snapshot.totals->tasks[0].lifetime.term[kPositiveMass] * 2, rows);
      }
    });
  }
}

}  // namespace
}  // namespace recmeter::server
