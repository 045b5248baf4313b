#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <memory>
#include <mutex>
#include <set>
#include <string>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/status/statusor.h"
#include "server/base/descriptor.h"
#include "server/storage/file_system.h"
#include "server/storage/run_catalogue.h"
#include "server/storage/syncer.h"

namespace recmeter::server {

class SegmentLog;

struct StorageOptions {
  std::string data_dir;
  std::chrono::milliseconds sync_interval{100};
  int64_t keep_checkpoints = 3;  // Per run. At least 1.
  int64_t segment_bytes = int64_t{64} << 20;
  // A run that is not used for this long gives its engine memory back. Zero means never.
  std::chrono::milliseconds idle = std::chrono::minutes(10);
  // A run that has not changed for this long has its log tidied.
  std::chrono::milliseconds quiet = std::chrono::seconds(1);
  FileSystem* files = &SystemFiles();  // For the logs.
};

// The folder in which one daemon keeps its runs. format.h lists what it holds.
class DataFolder {
 public:
  // Creates the folder if need be, and holds it until destruction. Fails if another daemon holds it, if a newer
  // release has written it, or if it has lost its catalogue.
  static absl::StatusOr<std::unique_ptr<DataFolder>> Open(const StorageOptions& options);

  const StorageOptions& options() const { return options_; }
  FileSystem& files() const { return *options_.files; }
  Syncer& syncer() { return syncer_; }
  // The size of all the logs and kept rows, which keep it up to date.
  std::atomic<int64_t>& log_bytes() { return log_bytes_; }
  // How much of that they have let go of. A file that is deleted is taken off the other count first.
  std::atomic<int64_t>& leaving_bytes() { return leaving_bytes_; }
  std::string RunFolder(const std::string& id) const;

  // A log is listed from when it first lets go of a file until it is closed.
  void ListLog(std::weak_ptr<SegmentLog> log);
  void UnlistLog(const std::weak_ptr<SegmentLog>& log);
  std::vector<std::shared_ptr<SegmentLog>> ListedLogs();

  // These bracket the loading of a run. The first says whether the last one never ended, and is DATA_LOSS if the last
  // two never did.
  absl::StatusOr<bool> BeginRecovery(const std::string& id) const;
  void EndRecovery(const std::string& id) const;

  // The rest waits for the disk, and is for one thread at a time.

  // The runs to recover. Clears away those whose creation or deletion was interrupted.
  absl::StatusOr<std::vector<CatalogueEntry>> Runs();

  // Makes the folder of a run that does not exist yet.
  absl::Status BeginRun(const CatalogueEntry& run);
  // The one step that creates or deletes a run.
  absl::Status SetExists(const std::string& id, bool exists);
  absl::Status Relist(const Listings& listings) { return catalogue_->Relist(listings); }
  absl::Status SetTags(const std::string& id, const Tags& tags) { return catalogue_->SetTags(id, tags); }

  // Removes what there is of a run that does not exist. A failure is logged.
  void ClearAway(const std::string& id);

 private:
  DataFolder(const StorageOptions& options, Descriptor lock, std::unique_ptr<RunCatalogue> catalogue);

  absl::Status RemoveFiles(const std::string& id);

  const StorageOptions options_;
  const Descriptor lock_;
  const std::unique_ptr<RunCatalogue> catalogue_;
  std::atomic<int64_t> log_bytes_ = 0;
  std::atomic<int64_t> leaving_bytes_ = 0;
  std::mutex mu_;
  std::set<std::weak_ptr<SegmentLog>, std::owner_less<>> logs_ ABSL_GUARDED_BY(mu_);
  Syncer syncer_;
};

}  // namespace recmeter::server
