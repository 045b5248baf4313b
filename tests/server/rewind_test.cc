// Checkpoints and rewinds. crash_test.cc mixes them with crashes.

#include <numeric>

#include "tests/server/storage_fixture.h"

namespace recmeter::server {
namespace {

using absl::StatusCode;
using testing::ElementsAre;

class RewindTest : public StorageTest {
 protected:
  void SetUp() override { Begin(); }

  // An attempt of one rank that sends these batches and checkpoints after some.
  void Job(uint64_t first, uint64_t last, const std::vector<int64_t>& checkpoints) {
    FakeWriter writer = Writer(absl::StrCat("job ", attempt_), RankOf(0, 1));
    for (uint64_t step = first; step <= last; ++step) {
      ASSERT_NO_FATAL_FAILURE(Send(writer, step, step));
      if (std::ranges::count(checkpoints, step) > 0) writer.Report({.checkpoint_steps = {static_cast<int64_t>(step)}});
    }
    writer.Sync();
    ReadAfterQueue(*Find());
  }

  absl::StatusOr<Rewound> Resume(Checkpoint checkpoint) {
    Writer(absl::StrCat("job ", ++attempt_), RankOf(0, 1));
    return Rewind(checkpoint);
  }

  // As if other runs took a little more of the limit, until the daemon stops.
  void Crowd() {
    folder_->log_bytes() += 300;
    crowded_bytes_ += 300;
  }

