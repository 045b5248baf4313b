#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace recmeter::client {

// Bytes that are read once, from the start.
class ByteSource {
 public:
  static constexpr size_t kBlockBytes = size_t{128} << 10;  // Stays in the cache until it is parsed.

  virtual ~ByteSource() = default;

  // The bytes that have arrived and are not taken: at least `bytes`, unless the source ends first. Valid until the
  // next Peek. An error is repeated from then on.
  absl::StatusOr<std::string_view> Peek(size_t bytes = 1);
  void Take(size_t bytes) { unread_.remove_prefix(bytes); }

  // From 0 to 1. A pipe has none.
  virtual std::optional<double> ShareRead() const { return std::nullopt; }

 private:
  // As many bytes as there are just now, and none only at the end. Valid until the next call.
  virtual absl::StatusOr<std::string_view> NextBlock() = 0;

  std::string_view unread_;
  std::string joined_;  // Holds `unread_` if that comes from several blocks.
  bool ended_ = false;
  absl::Status error_;
};

// A file or a pipe. "-" is standard input.
absl::StatusOr<std::unique_ptr<ByteSource>> OpenFile(const std::string& path);

}  // namespace recmeter::client
