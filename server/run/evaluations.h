#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "metrics/engine.h"
#include "server/base/reply.h"
#include "server/journal/journal.h"
#include "server/model/batch.h"
#include "server/model/snapshot_cache.h"
#include "server/worker/runtime.h"

namespace recmeter::server {

struct FinishRequest {
  EvaluationId evaluation;  // Attempt 0 means the current one.
  uint32_t rank = 0;
  int64_t submitted_rows = 0;
  Time deadline;
};

// A run's evaluation passes: the open ones of its current attempt, and what became of the latest others. Used from the
// worker thread only.
class Evaluations {
 public:
  Evaluations(const RunProgress& run, Runtime& runtime, SnapshotCache& snapshots, Journal& journal,
              const Limits& limits)
      : run_(run), runtime_(runtime), snapshots_(snapshots), journal_(journal), limits_(limits) {}

  // Takes all of the batch, or none of it. `rank` belongs to the current attempt.
  absl::Status Append(const EvaluationTarget& target, uint32_t rank, const Batch& batch);

  // Replies once the evaluation is sealed and that is synced.
  void Finish(FinishRequest request, const Reply<Reading>& reply);

  // Seals the evaluations that are complete or past their deadline, and frees the abandoned ones. Returns when that
  // may next be needed if the run does not change.
  Time Advance();
  bool HasOpen() const { return !open_.empty(); }

  // Frees the open evaluations and fails those who wait for them.
  void Abandon(const absl::Status& reason);

  // Puts the results in the snapshot cache.
  void Publish();

  // Adds to `record` what a batch of `rank` has made of the evaluation, if it is open.
  void Store(const EvaluationTarget& target, uint32_t rank, Record& record) const;
  void StoreAll(Record& record) const;
  // An open evaluation comes back without its rows, and needs Wake before Append.
  absl::Status Restore(const Record& record);
  absl::Status Wake(const EvaluationTarget& target);
  absl::Status WakeAll();
  // The oldest segment that an open evaluation needs.
  uint64_t FirstSegment() const;

 private:
  struct Share {
    int64_t rows = 0;
    std::optional<int64_t> submitted_rows;  // Set once the rank has finished.
  };

  struct Open {
    EvaluationId id;
    uint64_t first_segment = 0;
    // Both are null until a batch with rows is accepted.
    std::shared_ptr<const RunSchema> schema;
    std::unique_ptr<Evaluation> store;
    int64_t rows = 0;
    Tally refused;
    std::map<uint32_t, Share> shares;  // By rank.
    Time deadline = kNever;
    Time last_use;
    std::vector<Reply<Reading>> waiting;
  };

  struct Ended {
    EvaluationId id;
    absl::StatusOr<std::shared_ptr<const Reading>> result;
    std::chrono::system_clock::time_point last_use;  // Of one that failed.
  };

  const Ended* FindEnded(const EvaluationId& id) const;
  absl::StatusOr<Open*> FindOrOpen(const EvaluationId& id);
  absl::StatusOr<std::shared_ptr<const RunSchema>> MakeSchema(bool has_keys) const;
  absl::Status Take(Open& open, const Batch& batch);
  absl::StatusOr<Open*> Admit(const FinishRequest& request);
  std::vector<uint32_t> MissingRanks(const Open& open) const;
  absl::StatusOr<std::shared_ptr<const Reading>> Seal(Open& open);
  void End(Open& open, absl::StatusOr<std::shared_ptr<const Reading>> result);
  void Remember(Ended ended);
  void PublishUnsealed();
  void Answer(const Reply<Reading>& reply, const Ended& ended);

  static StoredOpenEvaluation StoreWithoutShares(const Open& open);
  static StoredEndedEvaluation StoreEnded(const Ended& ended);
  absl::StatusOr<std::shared_ptr<const Reading>> RestoreResult(const StoredEndedEvaluation& stored) const;
  absl::Status Wake(Open& open);

  const RunProgress& run_;
  Runtime& runtime_;
  SnapshotCache& snapshots_;
  Journal& journal_;
  const Limits& limits_;
  std::map<EvaluationTarget, Open> open_;
  std::deque<Ended> ended_;
};

}  // namespace recmeter::server