  int attempt_ = 1;
  int64_t crowded_bytes_ = 0;
};

TEST_F(RewindTest, ResumedJobEqualsAnUninterruptedOne) {
  Job(1, 90, {30});
  Crash(/*power_cut=*/true);
  EXPECT_EQ(Resume({1, 30}).value().rows, 300);
  EXPECT_EQ(Mismatches(Batches(1, 30)), "");
  Job(31, 80, {32});
  EXPECT_EQ(Resume({2, 32}).value().rows, 320);
  Crash(/*power_cut=*/true);
  Job(33, 34, {});
  EXPECT_EQ(Mismatches(Batches(1, 34)), "");
}

TEST_F(RewindTest, SameCheckpointServesOneAttemptAfterAnother) {
  Job(1, 50, {20, 40});
  for (int again = 0; again < 3; ++again) {
    ASSERT_EQ(Resume({1, 20}).status(), absl::OkStatus());
    EXPECT_EQ(Mismatches(Batches(1, 20)), "");
    EXPECT_THAT(Now().checkpoints->kept, ElementsAre(Checkpoint{1, 20}));
    Job(21, 60, {50});
  }
  EXPECT_THAT(Resume({1, 40}).status(), Fails(StatusCode::kFailedPrecondition, "superseded"));
}

TEST_F(RewindTest, RanksInterleaveAndOneIsFarAheadOfTheAnnouncement) {
  test::Rows kept;
  {
    FakeWriter slow = Writer("slow", RankOf(0, 3));
    FakeWriter fast = Writer("fast", RankOf(1, 3));
    FakeWriter stuck = Writer("stuck", RankOf(2, 3));
    Send(stuck, 1, 8);
    Send(slow, 1, 5);
    Send(fast, 1, 60);
    fast.Sync();
    Send(slow, 6, 10);
    slow.Report({.checkpoint_steps = {10}});
    Send(slow, 11, 30);
    kept = Batches(1, 8).Then(Batches(1, 5)).Then(Batches(1, 10)).Then(Batches(6, 10));
  }
  FakeWriter resumed = Writer("resumed", RankOf(0, 2));
  Send(resumed, 11, 11);
  EXPECT_THAT(Rewind({1, 10}, 0, 100).value(), testing::FieldsAre(280, 0, ElementsAre(2), false));
  Send(resumed, 12, 12);
  EXPECT_THAT(Rewind({1, 10}, 2, 100).value(), testing::FieldsAre(280, 20, ElementsAre(2), false));
  EXPECT_THAT(Rewind({1, 9}).status(), Fails(StatusCode::kFailedPrecondition, "already rewound"));
  EXPECT_EQ(Mismatches(kept.Then(Batches(11, 12))), "");
}

TEST_F(RewindTest, UnannouncedCheckpointWorksWhileTheLogReachesIt) {
  Job(1, 100, {});
  EXPECT_THAT(Resume({1, 10}).status(), Fails(StatusCode::kFailedPrecondition, "no longer reaches"));
  EXPECT_EQ(Mismatches(Batches(1, 100)), "");
  EXPECT_EQ(Resume({1, 99}).status(), absl::OkStatus());
  EXPECT_EQ(Mismatches(Batches(1, 99)), "");
}

TEST_F(RewindTest, BunchedCheckpointsDoNotPushOutTheOneBeforeThem) {
  Job(1, 90, {30, 60, 61, 62, 63});
  Writer("job 1", RankOf(0, 1)).Report({.checkpoint_steps = {61, 62}});
  Restart();
  EXPECT_THAT(Now().checkpoints->kept, ElementsAre(Checkpoint{1, 30}, Checkpoint{1, 60}, Checkpoint{1, 63}));
  EXPECT_FALSE(Resume({1, 61}).value().window_lost);
  EXPECT_EQ(Mismatches(Batches(1, 61)), "");
}

TEST_F(RewindTest, OldCheckpointKeepsItsLifetimeValuesThroughACrashAtEveryStep) {
  Job(1, 100, {20, 40, 60, 80, 100});
  bool answered = false;
  for (int steps = 0; !answered && !HasFailure(); ++steps) {
    Writer(absl::StrCat("job ", ++attempt_), RankOf(0, 1));
    Crash(/*power_cut=*/false);
    files_.DieAfter(steps);
    answered = Rewind({1, 20}).ok();
    Crash(/*power_cut=*/steps % 2 == 0);
    EXPECT_EQ(BeginRead(*Find()).Get().value().snapshot.totals->window_rows, Now().rows == 200 ? 0 : kWindowRows);
  }
  EXPECT_THAT(Resume({1, 20}).value(), testing::FieldsAre(200, 0, ElementsAre(), true));
  // Once the window has filled, nothing tells it from that of an uninterrupted job.
  Job(21, 25, {});
  Crash(/*power_cut=*/true);
  EXPECT_EQ(Mismatches(Batches(1, 25)), "");
}

TEST_F(RewindTest, RewindThatAPowerCutUndoesLeavesTheLaterCheckpoints) {
  Job(1, 160, {20, 40, 60, 80, 100, 120, 140, 160});
  Writer(absl::StrCat("job ", ++attempt_), RankOf(0, 1));
  Stop();
  const std::map<std::string, std::string> before = files_.Contents();
  int undone = 0;
  bool answered = false;
  for (int steps = 0; !answered && !HasFailure(); ++steps) {
    SCOPED_TRACE(steps);
    PutBack(before);
    Restart();
    files_.DieAfter(steps);
    answered = Rewind({1, 20}).ok();
    Crash(/*power_cut=*/true);
    if (Now().rows == 200) continue;
    ++undone;
    for (int64_t step = 160; step > 20; step -= 20) EXPECT_EQ(Resume({1, step}).status(), absl::OkStatus());
  }
  EXPECT_GT(undone, 3);
}

TEST_F(RewindTest, SupersededCheckpointStaysRefusedOnceTheLogHasLeftItsRewindBehind) {
  Job(1, 100, {20, 40, 60, 80, 100});
  ASSERT_TRUE(Resume({1, 20}).value().window_lost);
  Job(21, 24, {23});
  ASSERT_EQ(Resume({2, 23}).status(), absl::OkStatus());
  Job(24, 40, {});
  EXPECT_THAT(Resume({1, 40}).status(), Fails(StatusCode::kFailedPrecondition, "superseded"));
  EXPECT_EQ(Mismatches(Batches(1, 40)), "");
}

TEST_F(RewindTest, SupersededCheckpointStaysRefusedOnceItsRewindIsForgotten) {
  Job(1, 40, {20, 40});
  ASSERT_EQ(Resume({1, 20}).status(), absl::OkStatus());
  // This checkpoint has the rows of the one that the attempt began with.
  Writer("job 2", RankOf(0, 1)).Report({.checkpoint_steps = {20}});
  Job(21, 100, {40, 60, 80, 100});
  for (int again = 0; again < 40; ++again) ASSERT_EQ(Resume({2, 100}).status(), absl::OkStatus());
  Job(101, 160, {120, 140, 160});
  ASSERT_TRUE(Resume({2, 20}).value().window_lost);
  Job(21, 30, {});
  Restart();
  EXPECT_THAT(Resume({1, 40}).status(), Fails(StatusCode::kFailedPrecondition, "has expired"));
  EXPECT_EQ(Mismatches(Batches(1, 30)), "");
}

TEST_F(RewindTest, SavedLifetimeHasEachRanksRowsUpToTheCheckpointAndNoMore) {
  {
    FakeWriter slow = Writer("slow", RankOf(0, 2));
    FakeWriter fast = Writer("fast", RankOf(1, 2));
    for (uint64_t step = 20; step <= 100; step += 20) {
      Send(fast, step - 19, step);
      Send(slow, step - 19, step - 10);
      slow.Report({.checkpoint_steps = {static_cast<int64_t>(step - 10)}});
      Send(slow, step - 9, step);
    }
  }
  EXPECT_THAT(Resume({1, 10}).value(), testing::FieldsAre(200, 0, ElementsAre(), true));
  Job(11, 15, {});
  EXPECT_EQ(Mismatches(Batches(1, 10).Then(Batches(1, 15))), "");
}

TEST_F(RewindTest, CheckpointAtEveryStepTakesBoundedDiskAndAForgottenOneNamesTheKept) {
  std::vector<int64_t> steps(400);
  std::iota(steps.begin(), steps.end(), 1);
  Job(1, 400, steps);
  Restart();  // Files go after the sync that the job has waited for.
  const RunProgress now = Now();
  EXPECT_EQ(now.checkpoints->known.size(), 128 + 3);
  const auto is_no_segment = [](const auto& file) { return !file.first.ends_with(".log"); };
  EXPECT_LE(std::ranges::count_if(files_.Contents(), is_no_segment), 128 + 3);
  const int64_t forgotten =
      *std::ranges::find_if(steps, [&](int64_t step) { return !now.checkpoints->Knows({1, step}); });
  EXPECT_THAT(
      Resume({1, forgotten}).status(),
      Fails(StatusCode::kFailedPrecondition, "has expired, since --keep-checkpoints is 3; those kept are at step"));
  EXPECT_EQ(Resume({1, 1}).value().rows, 10);
}

TEST_F(RewindTest, RewindUndoesOnlyTheGapsAfterTheCheckpoint) {
  for (const int64_t checkpoint : {9, 11}) {
    {
      FakeWriter writer = Writer(absl::StrCat("job ", ++attempt_), RankOf(0, 1));
      Send(writer, 1, 9);
      writer.Report({.checkpoint_steps = {9}});
      Send(writer, 10, 10);
      writer.Report({.dropped = {1, 10}});
      Send(writer, 11, 11);
      writer.Report({.checkpoint_steps = {11}});
      Send(writer, 12, 30);
    }
    EXPECT_FALSE(Now().LacksRows());
    ASSERT_EQ(Resume({Now().attempt->number, checkpoint}).status(), absl::OkStatus());
    EXPECT_EQ(Now().LacksRows(), checkpoint == 11);
  }
}

TEST_F(RewindTest, ResetIsUndoneOnlyIfItCameAfterTheCheckpoint) {
  Job(1, 10, {});
  ASSERT_EQ(Reset(), absl::OkStatus());
  Job(11, 20, {15});
  ASSERT_EQ(Reset(), absl::OkStatus());
  EXPECT_EQ(Resume({1, 15}).value().rows, 50);
  EXPECT_EQ(Mismatches(Batches(11, 15)), "");
}

TEST_F(RewindTest, ResetAtTheCheckpointsStepGoesByTheirOrder) {
  Job(1, 10, {10});
  ASSERT_EQ(Reset(), absl::OkStatus());
  Job(11, 12, {});
  Restart();
  EXPECT_EQ(Resume({1, 10}).value().rows, 100);
  EXPECT_EQ(Mismatches(Batches(1, 10)), "");

  Job(11, 15, {});
  ASSERT_EQ(Reset(), absl::OkStatus());
  Writer("job 2", RankOf(0, 1)).Report({.checkpoint_steps = {15}});
  Job(16, 17, {});
  EXPECT_EQ(Resume({2, 15}).value().rows, 0);
}

TEST_F(RewindTest, ShortDiskExpiresOnlyTheOldestCheckpoint) {
  LeaveRoom(80'000);
  Restart();
  Job(1, 60, {10, 60});
  ASSERT_EQ(Now().checkpoints->kept.size(), 2);
  uint64_t step = 61;
  for (; Now().checkpoints->kept.size() == 2 && !HasFailure(); ++step) {
    Crowd();
    Job(step, step, {});
  }
  Crash(/*power_cut=*/true);
  EXPECT_EQ(Mismatches(Batches(1, step - 1)), "");
  ASSERT_EQ(Resume({1, 60}).status(), absl::OkStatus());
  EXPECT_EQ(Mismatches(Batches(1, 60)), "");
  EXPECT_THAT(Resume({1, 10}).value(), testing::FieldsAre(100, 0, ElementsAre(), true));
}

TEST_F(RewindTest, CheckpointFromBeforeAResetDoesNotPinAFullDisk) {
  LeaveRoom(22'000, /*on_disk=*/true);
  Restart();
  Job(1, 10, {10});
  ASSERT_EQ(Reset(), absl::OkStatus());
  Job(11, 200, {});
  EXPECT_EQ(Mismatches(Batches(11, 200)), "");
  EXPECT_TRUE(Now().checkpoints->kept.empty());
}

TEST_F(RewindTest, JobGoesOnFromACheckpointThatWasAboutToExpire) {
  LeaveRoom(60'000);
  Restart();
  Job(1, 10, {10});
  std::map<std::string, std::string> last_with_checkpoint;
  for (uint64_t step = 11; !Now().checkpoints->kept.empty() && !HasFailure(); ++step) {
    last_with_checkpoint = files_.Contents();
    Crowd();
    Job(step, step, {});
  }
  PutBack(last_with_checkpoint);
  limits_.disk_bytes -= crowded_bytes_;
  Restart();
  ASSERT_EQ(Resume({1, 10}).status(), absl::OkStatus());
  Job(11, 100, {});
  EXPECT_EQ(Mismatches(Batches(1, 100)), "");
}

TEST_F(RewindTest, BatchThatCannotFitCostsNoCheckpoint) {
  LeaveRoom(200'000);
  Restart();
  Job(1, 30, {10});
  FakeWriter writer = Writer();
  BatchPart huge = PartOf(RowsOf(1), 1);
  huge.storage_bytes = 200'000;
  EXPECT_THAT(writer.Fate(huge), Fails(StatusCode::kResourceExhausted, "--max-disk-bytes is 200000"));
  ASSERT_EQ(Resume({1, 10}).status(), absl::OkStatus());
  EXPECT_EQ(Mismatches(Batches(1, 10)), "");
}

TEST_F(RewindTest, RowsOfAWriterWithoutMembershipStay) {
  Job(1, 4, {2});
  FakeWriter writer = Writer();
  Send(writer, 9, 9);
  ASSERT_EQ(Resume({1, 2}).status(), absl::OkStatus());
  EXPECT_EQ(Mismatches(Batches(1, 2).Then(Batches(9, 9))), "");
}

TEST_F(RewindTest, CrashAtEveryStepLeavesTheRunRewoundOrNot) {
  Job(1, 12, {10});
  bool answered = false;
  for (int steps = 0; !answered && !HasFailure(); ++steps) {
    Writer(absl::StrCat("job ", ++attempt_), RankOf(0, 1));
    Restart();
    files_.DieAfter(steps);
    answered = Rewind({1, 10}).ok();
    Crash(/*power_cut=*/steps % 2 == 0);
    EXPECT_EQ(Mismatches(Batches(1, answered || Now().rows == 100 ? 10 : 12)), "") << steps;
  }
}

TEST_F(RewindTest, WrongRequestsChangeNothing) {
  Job(1, 4, {2});
  EXPECT_THAT(Rewind({1, 2}).status(), Fails(StatusCode::kFailedPrecondition, "not an attempt before"));
  Writer("next", RankOf(0, 1));
  for (const auto& [request, code] : {std::pair{RewindRequest{1, Now().run->id, {1, 2}}, StatusCode::kAborted},
                                      std::pair{RewindRequest{2, "another", {1, 2}}, StatusCode::kNotFound}}) {
    Pending<Rewound> rewound;
    Find()->Rewind(request, rewound.reply());
    EXPECT_EQ(rewound.Get().status().code(), code);
  }
  device_.FailNext("OpenWindow", absl::ResourceExhaustedError("no memory"));
  EXPECT_THAT(Rewind({1, 2}).status(), Fails(StatusCode::kResourceExhausted, "no memory"));
  EXPECT_EQ(Mismatches(Batches(1, 4)), "");
}

TEST_F(CoreTest, RewindNeedsADataFolder) {
  Pending<Rewound> rewound;
  Open()->Rewind({}, rewound.reply());
  EXPECT_THAT(rewound.Get().status(), Fails(StatusCode::kFailedPrecondition, "--data-dir"));
}

}  // namespace
}  // namespace recmeter::server
