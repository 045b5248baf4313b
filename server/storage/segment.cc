#include "server/storage/segment.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <algorithm>
#include <charconv>
#include <cstring>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "metrics/status_macros.h"
#include "server/storage/format.h"

namespace recmeter::server {
namespace {

constexpr std::string_view kMagic = "RECMLOG\n";
constexpr size_t kWord = 8;
constexpr size_t kSegmentHeaderBytes = 5 * kWord;
constexpr size_t kRecordHeaderBytes = 3 * kWord;
constexpr size_t kSyncMarkBytes = 3 * kWord;
constexpr uint64_t kLeastReadAheadBytes = 16 << 10;
constexpr uint64_t kMostReadAheadBytes = 1 << 20;

std::string Words(std::initializer_list<uint64_t> words) {
  std::string bytes;
  for (const uint64_t word : words) PutLittleEndian(word, kWord, bytes);
  return bytes;
}

uint64_t WordAt(std::string_view bytes, size_t index) { return GetLittleEndian(bytes.substr(index * kWord, kWord)); }

std::string FileName(uint64_t number) {
  return absl::StrFormat("%012d.%s", number % kExtractBase, number >= kExtractBase ? "rows" : "log");
}

}  // namespace

std::string WithChecksum(std::string_view bytes) {
  return std::string(bytes) + Words({XXH3_64bits(bytes.data(), bytes.size())});
}

std::optional<std::string_view> WithoutChecksum(std::string_view bytes) {
  const std::string_view body = bytes.substr(0, std::max(bytes.size(), kWord) - kWord);
  return WithChecksum(body) == bytes ? std::optional(body) : std::nullopt;
}

std::string SegmentPath(const std::string& folder, uint64_t segment) { return folder + "/" + FileName(segment); }

std::optional<uint64_t> SegmentOfName(std::string_view name) {
  uint64_t segment = 0;
  std::from_chars(name.data(), name.data() + name.size(), segment);
  if (name.ends_with(".rows")) segment += kExtractBase;
  if (name != FileName(segment)) return std::nullopt;
  return segment;
}

std::string SegmentHeader(uint64_t segment, int64_t previous_bytes) {
  return WithChecksum(std::string(kMagic) + Words({kLogVersion, segment, static_cast<uint64_t>(previous_bytes)}));
}

std::string RecordHeader(LogPosition position, std::string_view fields, std::span<const std::string_view> payload) {
  uint64_t payload_bytes = 0;
  for (const std::string_view piece : payload) payload_bytes += piece.size();
  const std::string frame =
      Words({position.segment, static_cast<uint64_t>(position.offset), fields.size(), payload_bytes});
  XXH3_state_t hash;
  XXH3_INITSTATE(&hash);
  XXH3_64bits_reset(&hash);
  XXH3_64bits_update(&hash, frame.data(), frame.size());
  XXH3_64bits_update(&hash, fields.data(), fields.size());
  for (const std::string_view piece : payload) XXH3_64bits_update(&hash, piece.data(), piece.size());
  return Words({fields.size(), payload_bytes, XXH3_64bits_digest(&hash)});
}

std::string EncodeSyncMark(LogPosition position) {
  return WithChecksum(Words({position.segment, static_cast<uint64_t>(position.offset)}));
}

std::optional<LogPosition> ReadSyncMark(File& file) {
  std::string bytes(kSyncMarkBytes, '\0');
  if (!file.Read(0, bytes).ok() || !WithoutChecksum(bytes)) return std::nullopt;
  return LogPosition{WordAt(bytes, 0), static_cast<int64_t>(WordAt(bytes, 1))};
}

absl::StatusOr<SegmentReader> SegmentReader::Open(FileSystem& files, const std::string& folder, uint64_t segment) {
  SegmentReader reader;
  reader.path_ = SegmentPath(folder, segment);
  reader.position_.segment = segment;
  absl::StatusOr<std::shared_ptr<File>> file = files.Open(reader.path_, FileSystem::Mode::kRead);
  if (absl::IsNotFound(file.status())) return absl::DataLossError(reader.path_ + " is missing");
  RECMETER_ASSIGN_OR_RETURN(reader.file_, std::move(file));
  RECMETER_ASSIGN_OR_RETURN(reader.size_, reader.file_->Size());
  RECMETER_ASSIGN_OR_RETURN(const std::string_view header, reader.Peek(kSegmentHeaderBytes));
  if (!header.starts_with(kMagic) || !WithoutChecksum(header)) return reader.Damage("its header is wrong");
  if (WordAt(header, 1) > kLogVersion) return NewerFormat(reader.path_, WordAt(header, 1), kLogVersion);
  if (WordAt(header, 2) != segment) return reader.Damage("its header is another segment's");
  reader.previous_bytes_ = static_cast<int64_t>(WordAt(header, 3));
  reader.position_.offset = kSegmentHeaderBytes;
  return reader;
}

absl::StatusOr<std::optional<RawRecord>> SegmentReader::Next() {
  if (position_.offset == size_) return std::nullopt;
  RECMETER_ASSIGN_OR_RETURN(const std::string_view header, Peek(kRecordHeaderBytes));
  // Longer ones cannot fit either, and these cannot overflow.
  const uint64_t fields_bytes = std::min<uint64_t>(WordAt(header, 0), size_);
  const uint64_t payload_bytes = std::min<uint64_t>(WordAt(header, 1), size_);
  RECMETER_ASSIGN_OR_RETURN(const std::string_view bytes, Peek(kRecordHeaderBytes + fields_bytes + payload_bytes));
  const RawRecord record{bytes.substr(kRecordHeaderBytes, fields_bytes),
                         bytes.substr(kRecordHeaderBytes + fields_bytes)};
  if (!bytes.starts_with(RecordHeader(position_, record.fields, {&record.payload, 1}))) {
    return Damage("a record has the wrong checksum");
  }
  position_.offset += std::ssize(bytes);
  return record;
}

bool SegmentReader::HasNextAtHand() const {
  const std::string_view bytes = AtHand();
  return bytes.size() >= kRecordHeaderBytes && WordAt(bytes, 0) + WordAt(bytes, 1) <= bytes.size() - kRecordHeaderBytes;
}

absl::Status SegmentReader::Damage(const std::string& what) const {
  return absl::DataLossError(absl::StrCat(path_, " is damaged at byte ", position_.offset, ": ", what));
}

absl::StatusOr<std::string_view> SegmentReader::Peek(uint64_t bytes) {
  const uint64_t left = size_ - position_.offset;
  if (bytes > left) return Damage("the file ends too soon");
  if (const size_t kept = AtHand().size(); bytes > kept) {
    std::memmove(buffer_.data(), AtHand().data(), kept);
    // The next header comes along, so that the buffer keeps about the size of a large record.
    const uint64_t ahead = std::clamp<uint64_t>(2 * buffer_.size(), kLeastReadAheadBytes, kMostReadAheadBytes);
    buffer_.resize(std::min(left, std::max(bytes + kRecordHeaderBytes, ahead)));
    buffer_offset_ = position_.offset;
    const absl::Status status =
        file_->Read(buffer_offset_ + static_cast<int64_t>(kept), std::span(buffer_).subspan(kept));
    if (!status.ok()) {
      buffer_.clear();
      return status;
    }
  }
  return AtHand().substr(0, bytes);
}

}  // namespace recmeter::server
