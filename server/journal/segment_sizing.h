#pragma once

// When a segment ends. Disk comes back in whole files, so they should be small beside the window; but each opens with
// the run's state, which should be small beside its rows.

#include <algorithm>
#include <cstdint>

namespace recmeter::server {

struct SegmentSizing {
  // The bytes that make up for an opening. A small one of a few tasks costs too little to matter.
  int64_t BytesPerOpening() const {
    constexpr int64_t kSmallOpeningBytes = 128 << 10;
    constexpr int64_t kFewTasks = 8;
    return opening_bytes *
           std::min(std::max(opening_bytes / kSmallOpeningBytes, tasks / kFewTasks), kOpeningsPerSegment);
  }

  // What a window may hold on to at each of its edges, if all of them together are to waste less than half of one.
  int64_t SlackBytes() const { return window_bytes / (4 * (keep_checkpoints + 1)); }

  // What a run that is sent to at full speed may hold on to, so that it need not begin a segment or wait for a sync
  // at every batch.
  int64_t LeewayBytes() const {
    constexpr int64_t kLeastBytes = 1 << 20;
    return std::max(window_bytes / 2, kLeastBytes);
  }

  // `bytes` follow the opening, and `row_bytes` of them are training entries.
  bool IsFull(int64_t bytes, int64_t row_bytes, bool is_young) const {
    constexpr int64_t kLeastBytes = 256 << 10;
    if (bytes < BytesPerOpening() || bytes < stretches * kManifestBytesPerStretch) return false;
    const int64_t fitting = std::max({SlackBytes() / 2, BytesPer(opening_bytes), BytesPerManifest(), kLeastBytes});
    return bytes >= most_bytes || row_bytes >= std::max(fitting, is_young ? LeewayBytes() : 0);
  }

  // Segments get smaller as room runs out.
  bool IsFullFor(int64_t room, int64_t bytes) const {
    return bytes >= std::max({room / 64, 2 * opening_bytes, BytesPerManifest(), std::min(BytesPerOpening(), room / 4)});
  }

  // The bytes that make up for `overhead`, as far as the window's size allows.
  int64_t BytesPer(int64_t overhead) const { return std::min(kOpeningsPerSegment * overhead, window_bytes / 4); }
  // A segment has two: one in its opening, and one that lets go of older files.
  int64_t BytesPerManifest() const { return BytesPer(2 * stretches * kManifestBytesPerStretch); }

  static constexpr int64_t kOpeningsPerSegment = 16;
  static constexpr int64_t kManifestBytesPerStretch = 128;

  int64_t most_bytes = 0;  // --segment-bytes.
  int64_t keep_checkpoints = 0;
  int64_t tasks = 0;
  int64_t window_bytes = 0;
  int64_t opening_bytes = 0;
  int64_t stretches = 0;
};

}  // namespace recmeter::server
