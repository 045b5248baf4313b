#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string_view>
#include <unordered_set>
#include <vector>

#include "absl/status/statusor.h"
#include "server/journal/journal.h"
#include "server/journal/residence.h"
#include "server/model/observer.h"
#include "server/model/snapshot_cache.h"
#include "server/run/evaluations.h"
#include "server/run/intake.h"
#include "server/run/reads.h"
#include "server/run/roster.h"
#include "server/run/run_log.h"
#include "server/worker/live_window.h"

namespace recmeter::server {

// What a run has of the daemon. All of it outlives every use of the run.
struct RunContext {
  Runtime& runtime;
  const Limits& limits;
  RowShelf& shelf;
  DataFolder* folder = nullptr;
  RunObserver* observer = nullptr;
  std::shared_ptr<RunName> name;  // Its own.
};

// The side of a run that lives on its worker thread, from creation to destruction. Every change to the run is one call
// here, and is in the log and in the snapshot cache before anybody is told of it. After a call that leaves the runtime
// with a fault or the run with a failure, only Close may follow.
class RunState {
 public:
  // `snapshots` and `log` outlive it. `log` is null without a data folder. It takes no memory in the engine.
  static absl::StatusOr<std::unique_ptr<RunState>> Create(const RunDescription& run, const RunContext& context,
                                                          SnapshotCache& snapshots, SegmentLog* log);

  // After SegmentLog::Recover has returned `oldest_segment`. It takes no memory in the engine.
  static absl::StatusOr<std::unique_ptr<RunState>> Load(const RunDescription& run, const RunContext& context,
                                                        SnapshotCache& snapshots, SegmentLog& log,
                                                        uint64_t oldest_segment);

  ~RunState() { context_.runtime.OfferMemory(this, nullptr); }

  // Opens the window if it is closed.
  absl::Status Wake() { return residence_.Wake(); }

  // Follows Load when the daemon starts, and rebuilds the window ahead of its use. A run that had finished or long been
  // idle is left as it is unless `insist`.
  absl::Status WarmUp(bool insist);

  // Why the run must be loaded again, or is out of service if it is DATA_LOSS.
  const absl::Status& failure() const { return journal_.failure(); }

  // Without a device fault or a failure.
  bool healthy() const { return context_.runtime.fault().ok() && failure().ok(); }

  // The rank's attempt, or 0 if there is no place for it.
  absl::StatusOr<uint64_t> Seat(const SeatRequest& request);

  // 0 for a writer that is unknown, or no rank.
  uint64_t AttemptOf(const std::string& writer_id);

  // Tells the writers something, and has the watchers look at the run again.
  void Announce(const std::string& notice);

  absl::StatusOr<Joined> Connect(const Join& join, const std::shared_ptr<Stream>& stream);

  // The streams' other messages go through it, and it makes the next five calls.
  Intake& intake() { return intake_; }

  // As in Roster.
  void NoteLeaving(const Writer& writer);
  // Ends the stream with `status`, once it has been told that its batches are synced.
  void Disconnect(const std::shared_ptr<Stream>& stream, const absl::Status& status);

  // These give no answer to a stream that has lost its place, or after a device fault or a failure.
  std::optional<Acknowledgement> Ingest(const Stream& stream, const Batch& batch, bool is_late);
  std::optional<Acknowledgement> Report(const Stream& stream, const ProgressReport& report);
  // Makes what Ingest has changed the run's next revision. Until then nobody may be told of it.
  void ShowChanges();

  // These reply once the change is synced.
  void Reset(const Reply<Done>& reply);
  void FinishEvaluation(const FinishRequest& request, const Reply<Reading>& reply);
  void Rewind(const RewindRequest& request, const Reply<Rewound>& reply);

  Reads& reads() { return reads_; }

  // Starts the engine on the batches so far, ahead of the end of the turn. An error is a device fault.
  absl::Status Launch() { return window_.Flush(); }

  // Starts the engine on the turn's batches, and does what they, the sync thread and the passing of time have made due.
  Needs EndTurn();

  void ServeReads();

  // Fails every stream and waiting call.
  void Close(const absl::Status& reason);

 private:
  RunState(const RunDescription& run, const RunContext& context, SnapshotCache& snapshots, SegmentLog* log);

  // Logs the place that `enter` gives a writer in the roster, if it gives one.
  absl::StatusOr<Writer*> Admit(const std::function<absl::StatusOr<Writer*>()>& enter);

  // An error is no refusal: the batch may be sent again.
  absl::Status Prepare(const Batch& batch);
  // Nor is it one if this sets `lacks_room`.
  absl::Status Train(const Writer& writer, const Batch& batch, bool& lacks_room);
  absl::Status Evaluate(const Writer& writer, const EvaluationTarget& target, const Batch& batch);
  void AwaitDurability(Writer& writer);
  // Returns those that the run has taken.
  std::vector<SliceName> TakeSliceNames(std::vector<SliceName> offered, std::span<const BatchView> parts);
  // Logs `record` with the counts of `progress_`. Says whether it worked.
  bool LogChange(Record record, std::vector<std::string_view> payload = {});
  // The same, and makes that the run's next revision.
  bool Commit(Record record);
  void Show();
  void ShowEmpty();
  void BeObserved();

  // How long the window may stay unused. Zero means for ever.
  Duration Stay() const;

  const RunContext context_;
  SnapshotCache& snapshots_;
  RunProgress progress_;
  Journal journal_;
  Roster roster_;
  LiveWindow window_;
  Evaluations evaluations_;
  Reads reads_;
  Residence residence_;
  RunLog log_;
  Intake intake_;
  bool has_unshown_changes_ = false;
  bool has_told_fit_ = false;
  std::unordered_set<Writer*> newly_durable_;  // Empty outside EndTurn.
  bool shares_host_ = false;                   // With the writer of the latest batch.
};

// The identity of `run`, from its worker thread.
std::shared_ptr<const RunIdentity> IdentityOn(const RunContext& context, const RunDescription& run);

}  // namespace recmeter::server
