#pragma once

#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "server/base/counters.h"
#include "server/model/observer.h"
#include "server/run/directory.h"
#include "server/storage/data_folder.h"

namespace recmeter::server {

// Creates, renames and deletes runs: on a runtime, in the data folder and in the directory, in the order that leaves
// them right after a crash. Every call waits, and is for one thread at a time.
class RunKeeper {
 public:
  // All of these outlive it. The last two may be null.
  RunKeeper(Directory& directory, const std::vector<std::unique_ptr<Runtime>>& runtimes, const Limits& limits,
            DataFolder* folder, RunObserver* observer)
      : directory_(directory),
        runtimes_(runtimes),
        limits_(limits),
        folder_(folder),
        observer_(observer),
        shelf_(limits, folder, [this](const std::string& id) { return HostOf(id); }) {}

  const Directory& directory() const { return directory_; }
  const Limits& limits() const { return limits_; }
  bool stores_runs() const { return folder_ != nullptr; }

  absl::Status Recover(DaemonCounters& counters);

  // `config` is complete. Unless it is a guest's, the name is free. `must_fit` is as for Run::Open.
  absl::StatusOr<ListedRun> Create(const Listing& listing, const RunConfig& config, bool must_fit = false);

  // RESOURCE_EXHAUSTED unless one more run may have a name.
  absl::Status CheckRoomForName(const std::string& name) const;

  absl::Status Relist(const Listings& listings);

  // `tags` and the run's others, unless that makes too many.
  static absl::StatusOr<Tags> WithTagsOf(const Run& run, Tags tags);
  // Gives the run these tags, and keeps its others unless `alone`.
  absl::Status Tag(const Run& run, Tags tags, bool alone = false);

  // With its guests.
  absl::Status Remove(const ListedRun& run);

 private:
  absl::StatusOr<RunContext> Place();
  // As in RowShelf, from any thread.
  std::string HostOf(const std::string& id) const;

  Directory& directory_;
  const std::vector<std::unique_ptr<Runtime>>& runtimes_;
  const Limits& limits_;
  DataFolder* const folder_;
  RunObserver* const observer_;
  RowShelf shelf_;
};

}  // namespace recmeter::server
