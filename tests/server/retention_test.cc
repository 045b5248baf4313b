// What a log lets go of, and that all it keeps still works. crash_test.cc mixes this with crashes at random.

#include "tests/server/storage_fixture.h"

namespace recmeter::server {
namespace {

using absl::StatusCode;

class RetentionTest : public StorageTest {
 protected:
  RetentionTest() { scores_ = test::Scores::kFewLevels; }

  void SendAndCheckpoint(FakeWriter& writer, uint64_t first, uint64_t last) {
    Send(writer, first, last);
    writer.Report({.checkpoint_steps = {static_cast<int64_t>(last)}});
  }

  // A job of 40 steps with a checkpoint at step 10.
  void BeginWithAHole() {
    Begin();
    FakeWriter writer = Writer("first", RankOf(0, 1));
    SendAndCheckpoint(writer, 1, 10);
    Send(writer, 11, 40);
  }

  // How many are in the run's files, once those that it has let go of are gone.
  int64_t StoredBatches(bool of_evaluations = false) {
    Stop();
    int64_t batches = 0;
    for (const auto& [path, contents] : files_.Contents()) {
      const size_t slash = path.rfind('/');
      const std::optional<uint64_t> number = SegmentOfName(path.substr(slash + 1));
      if (!number) continue;
      SegmentReader reader = SegmentReader::Open(files_, path.substr(0, slash), *number).value();
      for (int record = 0; const std::optional<RawRecord> raw = reader.Next().value(); ++record) {
        if (record < 2) continue;
        const std::optional<Entry> entry = DecodeRecord(raw->fields).value().entry;
        batches += entry && entry->evaluation.has_value() == of_evaluations;
      }
    }
    Restart();
    return batches;
  }

  absl::StatusOr<Rewound> ResumeAt(Checkpoint checkpoint) {
    Writer(absl::StrCat("resumed ", ++resumes_), RankOf(0, 1));
    return Rewind(checkpoint);
  }

