#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/status/statusor.h"
#include "server/storage/data_folder.h"
#include "server/storage/extract_writer.h"
#include "server/storage/segment.h"

namespace recmeter::server {

// One run's numbered segments, without regard to what their records mean. One thread at a time writes, and the data
// folder's sync thread follows it. Whatever happens to the machine, Recover finds a prefix of the records that holds
// all that were synced, less the segments that were let go of. Which those are, its user has to note in a record.
// A worker steps aside in the calls that wait for the disk.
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

  // It is none of the log's files until it is finished, and is deleted if it never is.
  absl::StatusOr<std::unique_ptr<ExtractWriter>> BeginExtract();
  // Waits until it is synced.
  absl::Status FinishExtract(ExtractWriter& extract);

  // Attachments are checksummed files beside the segments. One is synced when Attach returns. Reading one that is
  // missing or torn is NOT_FOUND.
  absl::Status Attach(const std::string& name, std::string_view bytes);
  absl::StatusOr<std::string> ReadAttachment(const std::string& name) const;
  // Their sizes, by name.
  const std::map<std::string, int64_t>& attachments() const { return attachments_; }

  // These let go of every other segment and extract, and of an attachment. The files are deleted once all that has
  // been written so far is synced, since a power cut may bring back a log that needs them.
  void KeepOnly(const std::set<uint64_t>& numbers);
  void Detach(const std::string& name);
  // Of those that are still there.
  int64_t LeavingBytes() const;
  // Deletes them now, if more than `most_bytes` of them are left once the sync under way has ended. For any thread.
  absl::Status WaitForDrops(int64_t most_bytes);

  // Brings the next sync forward.
  void Hurry() { Schedule(Clock::now()); }

  // Waits for the disk.
  absl::Status Sync();

  // Syncs, and then leaves the files alone for good.
  void Close();

  // A segment or an extract.
  absl::StatusOr<SegmentReader> Read(uint64_t number) const;

  LogPosition End() const;

  // A failed sync is the answer until Recover.
  absl::StatusOr<LogPosition> Synced() const;

 private:
  using FileSizes = std::map<std::string, int64_t>;  // By path.

  absl::StatusOr<uint64_t> RecoverFiles();
  // The end of the good records, up to `limit`. Only what lies past `mark` can be a torn tail.
  absl::StatusOr<LogPosition> FindEnd(const std::set<uint64_t>& segments, std::optional<LogPosition> mark,
                                      LogPosition limit) const;
  absl::StatusOr<int64_t> Write(File& file, LogPosition position, std::string_view fields,
                                std::vector<std::string_view> payload);
  void LetGo(const std::string& path, int64_t bytes);
  void Schedule(Time time);
  absl::Status SyncAndDrop() ABSL_EXCLUSIVE_LOCKS_REQUIRED(disk_mu_);
  // Returns the files that may now be removed.
  absl::StatusOr<FileSizes> SyncFiles() ABSL_EXCLUSIVE_LOCKS_REQUIRED(disk_mu_);
  void RemoveFiles(const FileSizes& sizes);
  absl::Status WriteSyncMark(LogPosition position, bool sync) ABSL_EXCLUSIVE_LOCKS_REQUIRED(disk_mu_);
  std::string AttachmentPath(const std::string& name) const;
  int64_t SizeOf(const std::string& path) const;
  void Count(int64_t bytes);
  void CountLeaving(int64_t bytes) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_);

  DataFolder& folder_;
  const std::string path_;
  const std::function<void()> on_sync_;
  std::atomic<int64_t> bytes_ = 0;

  // The writer's.
  std::shared_ptr<File> file_;
  std::map<uint64_t, int64_t> sizes_;  // Of the extracts and of the segments before the newest, by number.
  std::map<std::string, int64_t> attachments_;
  uint64_t last_extract_ = kExtractBase;

  // Held while waiting for the disk, and taken before `mu_`.
  std::mutex disk_mu_;
  uint64_t marked_segment_ ABSL_GUARDED_BY(disk_mu_) = 0;  // No power cut leaves the sync mark before it.
  bool closed_ ABSL_GUARDED_BY(disk_mu_) = false;

  mutable std::mutex mu_;
  LogPosition end_ ABSL_GUARDED_BY(mu_);
  LogPosition synced_ ABSL_GUARDED_BY(mu_);
  absl::Status failure_ ABSL_GUARDED_BY(mu_);
  std::vector<std::shared_ptr<File>> unsynced_ ABSL_GUARDED_BY(mu_);
  FileSizes leaving_ ABSL_GUARDED_BY(mu_);
  int64_t leaving_bytes_ ABSL_GUARDED_BY(mu_) = 0;
  uint64_t least_mark_ ABSL_GUARDED_BY(mu_) = 0;  // Past every segment that has been let go of.
  Time next_sync_ ABSL_GUARDED_BY(mu_) = kNever;
};

}  // namespace recmeter::server
