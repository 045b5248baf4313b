#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/status/statusor.h"
#include "metrics/cpu/budget.h"
#include "server/base/counters.h"
#include "server/base/counting.h"
#include "server/model/observer.h"
#include "server/run/change_queue.h"
#include "server/run/starts.h"
#include "server/storage/data_folder.h"

namespace recmeter::server {

struct OpenedRun {
  std::shared_ptr<Run> run;
  bool created = false;

  // Set instead of `run` if the name is taken by one that the caller cannot have.
  absl::Status conflict;
  std::shared_ptr<const RunSchema> wanted;
};

// The daemon's runs and the runtimes that hold them. Thread-safe, and only Recover and Stop wait. It outlives every
// stream and every use of a run.
//
// Runs are created, started and deleted one at a time, so each placement sees the memory that the last one left.
class Registry {
 public:
  // At least one runtime. `folder` and `observer` are optional, and outlive the registry.
  Registry(std::vector<std::unique_ptr<Runtime>> runtimes, const Limits& limits, DataFolder* folder = nullptr,
           RunObserver* observer = nullptr);
  ~Registry() { Stop(); }

  // Brings back the data folder's runs, if there is one, and waits for that. It comes before any other call. A run that
  // cannot be loaded is listed with its damage, and is no error here.
  absl::Status Recover();

  // A conflict is the reply's error, unless the caller opens the run `for_start`. Then only a new run gets the tags.
  void Open(const std::string& name, RunConfig config, const Reply<OpenedRun>& reply, bool for_start = false,
            Tags tags = {});
  void Start(StartRequest request, const Reply<Started>& reply);
  void Delete(const std::string& name, const Reply<Done>& reply, const std::string& id = "");
  // With an id, it is that run, if it has or had the name. DATA_LOSS for a run that is out of service.
  absl::StatusOr<std::shared_ptr<Run>> Find(const std::string& name, const std::string& id = "") const;
  absl::StatusOr<std::shared_ptr<Run>> FindEvenIfDamaged(const std::string& name, const std::string& id = "") const;
  // By name, the damaged ones included.
  absl::StatusOr<std::vector<std::shared_ptr<Run>>> List() const;

  // Fails all present and future calls and streams with UNAVAILABLE, and frees the runs. From one thread at a time.
  void Stop();

  const Limits& limits() const { return limits_; }
  const std::vector<std::unique_ptr<Runtime>>& runtimes() const { return runtimes_; }
  DaemonCounters& counters() { return counters_; }
  Quota& streams() { return streams_; }
  Quota& split_batch_bytes() { return split_batch_bytes_; }

 private:
  template <typename T>
  void Queue(const std::string& name, const Reply<T>& reply, std::function<absl::StatusOr<T>()> change);

  absl::Status CheckRunning() const;
  absl::StatusOr<ListedRun> FindListed(const std::string& name, const std::string& id = "") const;

  const Limits limits_;
  std::optional<cpu::BudgetLimit> host_memory_;
  DaemonCounters counters_;
  Quota streams_;
  Quota split_batch_bytes_;
  const std::vector<std::unique_ptr<Runtime>> runtimes_;
  Directory directory_;
  RunKeeper keeper_;  // For the changes.

  mutable std::mutex mu_;
  bool stopping_ ABSL_GUARDED_BY(mu_) = false;
  ChangeQueue changes_;
};

}  // namespace recmeter::server
