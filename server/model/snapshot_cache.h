#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/status/status.h"
#include "server/model/snapshot.h"

namespace recmeter::server {

// Where a run's worker leaves what any thread may read. The lock is held only briefly. Empty until the first
// Begin and Publish.
class SnapshotCache {
 public:
  // The results of the sealed evaluations, oldest first.
  using Results = std::vector<std::shared_ptr<const Reading>>;

  // An evaluation that has no result.
  struct Unsealed {
    std::string name;
    std::optional<std::chrono::system_clock::time_point> lost;  // Nothing while it is open.
  };

  std::shared_ptr<const Revision> Now() const;

  // The newest snapshot of at least `depth`.
  Snapshot Latest(Depth depth) const;

  std::shared_ptr<const Results> Evaluations() const;

  // Whether an evaluation of that name was lost, or left by its ranks, after `time`.
  bool HasUnfinishedEvaluation(const std::string& name, std::chrono::system_clock::time_point time) const;

  // Whether the run's window is in the engine. It is not while the run is idle or out of service.
  bool Loaded() const;

  // The rest is for the worker thread.

  // While the window is loaded, `refresh` publishes a snapshot of the current revision. Otherwise it is null.
  void SetSource(std::function<absl::Status(Depth)> refresh);
  // Publishes such a snapshot, or is FAILED_PRECONDITION. It never loads the window.
  absl::Status Refresh(Depth depth) const;

  // Ends the current revision. If the new one has the same rows, the snapshots of those rows move on to it.
  void Begin(const std::shared_ptr<Revision>& revision);

  // `snapshot` is no older than any before it.
  void Publish(const Snapshot& snapshot);

  // Replaces the snapshots by one that is too old for any reader: of sequence number 0 and no rows.
  void Withdraw(const RunProgress& run);

  void PublishEvaluations(Results results);
  void PublishUnsealed(std::vector<Unsealed> unsealed);

 private:
  std::function<absl::Status(Depth)> refresh_;

  mutable std::mutex mu_;
  bool loaded_ ABSL_GUARDED_BY(mu_) = false;
  std::shared_ptr<Revision> now_ ABSL_GUARDED_BY(mu_);
  Snapshot streaming_ ABSL_GUARDED_BY(mu_);
  Snapshot full_ ABSL_GUARDED_BY(mu_);
  std::shared_ptr<const Results> evaluations_ ABSL_GUARDED_BY(mu_) = std::make_shared<Results>();
  std::vector<Unsealed> unsealed_ ABSL_GUARDED_BY(mu_);
};

}  // namespace recmeter::server
