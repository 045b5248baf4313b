#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <utility>

#include "absl/status/statusor.h"
#include "server/storage/segment.h"

namespace recmeter::server {

// Writes one extract from end to end. A worker steps aside while it does. After an error it is only good for
// destruction, which deletes the file unless it was finished.
class ExtractWriter {
 public:
  // No file in `folder` has that number.
  static absl::StatusOr<std::unique_ptr<ExtractWriter>> Create(FileSystem& files, const std::string& folder,
                                                               uint64_t number);
  ~ExtractWriter();

  absl::Status Append(const RawRecord& record);

  // Waits until the file and its name are synced.
  absl::Status Finish();

  // Its number and size.
  LogPosition end() const { return end_; }

 private:
  ExtractWriter(FileSystem& files, std::string folder, uint64_t number, std::shared_ptr<File> file)
      : files_(files),
        folder_(std::move(folder)),
        file_(std::move(file)),
        unwritten_(SegmentHeader(number, 0)),
        end_{number, std::ssize(unwritten_)} {}

  absl::Status Flush();

  FileSystem& files_;
  const std::string folder_;
  const std::shared_ptr<File> file_;
  std::string unwritten_;
  LogPosition end_;
  bool finished_ = false;
};

}  // namespace recmeter::server
