#include "server/storage/segment_log.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "metrics/sharing.h"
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
  return Aside([&] { return RecoverFiles(); });
}

absl::StatusOr<uint64_t> SegmentLog::RecoverFiles() {
  const std::lock_guard disk_lock(disk_mu_);
  RECMETER_ASSIGN_OR_RETURN(const std::vector<std::string> names, folder_.files().List(path_));
  std::set<uint64_t> segments;
  Count(-bytes_);
  sizes_.clear();
  attachments_.clear();
  for (const std::string& name : names) {
    const std::string path = absl::StrCat(path_, "/", name);
    if (const std::optional<uint64_t> number = SegmentOfName(name)) {
      Count(sizes_[*number] = SizeOf(path));
      last_extract_ = std::max(last_extract_, *number);
      if (*number < kExtractBase) segments.insert(*number);
    } else if (name.ends_with(kAttachmentSuffix)) {
      Count(attachments_[name.substr(0, name.size() - kAttachmentSuffix.size())] = SizeOf(path));
    }
  }
  if (segments.empty()) return absl::DataLossError(path_ + " has no log");

  std::unique_lock lock(mu_);
  // What a failed sync did not write still reads back from the cache, and a second sync would pass over it.
  const LogPosition limit = failure_.ok() ? kNoLimit : synced_;
  std::optional<LogPosition> synced;
  if (synced_.segment != 0) synced = synced_;
  leaving_.clear();
  least_mark_ = 0;
  CountLeaving(-leaving_bytes_);
  lock.unlock();
  if (!synced) {
    const auto mark = folder_.files().Open(path_ + kSyncMarkName, FileSystem::Mode::kRead);
    if (mark.ok()) synced = ReadSyncMark(**mark);
  }
  RECMETER_ASSIGN_OR_RETURN(const LogPosition end, FindEnd(segments, synced, limit));
  if (!synced) Log(LogLevel::kWarning, path_ + kSyncMarkName + " was missing or damaged, and is written again");

  const int64_t before = bytes_;
  for (auto it = segments.rbegin(); *it > end.segment; ++it) {
    RECMETER_RETURN_IF_ERROR(folder_.files().Remove(SegmentPath(path_, *it)));
    Count(-sizes_.extract(*it).mapped());
  }
  // A killed daemon may have left any of them unsynced.
  for (const uint64_t segment : segments) {
    if (segment < synced.value_or(LogPosition{}).segment || segment > end.segment) continue;
    RECMETER_ASSIGN_OR_RETURN(file_, folder_.files().Open(SegmentPath(path_, segment), FileSystem::Mode::kWrite));
    if (const int64_t torn = segment == end.segment ? sizes_[segment] - end.offset : 0; torn > 0) {
      RECMETER_RETURN_IF_ERROR(file_->Truncate(end.offset));
      Count(-torn);
    }
    RECMETER_RETURN_IF_ERROR(file_->Sync());
  }
  sizes_.erase(end.segment);
  RECMETER_RETURN_IF_ERROR(folder_.files().SyncFolder(path_));
  WriteSyncMark(end, /*sync=*/marked_segment_ == 0).IgnoreError();
  if (bytes_ < before) {
    Log(LogLevel::kWarning, absl::StrCat("cut ", before - bytes_, " unsynced bytes off the log in ", path_));
  }
  lock.lock();
  end_ = synced_ = end;
  failure_ = absl::OkStatus();
  unsynced_.clear();
  return *segments.begin();
}

