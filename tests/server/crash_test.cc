// A seeded job that checkpoints, resumes and resets on a machine that dies at any step of its disk.
// RECMETER_CRASH_SEEDS gives the number of jobs.

#include <algorithm>
#include <cstdlib>
#include <random>
#include <string>

#include "tests/server/storage_fixture.h"

namespace recmeter::server {
namespace {

class CrashTest : public StorageTest, public testing::WithParamInterface<uint64_t> {
 protected:
  // A batch or, without rows, a reset.
  struct Event {
    Checkpoint place;
    uint32_t rank = 0;
    test::Rows rows;
  };

  struct Rank {
    std::unique_ptr<FakeWriter> writer;
    Acknowledgement heard;
  };

  CrashTest() : StorageTest(GetParam()) {}
  ~CrashTest() override { ranks_.clear(); }

  int64_t Below(int64_t bound) { return static_cast<int64_t>(random_() % bound); }
  int64_t StepOf(uint64_t sequence) const { return first_step_ + static_cast<int64_t>(sequence); }

  // Connects every rank, and forgets the events that the daemon says it has lost.
  bool Connect(bool power_cut) {
    for (uint32_t i = 0; i < ranks_.size(); ++i) {
      Rank& rank = ranks_[i];
      const Membership membership{i, static_cast<uint32_t>(ranks_.size()), std::to_string(attempt_)};
      rank.writer = std::make_unique<FakeWriter>(
          *registry_, Join{.run = "run", .writer_id = absl::StrCat(attempt_, "/", i), .membership = membership});
      if (!rank.writer->joined()) return false;
      const uint64_t has = rank.writer->last().accepted_through;
      EXPECT_GE(has, power_cut ? rank.heard.durable_through : rank.heard.accepted_through);
      rank.heard = rank.writer->last();
      std::erase_if(events_, [&](const Event& event) {
        return event.rows.Count() > 0 && event.place.attempt == attempt_ && event.rank == i &&
               event.place.step > StepOf(has);
      });
    }
    return true;
  }

  // Repeats `action`, after a restart, for as long as the machine dies under it.
  void Insist(const std::function<bool()>& action) {
    while (!action() && !HasFailure()) {
      ASSERT_TRUE(files_.IsDead());
      for (Rank& rank : ranks_) {
        if (rank.writer && rank.writer->joined()) rank.heard = rank.writer->last();
        rank.writer.reset();
      }
      const bool power_cut = Below(2) == 0;
      Crash(power_cut);
      ++crashes_;
      ASSERT_TRUE(Connect(power_cut)) << Find()->Damage();
      files_.DieAfter(Below(120));
    }
  }

  bool SendOne(bool may_checkpoint = true) {
    // Rank 0 runs ahead of the others, and holds the log back. Otherwise they mostly keep step, and it gets holes.
    auto i = static_cast<uint32_t>(Below(3) == 0 ? 0 : Below(std::ssize(ranks_)));
    if (keep_step_ && Below(5) != 0) {
      const auto sent = [](const Rank& rank) { return rank.writer->last().accepted_through; };
      i = static_cast<uint32_t>(std::ranges::min_element(ranks_, {}, sent) - ranks_.begin());
    }
    FakeWriter& writer = *ranks_[i].writer;
    const uint64_t sequence = writer.last().accepted_through + 1;
    events_.push_back({{attempt_, StepOf(sequence)}, i, RowsOf(random_(), 1 + Below(30))});
    if (!writer.Settle(PartOf(events_.back().rows, sequence, StepOf(sequence)))) return false;
    if (may_checkpoint && Below(6) == 0 && i + 1 == ranks_.size())
      writer.Report({.checkpoint_steps = {StepOf(sequence)}});
    return Below(8) != 0 || writer.Sync();
  }

  bool SyncAll() {
    return std::ranges::all_of(ranks_, [](const Rank& rank) { return rank.writer->Sync(); });
  }

