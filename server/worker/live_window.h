#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "metrics/engine.h"
#include "server/model/batch.h"
#include "server/model/snapshot_cache.h"
#include "server/model/step_observer.h"
#include "server/worker/parked_window.h"
#include "server/worker/runtime.h"

namespace recmeter::server {

// A run's window in the engine. It pairs the engine's totals, which may lag, with the revisions that they belong to,
// and publishes the pairs. Used from the worker thread only.
class LiveWindow {
 public:
  LiveWindow(Runtime& runtime, SnapshotCache& snapshots) : runtime_(runtime), snapshots_(snapshots) {}
  ~LiveWindow() { Close(); }

  // Comes first, and again only after Close or Park, or while there are no rows. On error, nothing changes.
  absl::Status Open(const Plan& plan);

  // Frees the engine's memory. Until the next Open, the calls that need rows may not be made.
  void Close();
  // Closes the window so that the next Open brings its rows back. On error it stays open.
  absl::Status Park();

  bool IsOpen() const { return window_ != nullptr; }
  // One of its own calls is asking for memory, so it must stay open.
  bool IsAllocating() const { return is_allocating_; }

  // Takes all the parts of a batch that RunSchema::Check has passed, or none of them. RESOURCE_EXHAUSTED if the window
  // cannot grow for now.
  absl::Status Append(const std::vector<BatchView>& parts);

  // It may be null.
  void SetObserver(std::shared_ptr<StepObserver> observer) { observer_ = std::move(observer); }

  // As Append, for a batch that is new to the run and so to the observer. `show_changes` gives the run's changes so far
  // a revision. The window may be read first.
  absl::Status AppendNew(const Batch& batch, const BatchPlace& place, uint32_t world_size,
                         const std::function<void()>& show_changes);

  absl::StatusOr<LifetimeState> SaveLifetime();
  absl::Status RestoreLifetime(const LifetimeState& state);

  // No revision noted so far is to get a snapshot, and the run now has `rows`.
  void ForgetRevisions(int64_t rows);

  // Told of each revision as it begins.
  void Note(const std::shared_ptr<const Revision>& revision);

  // Starts the engine on what has been appended. Comes before any other use of the engine.
  absl::Status Flush();

  // Puts that off, since each launch takes a GPU from a trainer that shares it. Returns when to ask again, or kNever if
  // it is time to flush.
  Time FlushLater() const;

  // Publishes what the engine has finished, without waiting. Returns when to look again.
  Time Poll();

  // Publishes a snapshot of the current revision.
  absl::Status Wait(Depth depth);

  absl::StatusOr<Answer> WaitAnswer(const Question& question);

  absl::Status Reset();

  // The size of a window that the engine has made shorter than the plan's, once a snapshot has shown that.
  std::optional<int64_t> fitted_rows() const { return fitted_rows_; }

 private:
  // A revision with rows that the engine has not reported yet.
  struct Border {
    std::shared_ptr<const Revision> revision;
    bool flushed = false;
  };

  // Runtime::Allocate, for a call on the open window.
  template <typename Work>
  auto Allocate(const Work& work) {
    is_allocating_ = true;
    auto result = runtime_.Allocate(work);
    is_allocating_ = false;
    return result;
  }

  // For the calls that can fail only if the window is broken.
  absl::Status Require(const absl::Status& status);
  void Publish(Totals totals);
  void Publish(const Snapshot& snapshot);
  void PassOnPortions();

  Runtime& runtime_;
  SnapshotCache& snapshots_;
  std::shared_ptr<StepObserver> observer_;
  std::unique_ptr<Window> window_;
  std::optional<ParkedWindow> parked_;
  std::deque<Border> borders_;  // By rows.
  int64_t reported_rows_ = 0;
  bool is_allocating_ = false;
  std::optional<int64_t> fitted_rows_;
  bool needs_flush_ = false;
  Time first_unflushed_;
  Time last_flush_;
  Duration append_time_{};  // Since the last flush.
};

}  // namespace recmeter::server
