#pragma once

#include <cstddef>
#include <cstdio>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "absl/status/statusor.h"

namespace recmeter::client {

// Bytes that are read once, from the start.
class ByteSource {
 public:
  virtual ~ByteSource() = default;

  // Returns how many bytes it read: as many as there are just now, and 0 only at the end. `buffer` has room for any
  // UTF-8 character.
  virtual absl::StatusOr<size_t> Read(std::span<char> buffer) = 0;
};

// A file or a pipe.
class FileSource : public ByteSource {
 public:
  // "-" is standard input.
  static absl::StatusOr<std::unique_ptr<FileSource>> Open(const std::string& path);

  absl::StatusOr<size_t> Read(std::span<char> buffer) override;

  // From 0 to 1. A pipe has none.
  std::optional<double> ShareRead() const;

 private:
  struct Closer {
    void operator()(std::FILE* file) const;
  };

  explicit FileSource(std::FILE* file) : file_(file) {}

  std::unique_ptr<std::FILE, Closer> file_;
};

}  // namespace recmeter::client
