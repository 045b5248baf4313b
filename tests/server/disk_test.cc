// A disk that is full, limited or failing.

#include "tests/server/storage_fixture.h"

namespace recmeter::server {
namespace {

using absl::StatusCode;

constexpr int64_t kNoLimit = INT64_MAX;

TEST_F(StorageTest, FullDiskEndsTheStreamAndTheBatchCanBeSentAgain) {
  Begin();
  uint64_t next = 1;
  for (const bool announced : {true, false}) {
    for (int64_t room = 0; room < 6'000; room += 250) {
      FakeWriter writer = Writer();
      ASSERT_EQ(writer.last().accepted_through, next - 1);
      int64_t used = 0;
      for (const auto& [path, contents] : files_.Contents()) used += std::ssize(contents);
      files_.SetCapacity(used + room, announced);
      for (; writer.Settle(PartOf(RowsOf(next), next)); ++next) {
      }
      EXPECT_THAT(writer.EndStatus(), Fails(StatusCode::kResourceExhausted, announced ? "disk is full" : "No space"));
      ReadAfterQueue(*Find());
      EXPECT_EQ(Mismatches(Batches(1, next - 1)), "");
      files_.SetCapacity(kNoLimit, announced);
    }
  }
  Crash(/*power_cut=*/true);
  EXPECT_GT(next, 20);
  EXPECT_EQ(Mismatches(Batches(1, next - 1)), "");
  EXPECT_EQ(Now().refused.batches, 0);
}

TEST_F(StorageTest, DiskLimitRefusesUntilAResetMakesRoom) {
  limits_.disk_bytes = 100'000;
  Restart();
  Open("run", 1'000'000);
  uint64_t next = 1;
  FakeWriter refused = Writer();
  for (; refused.Settle(PartOf(RowsOf(next), next)); ++next) {
  }
  EXPECT_THAT(refused.EndStatus(), Fails(StatusCode::kResourceExhausted, "--max-disk-bytes is 100000"));
  EXPECT_EQ(Mismatches(Batches(1, next - 1)), "");
  ASSERT_EQ(Reset(), absl::OkStatus());
  Eventually([&] { return folder_->log_bytes() < 10'000; });
  FakeWriter writer = Writer();
  Send(writer, next, next);
  EXPECT_EQ(Mismatches(sent_), "");
}

TEST_F(StorageTest, RunsKeepGoingUnderALimitThatIsLessThanASegment) {
  LeaveRoom(40'000);
  Begin();
  Open("other", kWindowRows);
  FakeWriter writer = Writer("w", RankOf(0, 1));
  FakeWriter other = Writer("w", std::nullopt, "other");
  for (uint64_t sequence = 1; sequence <= 200; ++sequence) {
    ASSERT_NO_FATAL_FAILURE(Send(writer, sequence, sequence));
    ASSERT_TRUE(other.Settle(FourRows(sequence))) << other.EndStatus();
    ASSERT_LT(folder_->log_bytes(), 43'000);
  }
  EXPECT_EQ(Mismatches(sent_), "");
}

TEST_F(StorageTest, FilesThatAnotherRunHasLetGoOfCostNeitherABatchNorACheckpoint) {
  LeaveRoom(60'000);
  Begin();
  Open("other", kWindowRows);
  std::promise<void> end;
  folder_->syncer().RunAt(Time(), [ended = end.get_future().share()] { ended.wait(); });
  FakeWriter writer = Writer("w", RankOf(0, 1));
  FakeWriter other = Writer("w", std::nullopt, "other");
  Send(writer, 1, 5);
  writer.Report({.checkpoint_steps = {5}});
  // The other run fills the limit, nearly all with files that wait for a sync.
  for (uint64_t sequence = 1; folder_->log_bytes() < 59'000; ++sequence) {
    ASSERT_TRUE(other.Settle(FourRows(sequence))) << other.EndStatus();
  }
  Send(writer, 6, 20);
  EXPECT_THAT(Now().checkpoints->kept, testing::ElementsAre(Checkpoint{1, 5}));
  end.set_value();
}

TEST_F(StorageTest, RunKeepsGoingOnADiskWithLessRoomThanASegment) {
  LeaveRoom(22'000, /*on_disk=*/true);  // Less than the manual asks for.
  Begin();
  // The rank that never comes holds segments back too.
  FakeWriter writer = Writer("w", RankOf(0, 2));
  Send(writer, 1, 300);
  EXPECT_EQ(Mismatches(Batches(1, 300)), "");
}

TEST_F(StorageTest, LogDoesNotGrowWithTheJobWhileSyncsLag) {
  scores_ = test::Scores::kFewLevels;
  Begin();
  std::promise<void> end;
  folder_->syncer().RunAt(Time(), [ended = end.get_future().share()] { ended.wait(); });
  const test::Rows rows = RowsOf(1, 100'000);  // 2 MB, and a segment.
  int64_t most_bytes = 0;
  {
    FakeWriter writer = Writer();
    for (uint64_t sequence = 1; sequence <= 30; ++sequence) {
      EXPECT_TRUE(writer.Settle(PartOf(rows, sequence)));
      most_bytes = std::max<int64_t>(most_bytes, folder_->log_bytes());
    }
    end.set_value();
    ASSERT_TRUE(writer.Sync());
  }
  EXPECT_GT(most_bytes, 4 << 20);  // Files did wait.
  EXPECT_LT(most_bytes, 12 << 20);
  Crash(/*power_cut=*/true);
  EXPECT_EQ(Now().rows, 3'000'000);
}

TEST(SegmentSizingTest, YoungSegmentGoesOnOnlyAsFarAsItsWindowAllows) {
  SegmentSizing sizing{.most_bytes = 64 << 20, .keep_checkpoints = 3, .tasks = 1, .opening_bytes = 250'000};
  const auto is_full = [&](int64_t bytes, bool is_young) { return sizing.IsFull(bytes, bytes, is_young); };
  sizing.window_bytes = 80'000'000;
  EXPECT_TRUE(is_full(30'000'000, false));
  EXPECT_FALSE(is_full(30'000'000, true));
  sizing.window_bytes = 800'000;
  EXPECT_TRUE(is_full(1 << 20, true));
}

TEST_F(StorageTest, FailedSyncTakesTheRunBackToTheLastGoodOne) {
  Begin();
  {
    FakeWriter first = Writer();
    Send(first, 1, 3);
    ASSERT_TRUE(first.Sync());
    Send(first, 4, 12);
    files_.FailNextSync();
    ASSERT_FALSE(first.Sync());
    EXPECT_EQ(first.last().durable_through, 3);
    EXPECT_THAT(first.EndStatus(), Fails(StatusCode::kUnavailable, "Input/output error"));

    FakeWriter second = Writer();
    EXPECT_EQ(second.last().accepted_through, 3);
    EXPECT_EQ(Mismatches(Batches(1, 3)), "");
    Send(second, 4, 5);
    ASSERT_TRUE(second.Sync());
  }
  Crash(/*power_cut=*/true);
  EXPECT_EQ(Mismatches(Batches(1, 5)), "");
}

}  // namespace
}  // namespace recmeter::server
