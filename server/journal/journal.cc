#include "server/journal/journal.h"

#include <algorithm>
#include <set>
#include <utility>

#include "absl/strings/str_cat.h"
#include "metrics/sharing.h"
#include "metrics/status_macros.h"
#include "server/journal/version1.h"

namespace recmeter::server {
namespace {

// What batches leave free, so that writers can still join and runs can be reset and deleted.
constexpr int64_t kSpareBytes = int64_t{16} << 20;
constexpr int64_t kChangeBytes = int64_t{64} << 10;

// A segment is young for this multiple of the time that its opening took, within these bounds.
constexpr int kYouthPerOpening = 10;
constexpr Duration kShortestYouth = std::chrono::milliseconds(10);
constexpr Duration kLongestYouth = std::chrono::milliseconds(100);

absl::Status CheckFree(int64_t free_bytes, int64_t bytes) {
  if (free_bytes >= bytes) return absl::OkStatus();
  return absl::ResourceExhaustedError(absl::StrCat("the daemon's disk is full: it has ", free_bytes,
                                                   " bytes free under --data-dir and needs ", bytes,
                                                   "; make room or delete a run"));
}

absl::StatusOr<std::optional<RawRecord>> NextRecord(SegmentReader& reader) {
  if (!reader.HasNextAtHand()) return Aside([&] { return reader.Next(); });
  Yield();
  return reader.Next();
}

absl::StatusOr<RawRecord> NextOpeningRecord(SegmentReader& reader) {
  RECMETER_ASSIGN_OR_RETURN(const std::optional<RawRecord> raw, NextRecord(reader));
  if (!raw) return reader.Damage("the file ends too soon");
  return *raw;
}

// Names the place of a record that makes no sense.
absl::Status Locate(const SegmentReader& reader, const absl::Status& status) {
  const bool malformed = absl::IsDataLoss(status) || absl::IsInvalidArgument(status);
  return malformed ? reader.Damage(std::string(status.message())) : status;
}

// From after the opening records on.
absl::Status ReadChanges(SegmentReader& reader,
                         const std::function<absl::Status(const Record&, const RawRecord&)>& read) {
  while (true) {
    RECMETER_ASSIGN_OR_RETURN(const std::optional<RawRecord> raw, NextRecord(reader));
    if (!raw) return absl::OkStatus();
    const absl::StatusOr<Record> record = DecodeRecord(raw->fields);
    RECMETER_RETURN_IF_ERROR(Locate(reader, record.ok() ? read(*record, *raw) : record.status()));
  }
}

}  // namespace

Journal::Journal(RunDescription run, DataFolder* folder, SegmentLog* log, const Limits& limits)
    : run_(std::move(run)),
      folder_(folder),
      log_(log),
      limits_(limits),
      timeline_(run_.config.window_rows, folder != nullptr ? folder->options().keep_checkpoints : 0) {}

bool Journal::Write(const Record& record, std::vector<std::string_view> payload) {
  if (!stored() || !failure_.ok()) return failure_.ok();
  const LogPosition before = log_->End();
  failure_ = log_->Append(EncodeStored(record), std::move(payload));
  if (!failure_.ok()) return false;
  const int64_t size = log_->End().offset;
  timeline_.Note(before.segment, record, size);
  if (!record.manifest) segment_bytes_ += size - before.offset;
  written_bytes_ += size - before.offset;
  return true;
}

absl::Status Journal::CheckRoomForBatch(int64_t bytes) {
  if (!stored()) return absl::OkStatus();
  const int64_t leaving_bytes = folder_->leaving_bytes();
  const int64_t free_bytes = FreeBytes();
  room_ = SaturatingAdd(RoomNow(free_bytes), leaving_bytes);
  const int64_t total = folder_->log_bytes() + bytes;
  if (limits_.disk_bytes > 0 && total > limits_.disk_bytes) {
    return LimitError(absl::StrCat("the logs would take ", total, " bytes"), "disk_bytes", limits_.disk_bytes);
  }
  return CheckFree(free_bytes, bytes + kSpareBytes);
}

absl::Status Journal::CheckRoomForChange(int64_t more_bytes) const {
  return stored() ? CheckFree(FreeBytes(), kChangeBytes + more_bytes) : absl::OkStatus();
}

int64_t Journal::FreeBytes() const {
  // If the disk will not say, the write finds out.
  return folder_->files().FreeBytes(folder_->options().data_dir).value_or(INT64_MAX);
}

int64_t Journal::Room() const {
  const int64_t leaving_bytes = folder_->leaving_bytes();
  return SaturatingAdd(RoomNow(FreeBytes()), leaving_bytes);
}

int64_t Journal::RoomNow(int64_t free_bytes) const {
  return std::min(free_bytes - kSpareBytes,
                  limits_.disk_bytes > 0 ? limits_.disk_bytes - folder_->log_bytes() : INT64_MAX);
}

SegmentSizing Journal::Sizing() const {
  const std::vector<Stretch>& stretches = timeline_.stretches();
  SegmentSizing sizing{.most_bytes = folder_->options().segment_bytes,
                       .keep_checkpoints = folder_->options().keep_checkpoints,
                       .tasks = std::ssize(run_.config.tasks),
                       .opening_bytes = opening_bytes_,
                       .stretches = std::ssize(stretches)};
  const auto latest =
      std::find_if(stretches.rbegin(), stretches.rend(), [](const Stretch& one) { return one.rows > 0; });
  if (latest != stretches.rend()) {
    const double bytes_per_row = static_cast<double>(latest->row_bytes) / static_cast<double>(latest->rows);
    sizing.window_bytes =
        static_cast<int64_t>(std::min(bytes_per_row * static_cast<double>(run_.config.window_rows), 1e18));
  }
  return sizing;
}

bool Journal::IsFull(const SegmentSizing& sizing) const {
  return sizing.IsFull(segment_bytes_, timeline_.stretches().back().row_bytes, Clock::now() < young_until_) ||
         (SegmentHasEntries() && sizing.IsFullFor(room_, segment_bytes_));
}

bool Journal::SegmentHasEntries() const {
  const Stretch& newest = timeline_.stretches().back();
  return newest.row_bytes > 0 || newest.evaluation_bytes > 0;
}

void Journal::AfterSync(Synced done) {
  if (!stored()) return done(absl::OkStatus());
  waiters_.push_back({log_->End(), std::move(done)});
}

void Journal::AfterSyncSoon(Synced done) {
  AfterSync(std::move(done));
  Hurry();
}

void Journal::Hurry() {
  if (stored()) log_->Hurry();
}

void Journal::Advance() {
  if (!stored() || !failure_.ok()) return;
  const absl::StatusOr<LogPosition> synced = log_->Synced();
  if (!synced.ok()) return Fail(synced.status());
  for (; !waiters_.empty() && waiters_.front().position <= *synced; waiters_.pop_front()) {
    waiters_.front().done(absl::OkStatus());
  }
}

void Journal::Abandon(const absl::Status& reason) {
  for (const Waiter& waiter : std::exchange(waiters_, {})) waiter.done(reason);
}

absl::Status Journal::BeginSegment(Opening opening) {
  RECMETER_RETURN_IF_ERROR(failure_);
  opening.timeline.Store(opening.state);
  opening.state.border->run = run_;
  const auto [state, lifetime] =
      Aside([&] { return std::pair(EncodeStored(opening.state), EncodeStored(opening.lifetime)); });
  opening_bytes_ = std::ssize(state) + std::ssize(lifetime);
  if (opening.can_wait) {
    SegmentSizing sizing = Sizing();
    // The state grows with the rows, and without some leeway it would be encoded again and again.
    sizing.opening_bytes -= sizing.opening_bytes / SegmentSizing::kOpeningsPerSegment;
    if (!IsFull(sizing)) return absl::CancelledError("its state has grown");
  }
  RECMETER_RETURN_IF_ERROR(log_->Begin(state, lifetime));
  timeline_ = std::move(opening.timeline);
  timeline_.Note(Segment(), opening.state, log_->End().offset);
  segment_bytes_ = 0;
  const Time now = Clock::now();
  young_until_ = now + std::clamp(kYouthPerOpening * (now - opening.begun), kShortestYouth, kLongestYouth);
  return absl::OkStatus();
}

absl::StatusOr<std::unique_ptr<ExtractWriter>> Journal::BeginExtract(const RowHistory& history,
                                                                     std::string_view lifetime) {
  RECMETER_ASSIGN_OR_RETURN(std::unique_ptr<ExtractWriter> extract, log_->BeginExtract());
  const std::string border = EncodeStored(Record{.border = SegmentBorder{.run = run_, .history = history}});
  RECMETER_RETURN_IF_ERROR(extract->Append({.fields = border}));
  RECMETER_RETURN_IF_ERROR(extract->Append({.fields = lifetime}));
  return extract;
}

void Journal::Adopt(const Timeline& timeline, bool is_tidy) {
  constexpr int64_t kBytesWorthASync = 1 << 20;
  const std::vector<Stretch>& stretches = timeline.stretches();
  if (!Write({.manifest = Manifest{{stretches.begin(), stretches.end() - 1}, is_tidy}})) return;
  KeepOnlyStretches();
  if (log_->LeavingBytes() >= kBytesWorthASync) log_->Hurry();
}

void Journal::WaitForAllDrops() {
  WaitForDrops(0);
  // Each run hears of its own log's failure.
  for (const std::shared_ptr<SegmentLog>& log : folder_->ListedLogs()) log->WaitForDrops(0).IgnoreError();
}

void Journal::KeepOnlyStretches() {
  std::set<uint64_t> files;
  for (const Stretch& stretch : timeline_.stretches()) files.insert(stretch.file);
  log_->KeepOnly(files);
}

absl::Status Journal::Load(uint64_t oldest, const std::function<absl::Status(const Record&)>& restore) {
  const uint64_t newest = Segment();
  RECMETER_ASSIGN_OR_RETURN(SegmentReader reader, log_->Read(newest));
  RECMETER_ASSIGN_OR_RETURN(const Record state, ReadBorder(reader));
  RECMETER_RETURN_IF_ERROR(NextOpeningRecord(reader).status());
  opening_bytes_ = reader.position().offset;
  segment_bytes_ = reader.size() - opening_bytes_;
  bool has_manifest = false;
  const auto take = [&](const Record& record, const RawRecord& /*raw*/) {
    if (record.border && &record != &state) return MalformedRecord("a segment has two borders");
    timeline_.Note(newest, record, reader.position().offset);
    has_manifest = has_manifest || record.manifest;
    return restore(record);
  };
  RECMETER_RETURN_IF_ERROR(Locate(reader, take(state, {})));
  RECMETER_RETURN_IF_ERROR(ReadChanges(reader, take));
  if (!has_manifest) {
    RECMETER_ASSIGN_OR_RETURN(const std::vector<Stretch> older,
                              StretchesOfVersion1(*this, std::max(oldest, state.border->oldest_segment)));
    timeline_.Replace(0, 0, older);
  }
  RECMETER_RETURN_IF_ERROR(CheckFiles());
  if (!timeline_.RouteTo()) {
    return absl::DataLossError("the window needs segments that are missing from " + folder_->RunFolder(run_.id));
  }
  // A crash may have left files that were on their way in or out.
  KeepOnlyStretches();
  return absl::OkStatus();
}

absl::Status Journal::CheckFiles() const {
  for (const Stretch& stretch : timeline_.stretches()) {
    const auto is_part = [&](int64_t bytes) { return bytes >= 0 && bytes <= stretch.bytes; };
    if (!is_part(stretch.row_bytes) || !is_part(stretch.evaluation_bytes) || (stretch.IsHole() && stretch.bytes != 0)) {
      return MalformedRecord("a stretch has impossible sizes");
    }
    if (stretch.IsHole()) continue;
    RECMETER_ASSIGN_OR_RETURN(SegmentReader reader, log_->Read(stretch.file));
    if (reader.size() != stretch.bytes) {
      return reader.Damage(absl::StrCat("it has ", reader.size(), " bytes, not ", stretch.bytes));
    }
    RECMETER_RETURN_IF_ERROR(ReadBorder(reader).status());
  }
  return absl::OkStatus();
}

absl::StatusOr<Record> Journal::ReadBorder(SegmentReader& reader) const {
  RECMETER_ASSIGN_OR_RETURN(const RawRecord raw, NextOpeningRecord(reader));
  absl::StatusOr<Record> record = DecodeRecord(raw.fields);
  RECMETER_RETURN_IF_ERROR(Locate(reader, record.status()));
  if (!record->border || EncodeStored(record->border->run) != EncodeStored(run_)) {
    return reader.Damage("it is not of the run that the catalogue describes");
  }
  return record;
}

absl::StatusOr<RowHistory> Journal::ReadHistory(const Stretch& stretch) const {
  return Aside([&]() -> absl::StatusOr<RowHistory> {
    RECMETER_ASSIGN_OR_RETURN(SegmentReader reader, log_->Read(stretch.file));
    RECMETER_ASSIGN_OR_RETURN(Record record, ReadBorder(reader));
    return std::move(record.border->history);
  });
}

absl::StatusOr<std::string> Journal::ReadEncodedLifetime(const Stretch& stretch) const {
  return Aside([&]() -> absl::StatusOr<std::string> {
    RECMETER_ASSIGN_OR_RETURN(SegmentReader reader, log_->Read(stretch.file));
    RECMETER_RETURN_IF_ERROR(NextOpeningRecord(reader).status());
    RECMETER_ASSIGN_OR_RETURN(const RawRecord raw, NextOpeningRecord(reader));
    return std::string(raw.fields);
  });
}

absl::StatusOr<LifetimeState> Journal::ReadLifetime(const Stretch& stretch) const {
  RECMETER_ASSIGN_OR_RETURN(const std::string bytes, ReadEncodedLifetime(stretch));
  absl::StatusOr<LifetimeState> lifetime = Aside([&] { return DecodeLifetime(bytes); });
  if (lifetime.ok()) return lifetime;
  return absl::DataLossError(absl::StrCat(SegmentPath(folder_->RunFolder(run_.id), stretch.file),
                                          " is damaged: ", lifetime.status().message()));
}

absl::Status Journal::ReadStretch(const Stretch& stretch, const RawEntryReader& read) const {
  RECMETER_ASSIGN_OR_RETURN(SegmentReader reader, Aside([&] { return log_->Read(stretch.file); }));
  RECMETER_RETURN_IF_ERROR(NextOpeningRecord(reader).status());
  RECMETER_RETURN_IF_ERROR(NextOpeningRecord(reader).status());
  return ReadChanges(reader, [&](const Record& record, const RawRecord& raw) {
    return record.entry ? read(*record.entry, raw) : absl::OkStatus();
  });
}

absl::Status Journal::ReadEvaluationEntries(uint64_t first_segment, const EntryReader& read) const {
  for (const Stretch& stretch : timeline_.stretches()) {
    if (stretch.segment < first_segment || stretch.evaluation_bytes == 0) continue;
    RECMETER_RETURN_IF_ERROR(ReadStretch(stretch, [&](const Entry& entry, const RawRecord& raw) -> absl::Status {
      if (!entry.evaluation) return absl::OkStatus();
      RECMETER_ASSIGN_OR_RETURN(const std::vector<BatchView> parts, ViewParts(entry, raw.payload));
      return read(entry, parts);
    }));
  }
  return absl::OkStatus();
}

}  // namespace recmeter::server
