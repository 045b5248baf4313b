// Jobs of 8 ranks whose messages arrive in a random order, through broken streams, crashes of the daemon and resumes.
// RECMETER_ORDER_SEEDS says how many.

#include <cstdlib>
#include <random>

#include "tests/server/storage_fixture.h"

namespace recmeter::server {
namespace {

constexpr uint32_t kJobRanks = 8;
constexpr int64_t kJobSteps = 12;
constexpr int64_t kStepsPerCheckpoint = 4;

int OrderSeeds() {
  const char* const count = std::getenv("RECMETER_ORDER_SEEDS");
  return count != nullptr ? std::atoi(count) : 20;
}

class SeededOrderTest : public StorageTest, public testing::WithParamInterface<int> {
 protected:
  struct Update {
    int64_t step = 0;
    int64_t number = 0;  // Within the step.
    test::Rows rows;
    bool is_checkpoint = false;
  };

  struct Trainer {
    std::vector<Update> updates;
    size_t first = 0;  // Of this attempt.
    size_t next = 0;
    int pace = 1;
    bool has_closed = false;
    std::unique_ptr<FakeWriter> writer;
  };

  SeededOrderTest() : StorageTest(GetParam()), random_(GetParam()) {
    limits_.rank_wait = std::chrono::hours(1);
    options_.segment_bytes = 20'000;
    scores_ = test::Scores::kFewLevels;
  }

  int Below(int64_t count) { return static_cast<int>(random_() % count); }

  // Steps may jump, and have several updates, or none on some ranks.
  void MakeJob() {
    stride_ = Below(2) == 0 ? 1 : 100;
    const bool is_uneven = Below(2) == 0;
    for (Trainer& trainer : trainers_) {
      for (int64_t step = 1; step <= kJobSteps; ++step) {
        const bool is_checkpoint = step % kStepsPerCheckpoint == 0;
        const int updates = is_uneven ? std::max<int>(Below(3), is_checkpoint) : 1;
        for (int number = 1; number <= updates; ++number) {
          trainer.updates.push_back(
              {step * stride_, number, RowsOf(random_(), 1 + Below(7)), is_checkpoint && number == updates});
        }
      }
    }
  }

  // The oracle's order: by step, by update and by rank. It stops at `rows`.
  test::Rows InStepOrder(int64_t rows = INT64_MAX) const {
    std::map<std::tuple<int64_t, int64_t, size_t>, const test::Rows*> sorted;
    for (size_t rank = 0; rank < kJobRanks; ++rank) {
      for (const Update& update : trainers_[rank].updates) sorted[{update.step, update.number, rank}] = &update.rows;
    }
    test::Rows stream;
    for (const auto& [key, batch] : sorted) {
      if (rows <= 0) break;
      Extend(stream, *batch);
      rows -= batch->Count();
    }
    return stream;
  }

  void Connect(uint32_t rank) {
    Trainer& trainer = trainers_[rank];
    const Join join{
        .run = "run",
        .writer_id = absl::StrCat(attempt_, " ", rank),
        .membership = Membership{.rank = rank, .world_size = kJobRanks, .launch_id = absl::StrCat(attempt_)}};
    trainer.writer = std::make_unique<FakeWriter>(*registry_, join);
    ASSERT_TRUE(trainer.writer->joined());
    trainer.next = trainer.first + trainer.writer->last().accepted_through;
    trainer.has_closed = false;
    if (resumed_from_ && trainer.next == trainer.first) {
      ASSERT_EQ(Rewind(*resumed_from_, rank).status(), absl::OkStatus());
    }
  }

  void SendNext(uint32_t rank) {
    Trainer& trainer = trainers_[rank];
    if (!trainer.writer) return Connect(rank);
    if (trainer.has_closed) return;
    if (trainer.next == trainer.updates.size()) {
      trainer.has_closed = true;
      return trainer.writer->Report({.closed = true});
    }
    const Update& update = trainer.updates[trainer.next++];
    BatchPart part = PartOf(update.rows, trainer.next - trainer.first, update.step);
    part.step_updates = update.number;
    trainer.writer->Send(std::move(part));
    if (update.is_checkpoint) trainer.writer->Report({.checkpoint_steps = {update.step}});
  }

  void BreakAllStreams() {
    for (Trainer& trainer : trainers_) trainer.writer.reset();
  }

  void KillDaemon() {
    files_.DieAfter(-1);
    BreakAllStreams();
    Crash(/*power_cut=*/Below(2) == 0);
  }

  // The job dies, and starts again from a checkpoint that all its ranks had passed, if there is one.
  void KillAndResume() {
    const RunProgress progress = ReadAfterQueue(*Find());
    if (progress.attempt->number != attempt_) return;
    std::optional<Checkpoint> checkpoint = resumed_from_;
    for (const Checkpoint& kept : progress.checkpoints->kept) {
      if (kept.attempt == attempt_ && kept < progress.Slowest() && (!checkpoint || Below(4) > 0)) checkpoint = kept;
    }
    if (!checkpoint) return;
    BreakAllStreams();
    ++attempt_;
    resumed_from_ = checkpoint;
    for (Trainer& trainer : trainers_) {
      const auto is_kept = [&](const Update& update) { return update.step <= checkpoint->step; };
      trainer.first = std::ranges::count_if(trainer.updates, is_kept);
    }
    Connect(Below(kJobRanks));
  }

  // Whatever has entered so far is the start of the oracle's order.
  void CheckSoFar() {
    const int64_t rows = ReadAfterQueue(*Find()).rows;
    ASSERT_EQ(Mismatches(InStepOrder(rows)), "");
  }

  std::mt19937_64 random_;
  std::array<Trainer, kJobRanks> trainers_;
  int64_t stride_ = 1;
  uint64_t attempt_ = 1;
  std::optional<Checkpoint> resumed_from_;
};

TEST_P(SeededOrderTest, WindowIsTheOraclesInStepOrder) {
  MakeJob();
  Begin();
  const auto has_finished = [](const Trainer& trainer) { return trainer.writer && trainer.has_closed; };
  for (int faults_left = 12; !HasFailure();) {
    if (std::ranges::all_of(trainers_, has_finished)) {
      if (attempt_ > 1) break;
      KillAndResume();  // So that every job has a resume.
      ASSERT_EQ(attempt_, 2);
    }
    const uint32_t rank = Below(kJobRanks);
    if (Below(10) == 0) trainers_[rank].pace = Below(5);  // At 0, it is stalled.
    for (int message = 0; message < trainers_[rank].pace; ++message) SendNext(rank);
    const int event = Below(60);
    if (event == 0) {
      CheckSoFar();
    } else if (event == 1 && attempt_ < 4) {
      KillAndResume();
    } else if (event > 1 && event <= 4 && faults_left-- > 0) {
      event < 4 ? trainers_[rank].writer.reset() : KillDaemon();
    }
  }
  const RunProgress progress = ReadAfterQueue(*Find());
  EXPECT_EQ(Mismatches(InStepOrder()), "");
  EXPECT_EQ(progress.late_rows, 0);
  RecordProperty("attempts", static_cast<int>(attempt_));
}

INSTANTIATE_TEST_SUITE_P(Seeds, SeededOrderTest, testing::Range(0, OrderSeeds()));

}  // namespace
}  // namespace recmeter::server