absl::StatusOr<LogPosition> SegmentLog::FindEnd(const std::set<uint64_t>& segments, std::optional<LogPosition> mark,
                                                LogPosition limit) const {
  const LogPosition synced = mark.value_or(LogPosition{});
  LogPosition end;
  absl::Status stop;
  for (const uint64_t segment : segments) {
    if (!stop.ok() || end >= limit) break;
    const bool is_first = end.segment == 0;
    const bool follows = !is_first && segment == end.segment + 1;
    absl::StatusOr<SegmentReader> reader = Read(segment);
    // No segment is deleted before the mark has passed it for good.
    if (!is_first && !follows && mark && segment > synced.segment) {
      stop = absl::DataLossError(SegmentPath(path_, segment - 1) + " is missing");
    } else if (!reader.ok()) {
      stop = reader.status();
    } else if (follows && reader->previous_bytes() != end.offset) {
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
  if (absl::Status status = Aside(write); !status.ok()) {
    folder_.files().Remove(path).IgnoreError();  // If it stays, it is a torn tail.
    return status;
  }
  Count(end.offset);
  if (previous.segment != 0) sizes_[previous.segment] = previous.offset;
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

absl::StatusOr<std::unique_ptr<ExtractWriter>> SegmentLog::BeginExtract() {
  return ExtractWriter::Create(folder_.files(), path_, ++last_extract_);
}

absl::Status SegmentLog::FinishExtract(ExtractWriter& extract) {
  RECMETER_RETURN_IF_ERROR(extract.Finish());
  Count(sizes_[extract.end().segment] = extract.end().offset);
  return absl::OkStatus();
}

absl::Status SegmentLog::Attach(const std::string& name, std::string_view bytes) {
  const std::string path = AttachmentPath(name);
  const auto is_leaving = [&] {
    const std::lock_guard lock(mu_);
    return leaving_.contains(path);
  };
  Detach(name);
  if (is_leaving()) RECMETER_RETURN_IF_ERROR(Aside([&] { return Sync(); }));
  if (is_leaving()) return absl::UnavailableError("cannot replace " + path);
  const std::string contents = Aside([&] { return WithChecksum(bytes); });
  const auto write = [&]() -> absl::Status {
    RECMETER_RETURN_IF_ERROR(WriteWholeFile(folder_.files(), path, {contents}));
    return folder_.files().SyncFolder(path_);
  };
  if (absl::Status status = Aside(write); !status.ok()) {
    folder_.files().Remove(path).IgnoreError();  // If it stays, the next Recover lists it.
    return status;
  }
  Count(attachments_[name] = std::ssize(contents));
  return absl::OkStatus();
}

absl::StatusOr<std::string> SegmentLog::ReadAttachment(const std::string& name) const {
  return Aside([&]() -> absl::StatusOr<std::string> {
    const std::string path = AttachmentPath(name);
    RECMETER_ASSIGN_OR_RETURN(const std::shared_ptr<File> file, folder_.files().Open(path, FileSystem::Mode::kRead));
    RECMETER_ASSIGN_OR_RETURN(const int64_t size, file->Size());
    std::string contents(size, '\0');
    RECMETER_RETURN_IF_ERROR(file->Read(0, contents));
    const std::optional<std::string_view> bytes = WithoutChecksum(contents);
    if (!bytes) return absl::NotFoundError(path + " has the wrong checksum");
    return std::string(*bytes);
  });
}

std::string SegmentLog::AttachmentPath(const std::string& name) const {
  return absl::StrCat(path_, "/", name, std::string(kAttachmentSuffix));
}

void SegmentLog::KeepOnly(const std::set<uint64_t>& numbers) {
  for (const auto& [number, size] : std::exchange(sizes_, {})) {
    if (numbers.contains(number)) {
      sizes_[number] = size;
      continue;
    }
    if (number < kExtractBase) {
      const std::lock_guard lock(mu_);
      least_mark_ = std::max(least_mark_, number + 1);
    }
    LetGo(SegmentPath(path_, number), size);
  }
}

void SegmentLog::Detach(const std::string& name) {
  if (const auto attachment = attachments_.extract(name)) LetGo(AttachmentPath(name), attachment.mapped());
}

void SegmentLog::LetGo(const std::string& path, int64_t bytes) {
  folder_.ListLog(weak_from_this());
  {
    const std::lock_guard lock(mu_);
    leaving_[path] = bytes;
    CountLeaving(bytes);
  }
  Schedule(Clock::now() + folder_.options().sync_interval);
}

int64_t SegmentLog::LeavingBytes() const {
  const std::lock_guard lock(mu_);
  return leaving_bytes_;
}

absl::Status SegmentLog::WaitForDrops(int64_t most_bytes) {
  if (LeavingBytes() <= most_bytes) return absl::OkStatus();
  return Aside([&] {
    const std::lock_guard disk_lock(disk_mu_);
    return LeavingBytes() <= most_bytes ? absl::OkStatus() : SyncAndDrop();
  });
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
  return SyncAndDrop();
}

absl::Status SegmentLog::SyncAndDrop() {
  if (closed_) return absl::OkStatus();
  const absl::StatusOr<FileSizes> unused = SyncFiles();
  on_sync_();
  if (unused.ok()) RemoveFiles(*unused);
  return unused.status();
}

absl::StatusOr<SegmentLog::FileSizes> SegmentLog::SyncFiles() {
  std::unique_lock lock(mu_);
  next_sync_ = kNever;
  RECMETER_RETURN_IF_ERROR(failure_);
  const LogPosition end = end_;
  const bool new_file = end.segment != synced_.segment;
  const bool first = synced_.segment == 0;
  FileSizes leaving = leaving_;
  // Past the mark, a missing segment would be taken for the start of a torn tail.
  const bool must_mark = marked_segment_ < least_mark_;
  const std::vector<std::shared_ptr<File>> files = std::exchange(unsynced_, {});
  lock.unlock();

  absl::Status status;
  for (const std::shared_ptr<File>& file : files) status.Update(file->Sync());
  if (new_file) status.Update(folder_.files().SyncFolder(path_));
  if (status.ok() && (must_mark || !files.empty())) {
    // An older mark is still true, but there has to be one.
    const absl::Status marked = WriteSyncMark(end, /*sync=*/must_mark || marked_segment_ == 0);
    if (first) status = marked;
    if (must_mark && !marked.ok()) leaving.clear();
  }
  lock.lock();
  failure_ = status;
  RECMETER_RETURN_IF_ERROR(status);
  synced_ = end;
  return leaving;
}

// A failed removal is tried again at the next sync. One that a power cut undoes leaves a file that no record names.
void SegmentLog::RemoveFiles(const FileSizes& sizes) {
  for (const auto& [path, size] : sizes) {
    if (!folder_.files().Remove(path).ok()) continue;
    Count(-size);
    const std::lock_guard lock(mu_);
    leaving_.erase(path);
    CountLeaving(-size);
  }
}

void SegmentLog::Close() {
  const std::lock_guard disk_lock(disk_mu_);
  if (std::exchange(closed_, true)) return;
  if (const auto unused = SyncFiles(); unused.ok()) {
    RemoveFiles(*unused);
  } else {
    Log(LogLevel::kWarning, std::string(unused.status().message()));
  }
  file_.reset();
  Count(-bytes_);
  folder_.UnlistLog(weak_from_this());
  const std::lock_guard lock(mu_);
  CountLeaving(-leaving_bytes_);
}

absl::Status SegmentLog::WriteSyncMark(LogPosition position, bool sync) {
  RECMETER_ASSIGN_OR_RETURN(const std::shared_ptr<File> file,
                            folder_.files().Open(path_ + kSyncMarkName, FileSystem::Mode::kCreate));
  RECMETER_RETURN_IF_ERROR(WriteAll(*file, 0, {EncodeSyncMark(position)}));
  // Later ones overwrite it within one sector, so a power cut leaves the old bytes or the new.
  if (!sync) return absl::OkStatus();
  RECMETER_RETURN_IF_ERROR(file->Sync());
  if (marked_segment_ == 0) RECMETER_RETURN_IF_ERROR(folder_.files().SyncFolder(path_));
  marked_segment_ = position.segment;
  return absl::OkStatus();
}

int64_t SegmentLog::SizeOf(const std::string& path) const {
  const auto file = folder_.files().Open(path, FileSystem::Mode::kRead);
  return file.ok() ? (*file)->Size().value_or(0) : 0;
}

void SegmentLog::Count(int64_t bytes) {
  bytes_ += bytes;
  folder_.log_bytes() += bytes;
}

void SegmentLog::CountLeaving(int64_t bytes) {
  leaving_bytes_ += bytes;
  folder_.leaving_bytes() += bytes;
}

absl::StatusOr<SegmentReader> SegmentLog::Read(uint64_t number) const {
  return SegmentReader::Open(folder_.files(), path_, number);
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
