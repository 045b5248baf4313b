#pragma once

// The core with a data folder whose logs are fake files.

#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "tests/engine/compare.h"
#include "tests/engine/random_rows.h"
#include "tests/server/core_fixture.h"
#include "tests/server/fake_files.h"
#include "tests/server/temporary_folder.h"

namespace recmeter::server {

class StorageTest : public CoreTest {
 protected:
  static constexpr int64_t kWindowRows = 50;

  explicit StorageTest(uint64_t seed = 1) : files_(seed) {}
  ~StorageTest() override { Stop(); }

  absl::Status TryStart() {
    absl::StatusOr<std::unique_ptr<DataFolder>> folder = DataFolder::Open(options_);
    if (!folder.ok()) return folder.status();
    folder_ = *std::move(folder);
    std::vector<std::unique_ptr<Runtime>> runtimes;
    runtimes.push_back(device_.StartRuntime(0, [&](const auto&) { ++faults_; }));
    return registry_.emplace(std::move(runtimes), limits_, folder_.get()).Recover();
  }

  void Stop() {
    registry_.reset();
    folder_.reset();
  }

  void Restart() {
    Stop();
    ASSERT_EQ(TryStart(), absl::OkStatus());
  }

  // The daemon gets no chance to write anything more.
  void Crash(bool power_cut) {
    files_.DieAfter(-1);
    Stop();
    files_.Revive(power_cut);
    Restart();
  }

  // Stops the daemon, and makes these the files of its only run.
  void PutBack(const std::map<std::string, std::string>& contents) {
    Stop();
    for (const auto& file : files_.Contents()) files_.Remove(file.first).IgnoreError();
    for (const auto& file : contents) files_.Edit(file.first, [&](std::string& bytes) { bytes = file.second; });
    ASSERT_TRUE(files_.SyncFolder(std::filesystem::path(contents.begin()->first).parent_path()).ok());
  }

  // With `options_.quiet` at zero, each turn of the run "run" tidies one file. This gives it turns enough.
  void LetItTidy() {
    for (int turn = 0; turn < 40; ++turn) BeginRead(*Find(), {.step_wait = StepWait{}}).Get().IgnoreError();
  }

  // Again and again from the files as they are now, starts a daemon that tidies the run and dies one step later than
  // the one before, until one does not die. `check` follows each, with the daemon stopped.
  void CrashAtEveryStepOfTidying(const std::function<void()>& check) {
    Stop();
    options_.quiet = {};
    const std::map<std::string, std::string> before = files_.Contents();
    bool died = true;
    for (int steps = 0; died && !HasFailure(); ++steps) {
      SCOPED_TRACE(steps);
      PutBack(before);
      files_.DieAfter(steps);
      if (TryStart().ok()) LetItTidy();
      Stop();
      died = files_.IsDead();
      files_.Revive(/*power_cut=*/steps % 2 == 0);
      check();
      Stop();
    }
  }

  // The run "run", with the window of Mismatches.
  void Begin() {
    Restart();
    Open("run", kWindowRows);
  }

  // From the next start on, batches have so much room, by the limit or on the disk. It is far less than a segment. A
  // batch takes about 700 bytes, and a segment's opening 2,000.
  void LeaveRoom(int64_t bytes, bool on_disk = false) {
    options_.segment_bytes = 64 << 20;
    scores_ = test::Scores::kFewLevels;
    if (on_disk) {
      files_.SetCapacity((16 << 20) + bytes, /*announced=*/true);
    } else {
      limits_.disk_bytes = bytes;
    }
  }

  std::shared_ptr<server::Run> Find(const std::string& name = "run") {
    return registry_->FindEvenIfDamaged(name).value();
  }

  RunProgress Now() { return Find()->snapshots().Now()->progress(); }

  // The same for the same seed, with keys, weights and invalid rows.
  test::Rows RowsOf(uint64_t seed, int64_t rows = 10) const {
    return test::RandomRows({.tasks = {{}}}, {.rows = rows,
                                              .seed = seed,
                                              .scores = scores_,
                                              .weights = test::Weights::kModerate,
                                              .ignored_share = 0.1,
                                              .groups = 4});
  }

  static BatchPart PartOf(const test::Rows& rows, uint64_t sequence, std::optional<int64_t> step = std::nullopt) {
    const auto owned = std::make_shared<test::Rows>(rows);
    return {.sequence = sequence, .step = step, .view = owned->View(), .storage = owned, .storage_bytes = 1000};
  }

  // Sends the batches `first` to `last`, whose steps and seeds are their numbers, and adds them to `sent_`.
  void Send(FakeWriter& writer, uint64_t first, uint64_t last) {
    for (uint64_t sequence = first; sequence <= last; ++sequence) {
      ASSERT_TRUE(writer.Settle(PartOf(RowsOf(sequence), sequence, sequence))) << writer.EndStatus();
      Extend(sent_, RowsOf(sequence));
    }
  }

  static void Extend(test::Rows& stream, const test::Rows& more) {
    stream = stream.tasks.empty() ? more : stream.Then(more);
  }

  test::Rows Batches(uint64_t first, uint64_t last) const {
    test::Rows stream;
    for (uint64_t seed = first; seed <= last; ++seed) Extend(stream, RowsOf(seed));
    return stream;
  }

  // What differs between a fresh read of the run and the oracle's values for `stream`.
  std::string Mismatches(const test::Rows& stream) {
    const absl::StatusOr<Reading> reading = BeginRead(*Find()).Get();
    if (!reading.ok()) return reading.status().ToString();
    const Snapshot& snapshot = reading->snapshot;
    if (snapshot.totals->rows != stream.Count() || snapshot.progress().rows != stream.Count()) {
      return absl::StrCat(snapshot.totals->rows, " rows instead of ", stream.Count());
    }
    return stream.Count() == 0 ? "" : test::Mismatches(snapshot.progress().schema->plan(), stream, *snapshot.totals);
  }

  absl::Status Reset() {
    Pending<Done> done;
    Find()->Reset(done.reply());
    return done.Get().status();
  }

  absl::StatusOr<Rewound> Rewind(Checkpoint checkpoint, uint32_t rank = 0, int64_t submitted_rows = 0) {
    Pending<Rewound> rewound;
    Find()->Rewind({Now().attempt->number, Now().run->id, checkpoint, rank, submitted_rows}, rewound.reply());
    return rewound.Get();
  }

  // The contents of the segments of the run "run", by path.
  std::map<std::string, std::string> Segments() {
    std::map<std::string, std::string> files = files_.Contents();
    const std::string folder = folder_->RunFolder(Now().run->id);
    std::erase_if(files,
                  [&](const auto& file) { return !file.first.starts_with(folder) || !file.first.ends_with(".log"); });
    return files;
  }

  TemporaryFolder temporary_;
  FakeFiles files_;
  // Syncs and tidying come on request only, so that a test knows what is on the disk.
  StorageOptions options_{.data_dir = temporary_.path(),
                          .sync_interval = std::chrono::hours(1),
                          .segment_bytes = 2'000,
                          .quiet = std::chrono::hours(1),
                          .files = &files_};
  std::unique_ptr<DataFolder> folder_;
  test::Rows sent_;
  test::Scores scores_ = test::Scores::kSmooth;
};

inline Membership RankOf(uint32_t rank, uint32_t world_size) { return {.rank = rank, .world_size = world_size}; }

}  // namespace recmeter::server
