#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "client/files/byte_source.h"

namespace recmeter::client {

// The part of a text that has arrived and is not yet parsed, in bounded memory.
class TextBuffer {
 public:
  // No record may be longer.
  static constexpr size_t kMostBytes = size_t{4} << 20;

  // `source` must outlive it.
  explicit TextBuffer(ByteSource& source) : source_(source) {}

  // A line feed follows it in memory, which saves a scan a test per byte. Valid until ReadMore.
  std::string_view unread() const { return {buffer_.data() + begin_, buffer_.size() - begin_ - 1}; }
  // Whether `unread` is all that is left.
  bool ended() const { return ended_; }
  // The line on which `unread` starts, counted from 1.
  int64_t line() const { return line_; }

  // Extends `unread`, or finds the end. An error if it already has kMostBytes.
  absl::Status ReadMore();

  // Drops the start of `unread`, which has `lines` line ends.
  void Consume(size_t bytes, int64_t lines) {
    begin_ += bytes;
    line_ += lines;
  }

 private:
  ByteSource& source_;
  bool ended_ = false;
  std::string buffer_ = "\n";
  size_t begin_ = 0;
  int64_t line_ = 1;
};

}  // namespace recmeter::client
