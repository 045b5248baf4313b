#include "server/journal/journal.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "metrics/status_macros.h"

namespace recmeter::server {
namespace {

// What batches leave free, so that writers can still join and runs can be reset and deleted.
constexpr int64_t kSpareBytes = int64_t{16} << 20;
constexpr int64_t kChangeBytes = int64_t{64} << 10;

// A segment may take this share of the room that is left, or this multiple of its opening records if that is more.
constexpr int64_t kSegmentsInRoom = 64;
constexpr int64_t kLeastOpenings = 2;

// How far back the log reaches for a rank that lags or is silent.
constexpr int64_t kMostLagBytes = int64_t{1} << 30;
constexpr int64_t kMostLagSegments = 256;

absl::Status CheckFree(int64_t free_bytes, int64_t bytes) {
  if (free_bytes >= bytes) return absl::OkStatus();
  return absl::ResourceExhaustedError(absl::StrCat("the daemon's disk is full: it has ", free_bytes,
                                                   " bytes free under --data-dir and needs ", bytes,
                                                   "; make room or delete a run"));
}

absl::StatusOr<RawRecord> NextOpeningRecord(SegmentReader& reader) {
  RECMETER_ASSIGN_OR_RETURN(const std::optional<RawRecord> raw, reader.Next());
  if (!raw) return reader.Damage("the file ends too soon");
  return *raw;
}

// Names the place of a record that makes no sense.
absl::Status Locate(const SegmentReader& reader, const absl::Status& status) {
  const bool malformed = absl::IsDataLoss(status) || absl::IsInvalidArgument(status);
  return malformed ? reader.Damage(std::string(status.message())) : status;
}

// From after the state on.
absl::Status ReadChanges(SegmentReader& reader,
                         const std::function<absl::Status(const Record&, const RawRecord&)>& read) {
  RECMETER_RETURN_IF_ERROR(NextOpeningRecord(reader).status());
  while (true) {
    RECMETER_ASSIGN_OR_RETURN(const std::optional<RawRecord> raw, reader.Next());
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
  timeline_.Note(before.segment, record);
  const int64_t bytes = log_->End().offset - before.offset;
  segment_bytes_ += bytes;
  if (record.entry && !record.entry->evaluation) {
    training_bytes_ += bytes;
    for (const StoredPart& part : record.entry->parts) training_rows_ += part.rows;
  }
  segment_has_entries_ = segment_has_entries_ || record.entry;
  return true;
}

absl::Status Journal::CheckRoomForBatch(int64_t bytes) {
  if (!stored()) return absl::OkStatus();
  const int64_t free_bytes = FreeBytes();
  room_ = Room(free_bytes);
  const int64_t total = folder_->log_bytes() + bytes;
  if (limits_.disk_bytes > 0 && total > limits_.disk_bytes) {
    return LimitError(absl::StrCat("the logs would take ", total, " bytes"), "disk_bytes", limits_.disk_bytes);
  }
  return CheckFree(free_bytes, bytes + kSpareBytes);
}

absl::Status Journal::CheckRoomForChange() const {
  return stored() ? CheckFree(FreeBytes(), kChangeBytes) : absl::OkStatus();
}

int64_t Journal::FreeBytes() const {
  // If the disk will not say, the write finds out.
  return folder_->files().FreeBytes(folder_->options().data_dir).value_or(INT64_MAX);
}

int64_t Journal::Room(int64_t free_bytes) const {
  return std::min(free_bytes - kSpareBytes,
                  limits_.disk_bytes > 0 ? limits_.disk_bytes - folder_->log_bytes() : INT64_MAX);
}

bool Journal::SegmentIsFull() const {
  if (segment_bytes_ >= folder_->options().segment_bytes) return true;
  if (!segment_has_entries_ || segment_bytes_ < room_ / kSegmentsInRoom) return false;
  return segment_bytes_ >= kLeastOpenings * OpeningBytes();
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

absl::Status Journal::BeginSegment(Record state, const LifetimeState& lifetime, Timeline timeline) {
  RECMETER_RETURN_IF_ERROR(failure_);
  const uint64_t segment = Segment() + 1;
  timeline.Store(segment, state);
  state.border->run = run_;
  RECMETER_RETURN_IF_ERROR(log_->Begin(EncodeStored(state), EncodeStored(lifetime)));
  timeline_ = std::move(timeline);
  timeline_.Note(segment, state);
  segment_bytes_ = 0;
  segment_has_entries_ = false;
  return absl::OkStatus();
}

uint64_t Journal::FirstSegmentInUse(uint64_t needed, const std::vector<Checkpoint>& likely) const {
  needed = std::min(needed, timeline_.Start().value_or(0));
  for (const Checkpoint& kept : timeline_.checkpoints().kept) {
    needed = std::min(needed, timeline_.Start(kept).value_or(needed));
  }
  const uint64_t most_lag = std::clamp<int64_t>(kMostLagBytes / folder_->options().segment_bytes, 1, kMostLagSegments);
  uint64_t first = needed;
  for (const Checkpoint& place : likely) {
    const uint64_t start = timeline_.Start(place).value_or(needed);
    if (start + most_lag >= needed) first = std::min(first, start);
  }
  return first;
}

std::optional<uint64_t> Journal::FirstSegmentWithRoomFor(int64_t bytes, uint64_t needed) const {
  needed = std::min(needed, timeline_.Start().value_or(0));
  uint64_t segment = timeline_.OldestSegment();
  // In this order, one that is deleted meanwhile counts twice rather than not at all.
  int64_t leaving = 0;
  for (uint64_t older = segment - 1;; --older) {
    const int64_t size = log_->SizeOf(older);
    if (size == 0) break;
    leaving += size;
  }
  for (int64_t room = SaturatingAdd(Room(FreeBytes()), leaving); room < bytes; room += log_->SizeOf(segment++)) {
    if (segment >= needed) return std::nullopt;
  }
  return segment;
}

int64_t Journal::BytesToResume() const {
  if (training_rows_ == 0) return 0;
  const int64_t window_bytes = run_.config.window_rows * (training_bytes_ / training_rows_ + 1);
  // The rest of this segment, the opening of the rewind's, and those of the segments that the window fills.
  return 2 * window_bytes + (kLeastOpenings + 3) * OpeningBytes();
}

void Journal::DropBefore(uint64_t segment) {
  if (!failure_.ok()) return;
  const bool drops = segment > timeline_.OldestSegment();
  timeline_.ForgetBefore(segment);
  log_->DropBefore(timeline_.OldestSegment());
  // Other runs may need the room before the interval is over.
  if (drops && room_ / kSegmentsInRoom < folder_->options().segment_bytes) log_->Hurry();
}

absl::Status Journal::Load(uint64_t oldest, const std::function<absl::Status(const Record&)>& restore) {
  const uint64_t newest = Segment();
  RECMETER_ASSIGN_OR_RETURN(SegmentReader reader, log_->Read(newest));
  RECMETER_ASSIGN_OR_RETURN(const Record state, ReadBorder(reader));
  timeline_.Note(newest, state);
  RECMETER_RETURN_IF_ERROR(Locate(reader, restore(state)));
  RECMETER_RETURN_IF_ERROR(ReadChanges(reader, [&](const Record& record, const RawRecord& raw) {
    timeline_.Note(newest, record);
    segment_bytes_ += std::ssize(raw.fields) + std::ssize(raw.payload);
    segment_has_entries_ = segment_has_entries_ || record.entry;
    return restore(record);
  }));
  for (uint64_t segment = std::max(oldest, state.border->oldest_segment); segment < newest; ++segment) {
    RECMETER_ASSIGN_OR_RETURN(SegmentReader older, log_->Read(segment));
    RECMETER_ASSIGN_OR_RETURN(Record record, ReadBorder(older));
    timeline_.NoteOlderBorder(segment, std::move(record.border->history));
  }
  if (timeline_.Start()) return absl::OkStatus();
  return absl::DataLossError(absl::StrCat("the window needs the segments before number ", oldest,
                                          ", which are missing from ", folder_->RunFolder(run_.id)));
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

absl::StatusOr<LifetimeState> Journal::ReadLifetime(uint64_t segment) const {
  RECMETER_ASSIGN_OR_RETURN(SegmentReader reader, log_->Read(segment));
  RECMETER_RETURN_IF_ERROR(NextOpeningRecord(reader).status());
  RECMETER_ASSIGN_OR_RETURN(const RawRecord raw, NextOpeningRecord(reader));
  absl::StatusOr<LifetimeState> lifetime = DecodeLifetime(raw.fields);
  RECMETER_RETURN_IF_ERROR(Locate(reader, lifetime.status()));
  return lifetime;
}

absl::Status Journal::ReadEntries(SegmentRange segments, const EntryReader& read) const {
  for (uint64_t segment = segments.first; segment <= std::min(segments.last, Segment()); ++segment) {
    RECMETER_ASSIGN_OR_RETURN(SegmentReader reader, log_->Read(segment));
    RECMETER_RETURN_IF_ERROR(NextOpeningRecord(reader).status());
    RECMETER_RETURN_IF_ERROR(ReadChanges(reader, [&](const Record& record, const RawRecord& raw) -> absl::Status {
      if (!record.entry) return absl::OkStatus();
      RECMETER_ASSIGN_OR_RETURN(const std::vector<BatchView> parts, ViewParts(*record.entry, raw.payload));
      return read(segment, *record.entry, parts);
    }));
  }
  return absl::OkStatus();
}

}  // namespace recmeter::server
