#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/status/statusor.h"
#include "server/storage/data_folder.h"
#include "server/storage/segment.h"

namespace recmeter::server {

// One run's numbered segments, without regard to what their records mean. One thread at a time writes, and the data
// folder's sync thread follows it. Whatever happens to the machine, Recover finds a prefix of the records that holds
// all that were synced.
class SegmentLog : public std::enable_shared_from_this<SegmentLog> {
 public:
  // `on_sync` is told of each sync, failed ones included, until Close. It must not block.
  SegmentLog(DataFolder& folder, const std::string& id, std::function<void()> on_sync)
      : folder_(folder), path_(folder.RunFolder(id)), on_sync_(std::move(on_sync)) {}

  // Cuts off a torn tail, or all that a failed sync may have lost, and waits until the rest is synced. Returns the
  // number of the oldest segment. On DATA_LOSS no file has changed.
  absl::StatusOr<uint64_t> Recover();

  // Starts the next segment with the two records that each begins with. On error, the current one goes on.
  absl::Status Begin(std::string_view state, std::string_view lifetime);

  // After an error, Recover has to come before any further write.
  absl::Status Append(std::string_view fields, std::vector<std::string_view> payload);

  // Attachments are small checksummed files beside the segments. One is synced with the log, and before any drop that
  // is asked for after it. Reading one that is missing or torn is NOT_FOUND.
  absl::Status Attach(const std::string& name, std::string_view bytes);
  absl::StatusOr<std::string> ReadAttachment(const std::string& name) const;
  void Detach(const std::string& name);
  // Their sizes, by name.
  const std::map<std::string, int64_t>& attachments() const { return attachments_; }

  // Deletes the segments before `segment`, once all that has been written so far is synced.
  void DropBefore(uint64_t segment);
  // Does that now, if any are left.
  absl::Status WaitForDrops();

  // Brings the next sync forward.
  void Hurry() { Schedule(Clock::now()); }

  // Waits for the disk.
  absl::Status Sync();

  // Syncs, and then leaves the files alone for good.
  void Close();

  absl::StatusOr<SegmentReader> Read(uint64_t segment) const;

  LogPosition End() const;
  int64_t SizeOf(uint64_t segment) const;

  // A failed sync is the answer until Recover.
  absl::StatusOr<LogPosition> Synced() const;

 private:
  // The end of the good records, up to `limit`. Only what lies past `mark` can be a torn tail.
  absl::StatusOr<LogPosition> FindEnd(uint64_t oldest, uint64_t newest, std::optional<LogPosition> mark,
                                      LogPosition limit) const;
  absl::StatusOr<int64_t> Write(File& file, LogPosition position, std::string_view fields,
                                std::vector<std::string_view> payload);
  void Schedule(Time time);
  absl::Status SyncFiles() ABSL_EXCLUSIVE_LOCKS_REQUIRED(disk_mu_);
  absl::Status WriteSyncMark(LogPosition position) ABSL_EXCLUSIVE_LOCKS_REQUIRED(disk_mu_);
  absl::Status RemoveSegment(uint64_t segment);
  std::string AttachmentPath(const std::string& name) const;
  int64_t SizeOf(const std::string& path) const;
  void Count(int64_t bytes);

  DataFolder& folder_;
  const std::string path_;
  const std::function<void()> on_sync_;
  std::atomic<int64_t> bytes_ = 0;
  std::shared_ptr<File> file_;  // The writer's, as is the next.
  std::map<std::string, int64_t> attachments_;

  // Held while waiting for the disk, and taken before `mu_`.
  std::mutex disk_mu_;
  uint64_t oldest_ ABSL_GUARDED_BY(disk_mu_) = 1;
  bool mark_is_on_disk_ ABSL_GUARDED_BY(disk_mu_) = false;
  bool closed_ ABSL_GUARDED_BY(disk_mu_) = false;

  mutable std::mutex mu_;
  LogPosition end_ ABSL_GUARDED_BY(mu_);
  LogPosition synced_ ABSL_GUARDED_BY(mu_);
  absl::Status failure_ ABSL_GUARDED_BY(mu_);
  std::vector<std::shared_ptr<File>> unsynced_ ABSL_GUARDED_BY(mu_);
  bool has_new_attachment_ ABSL_GUARDED_BY(mu_) = false;
  uint64_t drop_before_ ABSL_GUARDED_BY(mu_) = 0;
  Time next_sync_ ABSL_GUARDED_BY(mu_) = kNever;
};

}  // namespace recmeter::server
