#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <tuple>
#include <vector>

#include "server/base/limits.h"
#include "server/base/reply.h"
#include "server/model/snapshot_cache.h"
#include "server/worker/worker.h"

namespace recmeter::server {

struct StepWait {
  int64_t step = 0;
  uint64_t attempt = 0;  // 0 means the current one or, before the first, the first.
  Time deadline;
  int64_t updates = 1;
  int64_t reads = 0;
  std::optional<uint32_t> rank;  // The caller's.

  StepPoint point() const { return {.step = step, .updates = updates, .reads = reads}; }
};

// Holds a watcher's next read back until a time has come and the run has changed.
struct ChangeWait {
  uint64_t after_sequence = 0;
  Time not_before;
};

struct ReadRequest {
  std::vector<std::string> wanted;
  Duration max_age{};  // Zero asks for a fresh read.
  std::optional<StepWait> step_wait;
  std::optional<ChangeWait> change_wait;
  // The read is no use of the run: it neither keeps the run from falling idle nor loads it, but fails instead.
  bool passive = false;
};

// A run's reads that the snapshot cache could not answer at once. Used from the worker thread only.
//
// A read is due once its waits are over, and from then on any snapshot of that revision or a later one answers it.
// Every rank may have reads here, so a turn looks only at those whose wait it can have ended.
class Reads {
 public:
  Reads(const SnapshotCache& snapshots, const Limits& limits) : snapshots_(snapshots), limits_(limits) {}

  void Add(ReadRequest request, Depth depth, Reply<Reading> reply);

  // A question waits for a pass too, so that a loop of them cannot take the worker from ingest.
  void Add(const Question& question, Reply<Answer> reply);

  // Ends the waits that are over. Asks for a pass if any read is due or any question waits.
  Needs Advance();

  // Answers every read that is due, with at most one call between them of `wait`, which publishes a snapshot of the
  // current revision. Passive reads alone never call it.
  void Serve(const std::function<absl::Status(Depth)>& wait);

  // Answers the oldest question that somebody still waits for.
  void ServeQuestion(const std::function<absl::StatusOr<Answer>(const Question&)>& answer);

  void Fail(const absl::Status& reason);

 private:
  struct Read {
    ReadRequest request;
    Depth depth;
    Reply<Reading> reply;
    uint64_t due_sequence = 0;
    std::vector<uint32_t> missing_ranks;  // When it fell due.
  };

  // The reads that wait for the same point of the same attempt.
  using Goal = std::tuple<uint64_t, int64_t, int64_t, int64_t>;
  struct StepReads {
    uint32_t arrived = 0;  // The ranks below it have.
    std::multimap<Time, Read> by_deadline;
  };

  struct Asked {
    Question question;
    Reply<Answer> reply;
  };

  // Refuses the call if there is none.
  template <typename T>
  bool HasRoomFor(const Reply<T>& reply);
  // Each of these puts `read` where it has to wait next, or makes it due.
  void AwaitStep(Read read, const RunProgress& progress);
  void AwaitChange(Read read, const RunProgress& progress, Time now);
  // Ends the waits that are over, and returns the next deadline.
  Time Advance(StepReads& reads, const RunProgress& progress, Time now);
  int64_t Count() const;
  // Says whether the snapshot cache had what the read needs.
  bool TryAnswer(const Read& read) const;
  void ForgetAnswered();

  const SnapshotCache& snapshots_;
  const Limits& limits_;
  std::map<Goal, StepReads> at_steps_;
  std::multimap<Time, Read> too_early_;
  std::vector<Read> unchanged_;
  uint64_t seen_sequence_ = 0;  // By `unchanged_`.
  std::vector<Read> due_;
  int64_t forget_at_ = 0;  // The count at which to look for reads that were cancelled.
  std::deque<Asked> questions_;
};

}  // namespace recmeter::server
