#include "server/storage/segment_log.h"

#include <algorithm>
#include <set>
#include <utility>

#include "absl/strings/str_cat.h"
#include "metrics/status_macros.h"
#include "server/base/log.h"

namespace recmeter::server {
namespace {

constexpr char kSyncMarkName[] = "/synced";
constexpr std::string_view kAttachmentSuffix = ".saved";
constexpr int kOpeningRecords = 2;
constexpr LogPosition kNoLimit{.segment = UINT64_MAX};

// Moves `end` on over the good records. A segment counts only once its opening records are whole.
absl::Status Scan(SegmentReader& reader, LogPosition limit, LogPosition& end) {
  for (int64_t records = 1; end < limit; ++records) {
    RECMETER_ASSIGN_OR_RETURN(const std::optional<RawRecord> record, reader.Next());
    if (!record) return records > kOpeningRecords ? absl::OkStatus() : reader.Damage("the file ends too soon");
    if (records >= kOpeningRecords) end = reader.position();
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<uint64_t> SegmentLog::Recover() {
  const std::lock_guard disk_lock(disk_mu_);
  RECMETER_ASSIGN_OR_RETURN(const std::vector<std::string> names, folder_.files().List(path_));
  std::set<uint64_t> segments;
  Count(-bytes_);
  attachments_.clear();
  for (const std::string& name : names) {
    if (const std::optional<uint64_t> segment = SegmentOfName(name)) {
      segments.insert(*segment);
      Count(SizeOf(*segment));
    } else if (name.ends_with(kAttachmentSuffix)) {
      const std::string stem = name.substr(0, name.size() - kAttachmentSuffix.size());
      Count(attachments_[stem] = SizeOf(AttachmentPath(stem)));
    }
  }
  if (segments.empty()) return absl::DataLossError(path_ + " has no log");
  oldest_ = *segments.begin();

  std::unique_lock lock(mu_);
  // What a failed sync did not write still reads back from the cache, and a second sync would pass over it.
  const LogPosition limit = failure_.ok() ? kNoLimit : synced_;
  std::optional<LogPosition> synced;
  if (synced_.segment != 0) synced = synced_;
  lock.unlock();
  if (!synced) {
    const auto mark = folder_.files().Open(path_ + kSyncMarkName, FileSystem::Mode::kRead);
    if (mark.ok()) synced = ReadSyncMark(**mark);
  }
  RECMETER_ASSIGN_OR_RETURN(const LogPosition end, FindEnd(oldest_, *segments.rbegin(), synced, limit));
  if (!synced) Log(LogLevel::kWarning, path_ + kSyncMarkName + " was missing or damaged, and is written again");

  const int64_t before = bytes_;
  for (auto it = segments.rbegin(); *it > end.segment; ++it) RECMETER_RETURN_IF_ERROR(RemoveSegment(*it));
  // A killed daemon may have left any of them unsynced.
  for (uint64_t segment = oldest_; segment <= end.segment; ++segment) {
    RECMETER_ASSIGN_OR_RETURN(file_, folder_.files().Open(SegmentPath(path_, segment), FileSystem::Mode::kWrite));
    if (const int64_t torn = segment == end.segment ? SizeOf(segment) - end.offset : 0; torn > 0) {
      RECMETER_RETURN_IF_ERROR(file_->Truncate(end.offset));
      Count(-torn);
    }
    RECMETER_RETURN_IF_ERROR(file_->Sync());
  }
  RECMETER_RETURN_IF_ERROR(folder_.files().SyncFolder(path_));
  WriteSyncMark(end).IgnoreError();
  if (bytes_ < before) {
    Log(LogLevel::kWarning, absl::StrCat("cut ", before - bytes_, " unsynced bytes off the log in ", path_));
  }
  lock.lock();
  end_ = synced_ = end;
  failure_ = absl::OkStatus();
  unsynced_.clear();
  drop_before_ = 0;
  return oldest_;
}

absl::StatusOr<LogPosition> SegmentLog::FindEnd(uint64_t oldest, uint64_t newest, std::optional<LogPosition> mark,
                                                LogPosition limit) const {
  const LogPosition synced = mark.value_or(LogPosition{});
  LogPosition end;
  absl::Status stop;
  for (uint64_t segment = oldest; stop.ok() && segment <= newest && end < limit; ++segment) {
    absl::StatusOr<SegmentReader> reader = Read(segment);
    if (!reader.ok()) {
      stop = reader.status();
    } else if (segment != oldest && reader->previous_bytes() != end.offset) {
      stop = reader->Damage(
          absl::StrCat("the segment before it has ", end.offset, " bytes, not ", reader->previous_bytes()));
    } else if (segment < synced.segment) {
      end = {segment, reader->size()};  // Its records are checked when they are needed.
    } else {
      stop = Scan(*reader, limit, end);
    }
  }
  if (!stop.ok() && !absl::IsDataLoss(stop)) return stop;
  if (!stop.ok() && !mark) {
    return absl::DataLossError(absl::StrCat(stop.message(), "; that may have been synced, since ", path_, kSyncMarkName,
                                            " is missing or damaged too"));
  }
  if (end.segment != 0 && end >= synced) return end;
  RECMETER_RETURN_IF_ERROR(stop);
  return absl::DataLossError(absl::StrCat(SegmentPath(path_, synced.segment), " was synced up to byte ", synced.offset,
                                          ", but the log ends before that"));
}

absl::Status SegmentLog::Begin(std::string_view state, std::string_view lifetime) {
  const LogPosition previous = End();
  LogPosition end{.segment = previous.segment + 1};
  const std::string path = SegmentPath(path_, end.segment);
  RECMETER_ASSIGN_OR_RETURN(std::shared_ptr<File> file, folder_.files().Open(path, FileSystem::Mode::kCreate));
  const auto write = [&]() -> absl::Status {
    const std::string header = SegmentHeader(end.segment, previous.offset);
    RECMETER_RETURN_IF_ERROR(file->Truncate(0));
    RECMETER_RETURN_IF_ERROR(WriteAll(*file, 0, {header}));
    end.offset = std::ssize(header);
    for (const std::string_view fields : {state, lifetime}) {
      RECMETER_ASSIGN_OR_RETURN(end.offset, Write(*file, end, fields, {}));
    }
    return absl::OkStatus();
  };
  if (absl::Status status = write(); !status.ok()) {
    folder_.files().Remove(path).IgnoreError();  // If it stays, it is a torn tail.
    return status;
  }
  Count(end.offset);
  file_ = std::move(file);
  {
    const std::lock_guard lock(mu_);
    end_ = end;
    unsynced_.push_back(file_);
  }
  Schedule(Clock::now() + folder_.options().sync_interval);
  return absl::OkStatus();
}

absl::Status SegmentLog::Append(std::string_view fields, std::vector<std::string_view> payload) {
  const LogPosition position = End();
  RECMETER_ASSIGN_OR_RETURN(const int64_t offset, Write(*file_, position, fields, std::move(payload)));
  Count(offset - position.offset);
  {
    const std::lock_guard lock(mu_);
    end_.offset = offset;
    if (std::ranges::find(unsynced_, file_) == unsynced_.end()) unsynced_.push_back(file_);
  }
  Schedule(Clock::now() + folder_.options().sync_interval);
  return absl::OkStatus();
}

absl::StatusOr<int64_t> SegmentLog::Write(File& file, LogPosition position, std::string_view fields,
                                          std::vector<std::string_view> payload) {
  const std::string header = RecordHeader(position, fields, payload);
  payload.insert(payload.begin(), {header, fields});
  int64_t end = position.offset;
  for (const std::string_view piece : payload) end += std::ssize(piece);
  RECMETER_RETURN_IF_ERROR(WriteAll(file, position.offset, std::move(payload)));
  return end;
}

absl::Status SegmentLog::Attach(const std::string& name, std::string_view bytes) {
  Detach(name);
  const std::string contents = WithChecksum(bytes);
  RECMETER_ASSIGN_OR_RETURN(std::shared_ptr<File> file,
                            folder_.files().Open(AttachmentPath(name), FileSystem::Mode::kCreate));
  Count(attachments_[name] = std::ssize(contents));
  if (absl::Status status = WriteAll(*file, 0, {contents}); !status.ok()) {
    Detach(name);
    return status;
  }
  const std::lock_guard lock(mu_);
  unsynced_.push_back(std::move(file));
  has_new_attachment_ = true;
  return absl::OkStatus();
}

absl::StatusOr<std::string> SegmentLog::ReadAttachment(const std::string& name) const {
  const std::string path = AttachmentPath(name);
  RECMETER_ASSIGN_OR_RETURN(const std::shared_ptr<File> file, folder_.files().Open(path, FileSystem::Mode::kRead));
  RECMETER_ASSIGN_OR_RETURN(const int64_t size, file->Size());
  std::string contents(size, '\0');
  RECMETER_RETURN_IF_ERROR(file->Read(0, contents));
  const std::optional<std::string_view> bytes = WithoutChecksum(contents);
  if (!bytes) return absl::NotFoundError(path + " has the wrong checksum");
  return std::string(*bytes);
}

void SegmentLog::Detach(const std::string& name) {
  const auto found = attachments_.find(name);
  if (found == attachments_.end() || !folder_.files().Remove(AttachmentPath(name)).ok()) return;
  Count(-found->second);
  attachments_.erase(found);
}

std::string SegmentLog::AttachmentPath(const std::string& name) const {
  return absl::StrCat(path_, "/", name, std::string(kAttachmentSuffix));
}

void SegmentLog::DropBefore(uint64_t segment) {
  {
    const std::lock_guard lock(mu_);
    drop_before_ = segment;
  }
  Schedule(Clock::now() + folder_.options().sync_interval);
}

absl::Status SegmentLog::WaitForDrops() {
  {
    const std::lock_guard disk_lock(disk_mu_);
    const std::lock_guard lock(mu_);
    if (oldest_ >= drop_before_) return absl::OkStatus();
  }
  return Sync();
}

void SegmentLog::Schedule(Time time) {
  {
    const std::lock_guard lock(mu_);
    if (time >= next_sync_) return;
    next_sync_ = time;
  }
  folder_.syncer().RunAt(time, [weak = weak_from_this(), time] {
    const std::shared_ptr<SegmentLog> self = weak.lock();
    if (!self) return;
    std::unique_lock lock(self->mu_);
    const bool overtaken = self->next_sync_ != time;
    lock.unlock();
    if (!overtaken) self->Sync().IgnoreError();  // Synced() has it.
  });
}

absl::Status SegmentLog::Sync() {
  const std::lock_guard disk_lock(disk_mu_);
  if (closed_) return absl::OkStatus();
  absl::Status status = SyncFiles();
  on_sync_();
  return status;
}

absl::Status SegmentLog::SyncFiles() {
  std::unique_lock lock(mu_);
  next_sync_ = kNever;
  RECMETER_RETURN_IF_ERROR(failure_);
  const LogPosition end = end_;
  const bool new_file = std::exchange(has_new_attachment_, false) || end.segment != synced_.segment;
  const bool first = synced_.segment == 0;
  const uint64_t drop_before = drop_before_;
  const std::vector<std::shared_ptr<File>> files = std::exchange(unsynced_, {});
  lock.unlock();

  absl::Status status;
  for (const std::shared_ptr<File>& file : files) status.Update(file->Sync());
  if (new_file) status.Update(folder_.files().SyncFolder(path_));
  if (status.ok() && !files.empty()) {
    // An older mark is still true, but there has to be one.
    if (const absl::Status marked = WriteSyncMark(end); first) status = marked;
  }
  lock.lock();
  failure_ = status;
  RECMETER_RETURN_IF_ERROR(status);
  synced_ = end;
  lock.unlock();

  // One by one, so that no power cut leaves a gap among the segments. A failed removal is tried again later.
  for (; status.ok() && oldest_ < drop_before && RemoveSegment(oldest_).ok(); ++oldest_) {
    status = folder_.files().SyncFolder(path_);
  }
  lock.lock();
  failure_ = status;
  return status;
}

void SegmentLog::Close() {
  const std::lock_guard disk_lock(disk_mu_);
  if (std::exchange(closed_, true)) return;
  if (const absl::Status status = SyncFiles(); !status.ok()) Log(LogLevel::kWarning, std::string(status.message()));
  file_.reset();
  Count(-bytes_);
}

absl::Status SegmentLog::WriteSyncMark(LogPosition position) {
  RECMETER_ASSIGN_OR_RETURN(const std::shared_ptr<File> file,
                            folder_.files().Open(path_ + kSyncMarkName, FileSystem::Mode::kCreate));
  RECMETER_RETURN_IF_ERROR(WriteAll(*file, 0, {EncodeSyncMark(position)}));
  // Later ones overwrite it within one sector, so a power cut leaves the old bytes or the new.
  if (mark_is_on_disk_) return absl::OkStatus();
  RECMETER_RETURN_IF_ERROR(file->Sync());
  RECMETER_RETURN_IF_ERROR(folder_.files().SyncFolder(path_));
  mark_is_on_disk_ = true;
  return absl::OkStatus();
}

absl::Status SegmentLog::RemoveSegment(uint64_t segment) {
  const int64_t bytes = SizeOf(segment);
  RECMETER_RETURN_IF_ERROR(folder_.files().Remove(SegmentPath(path_, segment)));
  Count(-bytes);
  return absl::OkStatus();
}

int64_t SegmentLog::SizeOf(uint64_t segment) const { return SizeOf(SegmentPath(path_, segment)); }

int64_t SegmentLog::SizeOf(const std::string& path) const {
  const auto file = folder_.files().Open(path, FileSystem::Mode::kRead);
  return file.ok() ? (*file)->Size().value_or(0) : 0;
}

void SegmentLog::Count(int64_t bytes) {
  bytes_ += bytes;
  folder_.log_bytes() += bytes;
}

absl::StatusOr<SegmentReader> SegmentLog::Read(uint64_t segment) const {
  return SegmentReader::Open(folder_.files(), path_, segment);
}

LogPosition SegmentLog::End() const {
  const std::lock_guard lock(mu_);
  return end_;
}

absl::StatusOr<LogPosition> SegmentLog::Synced() const {
  const std::lock_guard lock(mu_);
  RECMETER_RETURN_IF_ERROR(failure_);
  return synced_;
}

}  // namespace recmeter::server
