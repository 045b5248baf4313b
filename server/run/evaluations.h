#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "metrics/engine.h"
#include "metrics/kept/collector.h"
#include "server/base/reply.h"
#include "server/journal/journal.h"
#include "server/model/batch.h"
#include "server/model/snapshot_cache.h"
#include "server/run/row_shelf.h"
#include "server/worker/runtime.h"

namespace recmeter::server {

struct FinishRequest {
  EvaluationId evaluation;  // Attempt 0 means the current one.
  uint32_t rank = 0;
  int64_t submitted_rows = 0;
  Time deadline;
  std::optional<int64_t> step;
};

// A run's evaluation passes: the open ones of its current attempt, and what became of the latest others. Used from the
// worker thread only.
class Evaluations {
 public:
  Evaluations(const RunProgress& run, Runtime& runtime, SnapshotCache& snapshots, Journal& journal, RowShelf& shelf,
              const Limits& limits)
      : run_(run), runtime_(runtime), snapshots_(snapshots), journal_(journal), shelf_(shelf), limits_(limits) {}
  ~Evaluations() { shelf_.Release(run_.run->id); }

  // Takes all of the batch, or none of it. `rank` belongs to the current attempt.
  absl::Status Append(const EvaluationTarget& target, uint32_t rank, const Batch& batch);

  // Replies once the evaluation is sealed and that is synced.
  void Finish(FinishRequest request, const Reply<Reading>& reply);

  // Seals the evaluations that are complete or past their deadline, and frees the abandoned ones. Returns when that
  // may next be needed if the run does not change.
  Time Advance();
  bool HasOpen() const { return !open_.empty(); }

  // Both free the open evaluations and fail those who wait for them. The first records that they were left unfinished,
  // and after the second they come back from the log.
  void EndAll(const absl::Status& reason);
  void Abandon(const absl::Status& reason);

  // Puts the results in the snapshot cache.
  void Publish();

  // Adds to `record` what a batch of `rank` has made of the evaluation, if it is open.
  void Store(const EvaluationTarget& target, uint32_t rank, Record& record) const;
  void StoreAll(Record& record) const;
  // An open evaluation comes back without its rows, and needs Wake before Append.
  absl::Status Restore(const Record& record);
  // Follows the last Restore, and gives the results their kept rows back.
  void AdoptRows();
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
    bool has_ids = false;
    // It comes with `store`. Without ids it is given up if it finds no memory.
    std::unique_ptr<kept::Collector> collector;
    int64_t rows = 0;             // With the repeated ones.
    std::optional<int64_t> step;  // The highest that a rank had when it began, unless one was given.
    bool step_is_given = false;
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
  // Appends all of the parts' rows that count or, short of a device fault, none.
  absl::Status Feed(Evaluation& store, std::unique_ptr<kept::Collector>& collector, bool has_ids,
                    const std::vector<BatchView>& parts);
  Share& ShareOf(Open& open, uint32_t rank) const;
  absl::StatusOr<Open*> Admit(const FinishRequest& request);
  std::vector<uint32_t> MissingRanks(const Open& open) const;
  absl::StatusOr<std::shared_ptr<const Reading>> Seal(Open& open);
  RowShelf::Label LabelOf(const Reading& result) const;
  void KeepRows(Open& open, Reading& result);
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
  RowShelf& shelf_;
  const Limits& limits_;
  std::map<EvaluationTarget, Open> open_;
  std::deque<Ended> ended_;
};

}  // namespace recmeter::server
