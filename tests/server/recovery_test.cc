// What comes back from a data folder after a stop, a kill or a power cut.

#include "server/storage/segment.h"
#include "tests/server/storage_fixture.h"

namespace recmeter::server {
namespace {

using absl::StatusCode;
using testing::ElementsAre;

BatchPart ForEvaluation(BatchPart part) {
  part.evaluation = {"valid", 0};
  return part;
}

Pending<Reading> Finish(Run& run, uint32_t rank, int64_t submitted_rows) {
  Pending<Reading> pending;
  run.FinishEvaluation({{1, {"valid", 0}}, rank, submitted_rows, kNever - Duration(1)}, pending.reply());
  return pending;
}

TEST_F(StorageTest, KillLosesNothingThatWasAcknowledged) {
  Begin();
  RunProgress before;
  {
    FakeWriter writer = Writer("w", RankOf(1, 2));
    Send(writer, 1, 40);
    writer.Settle({.sequence = 41, .view = {.rows = 7}});
    writer.Report({.step = 77, .dropped = {.batches = 2, .rows = 9}});
    before = ReadAfterQueue(*Find());
    files_.DieAfter(-1);
  }
  Crash(/*power_cut=*/false);
  EXPECT_EQ(Mismatches(sent_), "");
  const RunProgress after = Now();
  EXPECT_EQ(after.run->id, before.run->id);
  EXPECT_EQ(after.run->create_time, before.run->create_time);
  EXPECT_GT(after.sequence, before.sequence);
  EXPECT_EQ(after.schema->config().grouping_keys, true);
  EXPECT_THAT(after.dropped, testing::FieldsAre(2, 9));
  EXPECT_THAT(after.refused, testing::FieldsAre(1, 7));
  EXPECT_THAT(after.ranks,
              ElementsAre(testing::FieldsAre(1, false, false, 77, 400, 9, 1, 9, false, false, 0, std::nullopt)));

  FakeWriter writer = Writer("w", RankOf(1, 2));
  EXPECT_EQ(writer.last().durable_through, 41);
  EXPECT_THAT(writer.last().refusals,
              ElementsAre(testing::FieldsAre(41, Fails(StatusCode::kInvalidArgument, "keys"), 7)));
  writer.Send(PartOf(RowsOf(40), 40));
  writer.Report({.dropped = {.batches = 2, .rows = 9}});
  const RunProgress repeated = ReadAfterQueue(*Find());
  EXPECT_EQ(repeated.rows, 400);
  EXPECT_EQ(repeated.dropped.rows, 9);
  EXPECT_EQ(repeated.attempt->number, 1);
}

TEST_F(StorageTest, BatchIsDurableOnlyOnceSynced) {
  Begin();
  FakeWriter writer = Writer();
  Send(writer, 1, 3);
  EXPECT_EQ(writer.last().durable_through, 0);
  ASSERT_TRUE(writer.Sync());
  EXPECT_EQ(writer.last().durable_through, 3);
}

TEST_F(StorageTest, LogIsSyncedAtTheInterval) {
  options_.sync_interval = std::chrono::milliseconds(5);
  Begin();
  FakeWriter writer = Writer();
  Send(writer, 1, 1);
  while (writer.last().durable_through == 0) ASSERT_TRUE(writer.TakeWrite());
}

TEST_F(StorageTest, FencedOutAttemptStaysFencedOut) {
  Begin();
  Writer("old", RankOf(0, 1));
  Writer("new", RankOf(0, 1));
  Restart();
  EXPECT_THAT(Writer("old", RankOf(0, 1)).EndStatus(), Fails(StatusCode::kAborted, "fenced out"));
}

TEST_F(StorageTest, SegmentsThatNothingNeedsAreDeleted) {
  Begin();
  FakeWriter writer = Writer("w", RankOf(0, 1));
  Send(writer, 1, 200);
  ASSERT_TRUE(writer.Sync());
  Eventually([&] { return Segments().size() <= 4; });
  ASSERT_EQ(Reset(), absl::OkStatus());
  Send(writer, 201, 210);
  ASSERT_TRUE(writer.Sync());
  Eventually([&] {
    int64_t bytes = 0;
    for (const auto& [path, contents] : Segments()) bytes += std::ssize(contents);
    return bytes == folder_->log_bytes();
  });
}

TEST_F(StorageTest, OpenEvaluationOutlivesTheWindowsSegmentsAndItsResultComesBack) {
  Begin();
  {
    FakeWriter first = Writer("a", RankOf(0, 2));
    FakeWriter second = Writer("b", RankOf(1, 2));
    first.Settle(ForEvaluation(PartOf(RowsOf(1), 1)));
    Finish(*Find(), 0, 10);
    for (uint64_t i = 2; i < 60; ++i) {
      Send(first, i, i);
      Send(second, i, i);
    }
    second.Sync();
  }
  Crash(/*power_cut=*/true);
  Writer("b", RankOf(1, 2)).Settle(ForEvaluation(PartOf(RowsOf(2), 60)));
  const Reading sealed = Finish(*Find(), 1, 10).Get().value();
  EXPECT_FALSE(sealed.incomplete);
  Crash(/*power_cut=*/true);
  for (const Reading& result : {sealed, Find()->GetEvaluation({}).value(), Finish(*Find(), 0, 10).Get().value()}) {
    const Snapshot& snapshot = result.snapshot;
    EXPECT_EQ(snapshot.progress().rows, 20);
    EXPECT_EQ(test::Mismatches(snapshot.progress().schema->plan(), Batches(1, 2), *snapshot.totals), "");
  }
  EXPECT_EQ(Mismatches(sent_), "");
}

TEST_F(StorageTest, NamesAreNeitherPathsNorSql) {
  const std::string name("../../x'); DROP TABLE runs;--\0\xff", 31);
  Restart();
  Open(name);
  Open("deleted");
  Pending<Done> deleted;
  registry_->Delete("deleted", deleted.reply());
  ASSERT_TRUE(deleted.Get().ok());
  Crash(/*power_cut=*/true);
  ASSERT_EQ(registry_->List()->size(), 1);
  EXPECT_EQ(Find(name)->Damage(), absl::OkStatus());
  const std::string folder = folder_->RunFolder(Find(name)->snapshots().Now()->progress().run->id);
  for (const auto& [path, contents] : files_.Contents()) EXPECT_THAT(path, testing::StartsWith(folder));
}

TEST_F(StorageTest, RunExistsWhollyOrNotAtAllAfterACrashInItsCreation) {
  Restart();
  bool opened = false;
  for (int steps = 0; !opened; ++steps) {
    files_.DieAfter(steps);
    opened = TryOpen("run").ok();
    Crash(/*power_cut=*/true);
    ASSERT_EQ(registry_->Find("run").status().code(), opened ? StatusCode::kOk : StatusCode::kNotFound) << steps;
  }
}

TEST_F(StorageTest, TornTailIsCutOffAndTheLogGoesOn) {
  options_.segment_bytes = 1 << 20;
  Begin();
  {
    FakeWriter writer = Writer();
    Send(writer, 1, 3);
    writer.Sync();
    const size_t synced_bytes = Segments().begin()->second.size();
    Send(writer, 4, 6);
    // Good records follow the bad one, as they may after a power cut.
    files_.Edit(Segments().begin()->first, [&](std::string& bytes) { bytes[synced_bytes + 30] ^= 1; });
    files_.DieAfter(-1);
  }
  Crash(/*power_cut=*/false);
  EXPECT_EQ(Mismatches(Batches(1, 3)), "");
  {
    FakeWriter writer = Writer();
    Send(writer, 4, 4);
  }
  Restart();
  EXPECT_EQ(Mismatches(Batches(1, 4)), "");
}

TEST_F(StorageTest, PowerCutSparesTheSyncMarkOfANewRun) {
  Restart();
  for (int i = 0; i < 10; ++i) {
    const std::string folder = folder_->RunFolder(Open(std::to_string(i))->snapshots().Now()->progress().run->id);
    files_.DieAfter(-1);
    Stop();
    files_.Revive(/*power_cut=*/true);
    ASSERT_TRUE(ReadSyncMark(*files_.Open(folder + "/synced", FileSystem::Mode::kRead).value()));
    Restart();
  }
}

TEST_F(StorageTest, SecondDaemonOnTheFolderFails) {
  Restart();
  EXPECT_THAT(DataFolder::Open(options_).status(), Fails(StatusCode::kUnavailable, "another daemon"));
}

TEST_F(StorageTest, IdleRunGivesItsWindowBackUntilItsRowsChange) {
  options_.idle = std::chrono::milliseconds(20);
  Begin();
  FakeWriter writer = Writer("w", RankOf(0, 1));
  Send(writer, 1, 20);
  Eventually([&] { return device_.Take(0) == 1'000'000; });
  const size_t opened = device_.Calls("OpenWindow").size();
  EXPECT_EQ(Mismatches(sent_), "");
  EXPECT_EQ(ReadAfterQueue(*Find()).rows, 200);
  EXPECT_EQ(registry_->List()->size(), 1);
  EXPECT_EQ(device_.Calls("OpenWindow").size(), opened);
  Send(writer, 21, 21);
  EXPECT_GT(device_.Calls("OpenWindow").size(), opened);
  EXPECT_EQ(Mismatches(sent_), "");
}

}  // namespace
}  // namespace recmeter::server
