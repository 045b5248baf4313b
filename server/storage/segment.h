#pragma once

// The framing of one file of a log: a header, then checksummed records. Numbers are 8 bytes and little-endian, and
// checksums are 64-bit XXH3.
//
//   header     "RECMLOG\n", format version, segment number, size of the previous segment, checksum of these
//   record     length of the fields, length of the payload, checksum, fields, payload
//   sync mark  segment number, offset, checksum
//
// A record's checksum covers the segment number, the record's offset, both lengths, the fields and the payload.

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "server/storage/file_system.h"

namespace recmeter::server {

struct LogPosition {
  uint64_t segment = 0;
  int64_t offset = 0;

  auto operator<=>(const LogPosition&) const = default;
};

struct RawRecord {
  std::string_view fields;
  std::string_view payload;
};

// The numbers above this one are those of extracts, which have a segment's framing and some of its records.
inline constexpr uint64_t kExtractBase = uint64_t{1} << 63;

std::string SegmentPath(const std::string& folder, uint64_t segment);
std::optional<uint64_t> SegmentOfName(std::string_view name);

// Followed by their checksum.
std::string WithChecksum(std::string_view bytes);
// Nothing if it is wrong.
std::optional<std::string_view> WithoutChecksum(std::string_view bytes);

// `previous_bytes` is the final size of the segment before.
std::string SegmentHeader(uint64_t segment, int64_t previous_bytes);

// What goes before the fields and the payload of a record at `position`. The record is valid nowhere else.
std::string RecordHeader(LogPosition position, std::string_view fields, std::span<const std::string_view> payload);

// The contents of the file that says how far a log is known to be synced. It is seldom synced itself, so after a power
// cut it may lag, and damage past it is taken for a torn tail. Without it, every bad record counts as damage.
std::string EncodeSyncMark(LogPosition position);
std::optional<LogPosition> ReadSyncMark(File& file);

// Bytes that are wrong or missing are DATA_LOSS, and a newer format is FAILED_PRECONDITION.
class SegmentReader {
 public:
  static absl::StatusOr<SegmentReader> Open(FileSystem& files, const std::string& folder, uint64_t segment);

  // Nothing at the end. The record's bytes last until the next call.
  absl::StatusOr<std::optional<RawRecord>> Next();

  // Whether that will not have to read the file.
  bool HasNextAtHand() const;

  // After the last good record.
  LogPosition position() const { return position_; }
  int64_t size() const { return size_; }
  int64_t previous_bytes() const { return previous_bytes_; }

  absl::Status Damage(const std::string& what) const;

 private:
  // What the buffer holds from the position on.
  std::string_view AtHand() const { return std::string_view(buffer_).substr(position_.offset - buffer_offset_); }
  absl::StatusOr<std::string_view> Peek(uint64_t bytes);

  std::string path_;
  std::shared_ptr<File> file_;
  int64_t size_ = 0;
  int64_t previous_bytes_ = 0;
  LogPosition position_;
  std::string buffer_;
  int64_t buffer_offset_ = 0;
};

}  // namespace recmeter::server
