#pragma once

#include <atomic>
#include <condition_variable>
#include <deque>
#include <functional>
#include <map>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "server/history/options.h"
#include "server/history/recorder.h"
#include "server/model/observer.h"
#include "server/run/registry.h"

namespace recmeter::server {

// Records the runs' snapshots at a cadence and serves them. All that touches the disk happens, in order, on a thread of
// its own. Thread-safe, and only Start and Stop wait.
class History final : public RunObserver {
 public:
  using Encoder = std::function<std::string(const Reading&)>;
  using Points = std::vector<HistoryPoint>;

  // An empty path keeps the points in memory.
  History(const std::string& path, const HistoryOptions& options, Encoder encode);

  // Once, after the registry's recovery and before it serves. Stop must follow while the registry lives.
  void Start(const Registry& registry);
  // Finishes what is queued.
  void Stop();

  void Query(const std::string& run_id, const HistoryQuery& query, const Reply<Points>& reply);

  // Calls `then` once the resets and rewinds so far are in the store, or have failed to get there.
  void AfterChanges(const std::function<void()>& then);

  void OnReset(const RunProgress& after) override;
  void OnRewind(const RunProgress& after, const Checkpoint& checkpoint) override;
  void OnDelete(const RunIdentity& run) override;

 private:
  // False once it is stopping.
  bool Post(std::function<void()> job);
  void Work();
  void ReadChangedRuns();
  HistoryPoint PointOf(const Reading& reading) const;

  const Duration interval_;
  const Encoder encode_;
  const Registry* registry_ = nullptr;
  std::atomic<int64_t> queued_queries_ = 0;

  // The thread's.
  Recorder recorder_;
  std::map<std::string, int64_t> recovered_rows_;  // By run id, until the run is first recorded.

  std::mutex mu_;
  std::condition_variable wake_;
  bool stopping_ ABSL_GUARDED_BY(mu_) = false;
  std::deque<std::function<void()>> jobs_ ABSL_GUARDED_BY(mu_);
  std::thread thread_;
};

}  // namespace recmeter::server
