#pragma once

// All that is known about a run apart from the values of its metrics.

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "server/base/clock.h"
#include "server/model/checkpoints.h"
#include "server/model/gaps.h"
#include "server/model/run_name.h"
#include "server/model/run_schema.h"

namespace recmeter::server {

struct RunIdentity {
  std::shared_ptr<const RunName> name;
  std::string id;
  std::string backend;
  std::optional<int> device;
  std::chrono::system_clock::time_point create_time;
};

// How far a rank has come, where several updates may share a step.
struct StepPoint {
  int64_t step = 0;
  int64_t updates = 1;
  int64_t reads = 0;  // How many times it has asked for the values of that step.
};

// One start of the job. Number 0, of no ranks, stands in before the first.
struct Attempt {
  uint64_t number = 0;
  uint32_t world_size = 0;
  std::string launch_id;
  // By rank. It is always up to date, since a sign of life is no change to the run.
  std::vector<std::atomic<Time>> last_message;
  Time began{};  // The epoch for one that was loaded.

  // The rest is for the worker thread only.

  void NoteRead(uint32_t rank, const StepPoint& point);

  std::map<uint32_t, StepPoint> last_read;  // By rank.
  std::optional<StepPoint> furthest_read;   // Of those.
  // By rank, the step of a batch that is next and waits for its turn, or kBeforeAnyStep. Empty if none ever waits.
  std::vector<int64_t> held_steps;
};

struct RankState {
  uint32_t rank = 0;
  bool connected = false;
  bool closed = false;
  std::optional<int64_t> step;
  int64_t rows = 0;
  int64_t dropped_rows = 0;
  int64_t step_updates = 1;
  int64_t reported_dropped_rows = 0;
  bool gap_ahead = false;    // It has dropped rows after batches that are still on their way.
  bool has_backlog = false;  // It has announced batches that have not arrived.
  int64_t late_rows = 0;
  std::optional<uint64_t> start_stamp;  // As in Membership.

  // That of a batch that names none.
  int64_t NextStep() const { return SaturatingAdd(step.value_or(0), 1); }

  // Its step never decreases. Without `updates`, this is one update.
  void Reach(int64_t reached, std::optional<int64_t> updates);
};

// The element of a list in order of rank, which is added if it is missing.
template <typename T>
T& ElementOfRank(std::vector<T>& list, uint32_t rank) {
  const auto place = std::ranges::lower_bound(list, rank, {}, &T::rank);
  return place != list.end() && place->rank == rank ? *place : *list.insert(place, {.rank = rank});
}

struct Tally {
  int64_t batches = 0;
  int64_t rows = 0;

  void Add(const Tally& more) {
    batches = SaturatingAdd(batches, more.batches);
    rows = SaturatingAdd(rows, more.rows);
  }
};

struct PastRewind {
  Checkpoint checkpoint;
  uint64_t sequence = 0;  // The run's first after it.
};

struct RunProgress {
  std::shared_ptr<const RunIdentity> run;
  std::shared_ptr<const RunSchema> schema;
  std::shared_ptr<Attempt> attempt = std::make_shared<Attempt>();
  std::vector<RankState> ranks;  // Those that have joined the attempt, in order.
  uint64_t sequence = 0;
  std::chrono::system_clock::time_point time;
  std::optional<Time> last_batch;
  int64_t rows = 0;
  Tally dropped;
  Tally refused;
  Gaps gaps;
  int64_t window_from = 0;  // The rows before it are in the lifetime values, but were never in this window.
  std::shared_ptr<const Checkpoints> checkpoints = std::make_shared<Checkpoints>();
  std::optional<PastRewind> last_rewind;
  SliceNames slice_names;
  int64_t late_rows = 0;  // Those that entered the window after rows that should have followed them.

  // Notes that the run has changed.
  void Stamp() {
    ++sequence;
    time = std::chrono::system_clock::now();
  }

  // An engine may choose its processor once it has rows.
  void NoteBackend(std::string_view backend) {
    if (run->backend == backend) return;
    RunIdentity moved = *run;
    moved.backend = backend;
    run = std::make_shared<RunIdentity>(std::move(moved));
  }

  uint64_t StartStamp() const { return ranks.empty() ? 0 : ranks.front().start_stamp.value_or(0); }
  bool HasConnectedRank() const { return std::ranges::any_of(ranks, &RankState::connected); }

  // Null if it has not joined.
  const RankState* FindRank(uint32_t rank) const;

  // Those that have not joined, or that went away behind the others without closing.
  std::vector<uint32_t> AbsentRanks() const;

  // Whether the window lacks rows that were meant for it.
  bool LacksRows() const;

  // The rows in the window, unless the engine has fitted that to the host.
  int64_t WindowRows() const { return std::min(rows - window_from, schema->config().window_rows); }

  // Notes that rows of the step `from`, or of later ones, are missing after those so far.
  void AddGap(const Checkpoint& from) { gaps.Add(rows, from, schema->config().window_rows); }

  // Whether the rank has no more rows up to `point`, and which of the attempt's ranks may have. These two are for the
  // run's current progress, on the worker thread.
  bool HasReached(uint32_t number, const StepPoint& point) const;
  std::vector<uint32_t> RanksBefore(const StepPoint& point) const;

  // Where the slowest rank that has not closed is or, if all have, the fastest.
  Checkpoint Slowest() const;

  // ABORTED for an attempt that is fenced out, and NOT_FOUND for one that has not begun.
  absl::Status CheckAttempt(uint64_t number) const;
};

// A run's progress between two of its changes.
class Revision {
 public:
  explicit Revision(RunProgress progress) : progress_(std::move(progress)) {}

  const RunProgress& progress() const { return progress_; }

  // The run has changed again.
  void End(Time end = Clock::now()) { end_ = end; }

  // How long ago that was. Exactly zero only while the revision lasts.
  Duration Age() const {
    const Time end = end_;
    return end == kNever ? Duration::zero() : std::max(Clock::now() - end, Duration(1));
  }

 private:
  const RunProgress progress_;
  std::atomic<Time> end_ = kNever;
};

}  // namespace recmeter::server
