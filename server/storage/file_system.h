#pragma once

// All that the logs ask of the operating system, so that a test can stand in for it.
//
// A full disk is RESOURCE_EXHAUSTED, a missing file NOT_FOUND and any other failure UNAVAILABLE. All is thread-safe.

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"

namespace recmeter::server {

class File {
 public:
  virtual ~File() = default;

  // Writes the pieces end to end, or only their first bytes. Returns how many bytes that was.
  virtual absl::StatusOr<int64_t> Write(int64_t offset, std::span<const std::string_view> pieces) = 0;
  // Fills `out`, all of which lies within the file.
  virtual absl::Status Read(int64_t offset, std::span<char> out) = 0;
  virtual absl::StatusOr<int64_t> Size() = 0;
  virtual absl::Status Truncate(int64_t bytes) = 0;
  // After a failure, what was written since the last success may be lost, whatever later calls say.
  virtual absl::Status Sync() = 0;
};

class FileSystem {
 public:
  enum class Mode : uint8_t { kRead, kWrite, kCreate };  // kCreate keeps a file that exists.

  virtual ~FileSystem() = default;

  virtual absl::StatusOr<std::shared_ptr<File>> Open(const std::string& path, Mode mode) = 0;
  virtual absl::StatusOr<std::vector<std::string>> List(const std::string& folder) = 0;
  // One that exists is no error.
  virtual absl::Status MakeFolder(const std::string& folder) = 0;
  // A file or an empty folder. One that is missing is no error.
  virtual absl::Status Remove(const std::string& path) = 0;
  // Makes creations and removals in the folder outlast a power cut.
  virtual absl::Status SyncFolder(const std::string& folder) = 0;
  virtual absl::StatusOr<int64_t> FreeBytes(const std::string& folder) = 0;
};

FileSystem& SystemFiles();

// Goes on after short writes.
absl::Status WriteAll(File& file, int64_t offset, std::vector<std::string_view> pieces);

// Makes the pieces the whole of the file, and syncs it but not its folder. After an error a part of it may be left.
absl::Status WriteWholeFile(FileSystem& files, const std::string& path, std::vector<std::string_view> pieces);

}  // namespace recmeter::server
