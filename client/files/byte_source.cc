#include "client/files/byte_source.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <system_error>

#include "client/files/errors.h"

namespace recmeter::client {
namespace {

class FileSource : public ByteSource {
 public:
  explicit FileSource(int descriptor) : descriptor_(descriptor) {}
  FileSource(const FileSource&) = delete;
  ~FileSource() override { close(descriptor_); }

  std::optional<double> ShareRead() const override {
    struct stat status{};
    if (fstat(descriptor_, &status) != 0 || !S_ISREG(status.st_mode) || status.st_size == 0) return std::nullopt;
    return std::min(static_cast<double>(lseek(descriptor_, 0, SEEK_CUR)) / static_cast<double>(status.st_size), 1.0);
  }

 private:
  // Not fread, which would sit on the rows of a slow pipe until the buffer is full. Ctrl-C ends the wait.
  absl::StatusOr<std::string_view> NextBlock() override {
    const ssize_t bytes = read(descriptor_, block_, kBlockBytes);
    if (bytes < 0) return Refusal("cannot read it: %s", std::generic_category().message(errno));
    return std::string_view(block_, bytes);
  }

  int descriptor_;
  char block_[kBlockBytes];
};

}  // namespace

absl::StatusOr<std::string_view> ByteSource::Peek(size_t bytes) {
  while (unread_.size() < bytes && !ended_) {
    if (!error_.ok()) return error_;
    unread_ = joined_ = std::string(unread_);
    const absl::StatusOr<std::string_view> block = NextBlock();
    if (!block.ok()) return error_ = block.status();
    ended_ = block->empty();
    unread_ = joined_.empty() ? *block : std::string_view(joined_.append(*block));
  }
  return unread_;
}

absl::StatusOr<std::unique_ptr<ByteSource>> OpenFile(const std::string& path) {
  const int descriptor =
      path == "-" ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0) : open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) return Refusal("cannot open it: %s", std::generic_category().message(errno));
  return std::make_unique<FileSource>(descriptor);
}

}  // namespace recmeter::client