  int resumes_ = 0;
};

TEST_F(RetentionTest, LogHoldsAFewWindowsHoweverLongTheJob) {
  Begin();
  for (uint64_t step = 0; step < 300; step += 50) {
    {
      FakeWriter writer = Writer("job", RankOf(0, 1));
      Send(writer, step + 1, step + 50);
      if (step < 150) writer.Report({.checkpoint_steps = {static_cast<int64_t>(step + 50)}});
      writer.Sync();
    }
    // A window is 5 batches and a segment 3. Each of the 4 windows may begin and end inside one.
    EXPECT_LE(StoredBatches(), 4 * (5 + 2 * 3) + 3) << step;
  }
  for (const int64_t step : {150, 100, 50}) {
    const size_t appends = device_.Calls("Append").size();
    EXPECT_FALSE(ResumeAt({1, step}).value().window_lost);
    EXPECT_LE(device_.Calls("Append").size() - appends, 5 + 2 * 3);
    Crash(/*power_cut=*/true);
    EXPECT_EQ(Mismatches(Batches(1, step)), "");
  }
}

TEST_F(RetentionTest, CheckpointJustBeforeTheNewestKeepsItsWindow) {
  options_.quiet = {};
  Begin();
  {
    FakeWriter writer = Writer("job", RankOf(0, 1));
    SendAndCheckpoint(writer, 1, 5);
    SendAndCheckpoint(writer, 6, 65);
    SendAndCheckpoint(writer, 66, 75);
    SendAndCheckpoint(writer, 76, 78);
    Send(writer, 79, 100);
  }
  LetItTidy();
  ASSERT_THAT(Now().checkpoints->kept, testing::Not(testing::Contains(Checkpoint{1, 75})));
  EXPECT_FALSE(ResumeAt({1, 75}).value().window_lost);
  EXPECT_EQ(Mismatches(Batches(1, 75)), "");
}

TEST_F(RetentionTest, RowsOfARankThatComesAfterTheHoleJoinTheCheckpoint) {
  LeaveRoom(100'000);  // Too little to wait for the slow rank.
  Begin();
  {
    FakeWriter fast = Writer("fast", RankOf(0, 2));
    SendAndCheckpoint(fast, 1, 20);
    Send(fast, 21, 200);
    FakeWriter slow = Writer("slow", RankOf(1, 2));
    Send(slow, 18, 200);
  }
  EXPECT_LT(StoredBatches(), 100);
  EXPECT_THAT(ResumeAt({1, 20}).value(), testing::FieldsAre(230, 0, testing::IsEmpty(), false));
  EXPECT_EQ(Mismatches(Batches(1, 20).Then(Batches(18, 20))), "");
}

TEST_F(RetentionTest, RewindAfterTheNewAttemptsRowsHaveGoneIsRefused) {
  BeginWithAHole();
  {
    FakeWriter second = Writer("second", RankOf(0, 1));
    Send(second, 41, 80);
  }
  EXPECT_THAT(Rewind({1, 10}).status(), Fails(StatusCode::kFailedPrecondition, "loaded too late"));
  EXPECT_EQ(Mismatches(Batches(1, 80)), "");
  ASSERT_EQ(ResumeAt({1, 10}).status(), absl::OkStatus());
  EXPECT_EQ(Mismatches(Batches(1, 10)), "");
}

TEST_F(RetentionTest, NewAttemptsRowsWaitForTheRankThatLoadsTheCheckpoint) {
  BeginWithAHole();
  FakeWriter early = Writer("early", RankOf(1, 2));
  Send(early, 11, 60);
  ASSERT_EQ(Rewind({1, 10}).status(), absl::OkStatus());
  EXPECT_EQ(Mismatches(Batches(1, 60)), "");
}

TEST_F(RetentionTest, RewindDoesWithoutLaterRowsOfAWriterWithoutMembershipThatAreGone) {
  Begin();
  {
    FakeWriter job = Writer("job", RankOf(0, 1));
    SendAndCheckpoint(job, 1, 10);
    Send(job, 11, 20);
    FakeWriter other = Writer("other");
    Send(other, 99, 99);
    Send(job, 21, 60);
  }
  ASSERT_EQ(ResumeAt({1, 10}).status(), absl::OkStatus());
  Restart();
  EXPECT_EQ(Mismatches(Batches(1, 10)), "");
}

TEST_F(RetentionTest, FinishedRunKeepsItsWindowsAndNoMoreThroughACrashAtEveryStep) {
  options_.segment_bytes = 40'000;  // The whole job lies in one.
  Begin();
  {
    FakeWriter writer = Writer("job", RankOf(0, 1));
    SendAndCheckpoint(writer, 1, 15);
    Send(writer, 16, 45);
    writer.Report({.closed = true});
    writer.Sync();
  }
  ASSERT_EQ(StoredBatches(), 45);
  CrashAtEveryStepOfTidying([&] {
    Restart();
    EXPECT_EQ(Mismatches(Batches(1, 45)), "");
    LetItTidy();
    EXPECT_EQ(StoredBatches(), 2 * 5);
    EXPECT_EQ(Mismatches(Batches(1, 45)), "");
    EXPECT_FALSE(ResumeAt({1, 15}).value().window_lost);
    EXPECT_EQ(Mismatches(Batches(1, 15)), "");
  });
}

TEST_F(RetentionTest, QuietRunKeepsItsWindowAndAQuarterWhereverItsSegmentsEnd) {
  options_.segment_bytes = 28'000;  // Almost a window.
  Restart();
  Open("run", 400);
  for (uint64_t step = 0; step < 160; step += 40) {
    options_.quiet = std::chrono::hours(1);
    Restart();
    {
      FakeWriter writer = Writer("job", RankOf(0, 1));
      Send(writer, step + 1, step + 40);
    }
    options_.quiet = {};
    Restart();
    LetItTidy();
    // Up to a quarter of a segment is too little to copy for, at each edge.
    EXPECT_LE(StoredBatches(), 50 + 2 * 10) << step;
  }
  EXPECT_EQ(Mismatches(sent_), "");
}

TEST_F(RetentionTest, EvaluationsRowsGoOnceItIsSealed) {
  options_.quiet = {};
  Restart();
  Open("run", 1'000);
  test::Rows evaluated;
  {
    FakeWriter writer = Writer("job", RankOf(0, 1));
    for (uint64_t step = 1; step <= 10; ++step) {
      Send(writer, 2 * step - 1, 2 * step - 1);
      BatchPart part = PartOf(RowsOf(step, 200), 2 * step);
      Extend(evaluated, RowsOf(step, 200));
      part.evaluation = {"valid", 0};
      ASSERT_TRUE(writer.Settle(std::move(part)));
    }
  }
  LetItTidy();
  EXPECT_EQ(StoredBatches(/*of_evaluations=*/true), 10);
  Pending<Reading> sealed;
  Find()->FinishEvaluation({{1, {"valid", 0}}, 0, 2'000, Clock::now()}, sealed.reply());
  ASSERT_TRUE(sealed.Get().ok());
  LetItTidy();
  EXPECT_EQ(StoredBatches(/*of_evaluations=*/true), 0);
  EXPECT_EQ(Mismatches(sent_), "");
  const Snapshot result = Find()->GetEvaluation({}).value().snapshot;
  EXPECT_EQ(test::Mismatches(result.progress().schema->plan(), evaluated, *result.totals), "");
}

TEST_F(RetentionTest, FileThatOnlyACheckpointNeedsIsMissedAtOnce) {
  BeginWithAHole();
  Restart();
  const std::map<std::string, std::string> segments = Segments();
  Stop();
  for (const auto& [path, contents] : segments) {
    ASSERT_TRUE(files_.Remove(path).ok());
    Restart();
    EXPECT_THAT(Find()->Damage(), Fails(StatusCode::kDataLoss, "out of service")) << path;
    Stop();
    files_.Edit(path, [whole = contents](std::string& bytes) { bytes = whole; });
  }
  Restart();
  EXPECT_EQ(ResumeAt({1, 10}).value().rows, 100);
}

TEST_F(RetentionTest, FinishedRunDoesNotGiveUpItsWindowToMakeRoomForItsOwnQuestion) {
  Begin();
  {
    FakeWriter writer = Writer("job", RankOf(0, 1));
    Send(writer, 1, 10);
    writer.Report({.closed = true});
    writer.Sync();
  }
  Restart();
  const auto ask = [&] {
    Pending<Answer> answer;
    Find()->Ask({.cuts = 2}, answer.reply());
    return answer.Get().status();
  };
  device_.FailNext("WaitAnswer", absl::ResourceExhaustedError("no scratch"));
  EXPECT_THAT(ask(), Fails(StatusCode::kResourceExhausted, "no scratch"));
  EXPECT_EQ(ask(), absl::OkStatus());
  EXPECT_EQ(Mismatches(Batches(1, 10)), "");
  EXPECT_EQ(faults_, 0);
}

TEST_F(RetentionTest, OtherRunGoesOnWhileARewindWaitsForTheDisk) {
  Begin();
  Open("other");
  {
    FakeWriter writer = Writer("job", RankOf(0, 1));
    SendAndCheckpoint(writer, 1, 10);
    Send(writer, 11, 20);
  }
  Writer("resumed", RankOf(0, 1));
  FakeWriter other = Writer("w", std::nullopt, "other");
  uint64_t reads = 0;
  // Each read lasts until the other run has taken a batch.
  files_.BeforeRead([&] { EXPECT_TRUE(other.Settle(FourRows(++reads))); });
  EXPECT_EQ(Rewind({1, 10}).status(), absl::OkStatus());
  files_.BeforeRead(nullptr);
  EXPECT_GT(reads, 2);
  EXPECT_EQ(Mismatches(Batches(1, 10)), "");
}

}  // namespace
}  // namespace recmeter::server