  void ResetRun() {
    Insist([&] { return SyncAll() && Reach(); });
    const std::vector<Checkpoint> kept = Now().checkpoints->kept;
    Insist([&] { return Reset().ok(); });
    int64_t slowest = INT64_MAX;
    for (const Rank& rank : ranks_) {
      const uint64_t sequence = rank.writer->last().accepted_through;
      slowest = std::min(slowest, sequence == 0 ? INT64_MIN : StepOf(sequence));
    }
    Checkpoint place{attempt_, slowest};
    for (const Checkpoint& checkpoint : kept) place = std::max(place, {checkpoint.attempt, checkpoint.step + 1});
    events_.push_back({place});
  }

  void Resume() {
    Insist([&] { return SyncAll() && Reach(); });
    const std::vector<Checkpoint> kept = Now().checkpoints->kept;
    if (kept.empty()) return;
    const Checkpoint checkpoint = kept[Below(std::ssize(kept))];
    const uint64_t previous = attempt_++;
    first_step_ = checkpoint.step;
    ranks_ = std::vector<Rank>(1 + Below(4));
    bool connected = false;
    Insist([&] { return std::exchange(connected, true) || Connect(/*power_cut=*/false); });
    if (Below(2) == 0) Insist([&] { return SendOne(/*may_checkpoint=*/false); });
    absl::Status status;
    Insist([&] { return (status = Rewind(checkpoint).status()).ok() || !files_.IsDead(); });
    ASSERT_EQ(status, absl::OkStatus());
    std::erase_if(events_,
                  [&](const Event& event) { return event.place > checkpoint && event.place.attempt <= previous; });
    ++rewinds_;
  }

  // Waits until the run has taken in all that was sent.
  bool Reach() { return BeginRead(*Find(), {.step_wait = StepWait{}}).Get().ok() && !files_.IsDead(); }

  void Compare() {
    std::string mismatches;
    Insist([&] {
      test::Rows stream;
      for (const Event& event : events_) {
        if (event.rows.Count() == 0) {
          stream = {};
        } else {
          Extend(stream, event.rows);
        }
      }
      mismatches = Mismatches(stream);
      return !files_.IsDead();
    });
    ASSERT_EQ(mismatches, "");
  }

  std::mt19937_64 random_{GetParam()};
  std::vector<Rank> ranks_ = std::vector<Rank>(3);
  const bool keep_step_ = GetParam() % 3 != 0;
  uint64_t attempt_ = 1;
  int64_t first_step_ = 0;
  std::vector<Event> events_;
  int crashes_ = 0;
  int rewinds_ = 0;
};

TEST_P(CrashTest, ValuesEqualTheOracles) {
  if (GetParam() % 2 == 0) options_.sync_interval = std::chrono::milliseconds(1);
  // The log is tidied after every change, and some of its segments hold many windows.
  if (GetParam() % 4 >= 2) options_.quiet = {};
  if (GetParam() % 8 >= 6) options_.segment_bytes = 10'000;
  files_.ShortenWrites();
  Begin();
  ASSERT_TRUE(Connect(/*power_cut=*/false));
  files_.DieAfter(Below(120));
  for (int round = 0; (round < 300 || crashes_ < 10 || rewinds_ < 3) && !HasFailure(); ++round) {
    SCOPED_TRACE(round);
    const int64_t choice = Below(100);
    if (choice < 4) {
      Resume();
    } else if (choice < 5) {
      ResetRun();
    } else {
      Insist([&] { return SendOne(); });
    }
    if (choice < 20) Compare();
  }
  Compare();
}

uint64_t CrashSeeds() {
  const char* count = std::getenv("RECMETER_CRASH_SEEDS");
  return count == nullptr ? 24 : std::stoull(count);
}

INSTANTIATE_TEST_SUITE_P(Seeds, CrashTest, testing::Range<uint64_t>(1, CrashSeeds() + 1));

}  // namespace
}  // namespace recmeter::server
