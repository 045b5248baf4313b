#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/status/statusor.h"
#include "server/model/snapshot_cache.h"
#include "server/run/run_state.h"
#include "server/worker/runtime.h"

namespace recmeter::server {

// An empty name and the unset fields match anything.
struct EvaluationQuery {
  std::string name;
  std::optional<uint64_t> attempt;
  std::optional<uint64_t> ordinal;
};

// The side of a run that any thread may use. It answers from the snapshot cache where it can, and queues the rest, in
// order, for the worker. Only Open, Recover, Close and those that say so wait.
class Run final : public Runtime::Tenant, public std::enable_shared_from_this<Run> {
 public:
  // Exactly one of the two functions is called.
  struct Task {
    std::function<void(RunState&)> work;
    std::function<void(const absl::Status&)> fail;
    bool is_for_intake = false;
  };

  // `config` is complete. With a data folder, the run is on disk once this returns. One that is made for a start takes
  // no memory before its first rows, unless it `must_fit`.
  static absl::StatusOr<std::shared_ptr<Run>> Open(const Listing& listing, const RunConfig& config,
                                                   const RunContext& context, bool must_fit);

  // A run of the data folder. One that cannot be loaded comes back out of service, so the only error is a device fault.
  static absl::StatusOr<std::shared_ptr<Run>> Recover(const CatalogueEntry& entry, const RunContext& context);

  // Fails all present and future calls with `reason`, and frees the run's memory. It must precede destruction.
  void Close(const absl::Status& reason);

  const std::string& id() const { return description_.id; }
  // The name that it was opened under, which it shares with the other starts of its job.
  const std::string& family() const { return description_.name; }
  RunName& name() const { return *context_.name; }
  const SnapshotCache& snapshots() const { return snapshots_; }
  Runtime& runtime() const { return context_.runtime; }
  // DATA_LOSS if the run is out of service. Its snapshot cache then has its name, id and configuration, and no values.
  absl::Status Damage() const;

  void Read(ReadRequest request, const Reply<Reading>& reply);
  void Ask(const Question& question, const Reply<Answer>& reply);
  void Release(const StepWait& wait, const Reply<Done>& reply);
  void Reset(const Reply<Done>& reply);
  void Rewind(RewindRequest request, const Reply<Rewound>& reply);
  void FinishEvaluation(FinishRequest request, const Reply<Reading>& reply);
  absl::StatusOr<Reading> GetEvaluation(const EvaluationQuery& query) const;

  // Its own and its guests', oldest first.
  SnapshotCache::Results Evaluations() const;
  void SetGuests(std::vector<std::shared_ptr<Run>> guests);

  // As in RunState. The first three wait for the worker.
  absl::Status Wake();
  absl::StatusOr<uint64_t> Seat(const SeatRequest& request);
  absl::StatusOr<uint64_t> AttemptOf(const std::string& writer_id);
  void Announce(std::string notice);

  // For streams, each of which bounds what it has queued.
  void Post(Task task);
  bool HasTasks() const;

  Needs TakeTurn() override;
  void TakePass() override;
  bool HasBatchesWaiting() override;

 private:
  Run(RunDescription description, const RunContext& context)
      : description_(std::move(description)), context_(context) {}

  static std::shared_ptr<Run> Make(RunDescription description, const std::string& name, RunContext context);
  absl::Status Create(const Listing& listing, bool must_fit);
  absl::Status Load();

  template <typename T>
  void PostCall(const Reply<T>& reply, std::function<void(RunState&)> work);
  template <typename Result>
  Result WaitFor(const std::function<Result(RunState&)>& work);
  std::optional<Task> NextTask();
  // These three are for the worker thread.
  void Shut(const absl::Status& reason);
  // Drops what the log does not hold.
  void Reload();
  void TakeOutOfService(const absl::Status& cause);

  const RunDescription description_;
  const RunContext context_;
  std::shared_ptr<SegmentLog> log_;  // Null without a data folder.
  SnapshotCache snapshots_;
  std::atomic<int64_t> queued_calls_ = 0;
  std::unique_ptr<RunState> state_;  // The worker's. Null once the run is closed.

  mutable std::mutex mu_;
  std::deque<Task> tasks_ ABSL_GUARDED_BY(mu_);
  std::vector<std::shared_ptr<Run>> guests_ ABSL_GUARDED_BY(mu_);
  absl::Status closed_ ABSL_GUARDED_BY(mu_);
};

}  // namespace recmeter::server
