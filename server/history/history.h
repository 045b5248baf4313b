#pragma once

#include <atomic>
#include <condition_variable>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "server/history/options.h"
#include "server/history/recorder.h"
#include "server/history/track.h"
#include "server/model/observer.h"
#include "server/run/registry.h"

namespace recmeter::server {

// With all their parts, and oldest first.
struct Recorded {
  std::vector<Interval> intervals;
  std::vector<Spike> spikes;
};

// Records the runs' points and spikes, and serves them. All that touches the disk happens, in order, on a thread of its
// own. Thread-safe, and only Start and Stop wait.
//
// Points are written about once a second. While the store fails they wait in memory, within the same limits, and ingest
// never waits for it. A crash, or a rewind into the middle of an interval, leaves rows that no point covers. They get
// one interval without parts: the lifetime's sums less those of the points.
//
// A rewind or a reset is answered only once what it supersedes is gone from the disk. After a crash before that,
// recovery removes what the last rewind superseded and what has more rows than the run. So after a reset it misses a
// point that has no more rows than the recovered run.
class History final : public RunObserver {
 public:
  using Reader = std::function<void(const absl::StatusOr<HistoryStore*>&)>;

  // An empty path keeps the points in memory.
  History(const std::string& path, const HistoryOptions& options, Recorder::Encoder encode);

  // Once, after the registry's recovery and before it serves. Stop must follow while the registry lives.
  void Start(const Registry& registry);
  // Finishes what is queued, and stores what the runs have summed.
  void Stop();

  // Calls `read` once, with the store or the reason why not. It has the run's rows up to this call, and its newest
  // point has `detail`, unless the run cannot be read. That may load the run.
  void Read(const std::shared_ptr<Run>& run, Detail detail, Reader read);

  // The same without asking the run for anything.
  void ReadStored(const std::string& run_id, Reader read);

  // The intervals that have steps, and the spikes.
  void ReadIntervals(const std::shared_ptr<Run>& run, const Reply<Recorded>& reply);

  // Empty for a run that is not being recorded.
  RecentSteps Recent(const RunProgress& run);

  // Calls `then` once the resets and rewinds so far are in the store, or have failed to get there.
  void AfterChanges(const std::function<void()>& then);

  std::shared_ptr<StepObserver> OnOpen(const RunProgress& run) override;
  void OnReset(const RunProgress& after) override;
  void OnRewind(const RunProgress& after, const Checkpoint& checkpoint) override;
  void OnDelete(const RunIdentity& run) override;

 private:
  // How a run stood at the last round.
  struct Seen {
    int64_t rows = 0;
    Time since;
    bool is_settled = false;
  };

  bool Records() const { return options_.interval > Duration::zero(); }
  // Null for a run that is gone.
  std::shared_ptr<Track> TrackOf(const std::string& run_id);
  // False once it is stopping.
  bool Post(std::function<void()> job);
  void Work();
  // Settles the run's track with a fresh read, or without if that fails, and then calls `then` on any thread.
  void Settle(Run& run, const ReadRequest& request, bool is_quiet, std::function<void()> then);

  // The rest is for the thread.
  void Save(const std::string& run_id);
  void Round();

  const HistoryOptions options_;
  const Registry* registry_ = nullptr;
  std::atomic<int64_t> queued_queries_ = 0;
  std::atomic<int64_t> busy_runs_ = 0;

  // The thread's.
  Recorder recorder_;
  std::map<std::string, Seen> seen_;  // By run id.

  std::mutex mu_;
  std::condition_variable wake_;
  bool stopping_ ABSL_GUARDED_BY(mu_) = false;
  std::deque<std::function<void()>> jobs_ ABSL_GUARDED_BY(mu_);
  std::map<std::string, std::shared_ptr<Track>> tracks_ ABSL_GUARDED_BY(mu_);  // By run id.
  std::thread thread_;
};

}  // namespace recmeter::server
