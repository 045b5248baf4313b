#include "server/storage/file_system.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/uio.h>

#include <algorithm>
#include <cerrno>
#include <climits>
#include <cstdio>
#include <filesystem>
#include <system_error>

#include "absl/strings/str_cat.h"
#include "metrics/status_macros.h"
#include "server/base/descriptor.h"

namespace recmeter::server {
namespace {

absl::Status Failure(const char* action, const std::string& path, int error = errno) {
  const std::string message = absl::StrCat("cannot ", action, " ", path, ": ", std::generic_category().message(error));
  if (error == ENOSPC || error == EDQUOT || error == EFBIG) return absl::ResourceExhaustedError(message);
  return error == ENOENT ? absl::NotFoundError(message) : absl::UnavailableError(message);
}

class SystemFile final : public File {
 public:
  SystemFile(std::string path, Descriptor descriptor) : path_(std::move(path)), descriptor_(std::move(descriptor)) {}

  absl::StatusOr<int64_t> Write(int64_t offset, std::span<const std::string_view> pieces) override {
    std::vector<iovec> vectors;
    for (const std::string_view piece : pieces.first(std::min<size_t>(pieces.size(), IOV_MAX))) {
      vectors.push_back({const_cast<char*>(piece.data()), piece.size()});
    }
    const ssize_t written = pwritev(descriptor_.get(), vectors.data(), static_cast<int>(vectors.size()), offset);
    if (written < 0 && errno != EINTR) return Failure("write", path_);
    return std::max<int64_t>(written, 0);
  }

  absl::Status Read(int64_t offset, std::span<char> out) override {
    while (!out.empty()) {
      const ssize_t got = pread(descriptor_.get(), out.data(), out.size(), offset);
      if (got < 0 && errno == EINTR) continue;
      if (got <= 0) return Failure("read", path_, got < 0 ? errno : ENODATA);
      out = out.subspan(got);
      offset += got;
    }
    return absl::OkStatus();
  }

  absl::StatusOr<int64_t> Size() override {
    struct stat facts{};
    if (fstat(descriptor_.get(), &facts) != 0) return Failure("examine", path_);
    return facts.st_size;
  }

  absl::Status Truncate(int64_t bytes) override {
    return ftruncate(descriptor_.get(), bytes) == 0 ? absl::OkStatus() : Failure("truncate", path_);
  }

  absl::Status Sync() override { return fdatasync(descriptor_.get()) == 0 ? absl::OkStatus() : Failure("sync", path_); }

 private:
  const std::string path_;
  const Descriptor descriptor_;
};

class SystemFileSystem final : public FileSystem {
 public:
  absl::StatusOr<std::shared_ptr<File>> Open(const std::string& path, Mode mode) override {
    const int flags = mode == Mode::kRead ? O_RDONLY : mode == Mode::kWrite ? O_RDWR : O_RDWR | O_CREAT;
    Descriptor descriptor(open(path.c_str(), flags | O_CLOEXEC, 0600));
    if (!descriptor.valid()) return Failure("open", path);
    return std::make_shared<SystemFile>(path, std::move(descriptor));
  }

  absl::StatusOr<std::vector<std::string>> List(const std::string& folder) override {
    std::vector<std::string> names;
    std::error_code error;
    for (std::filesystem::directory_iterator it(folder, error), end; !error && it != end; it.increment(error)) {
      names.push_back(it->path().filename());
    }
    if (error) return Failure("list", folder, error.value());
    return names;
  }

  absl::Status MakeFolder(const std::string& folder) override {
    return mkdir(folder.c_str(), 0700) == 0 || errno == EEXIST ? absl::OkStatus() : Failure("create", folder);
  }

  absl::Status Remove(const std::string& path) override {
    return std::remove(path.c_str()) == 0 || errno == ENOENT ? absl::OkStatus() : Failure("remove", path);
  }

  absl::Status SyncFolder(const std::string& folder) override {
    const Descriptor descriptor(open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
    return descriptor.valid() && fsync(descriptor.get()) == 0 ? absl::OkStatus() : Failure("sync", folder);
  }

  absl::StatusOr<int64_t> FreeBytes(const std::string& folder) override {
    struct statvfs facts{};
    if (statvfs(folder.c_str(), &facts) != 0) return Failure("examine", folder);
    // Some file systems report no size at all.
    return facts.f_blocks == 0 ? INT64_MAX : static_cast<int64_t>(facts.f_bavail * facts.f_frsize);
  }
};

}  // namespace

FileSystem& SystemFiles() {
  static SystemFileSystem files;
  return files;
}

absl::Status WriteAll(File& file, int64_t offset, std::vector<std::string_view> pieces) {
  std::span<std::string_view> left = pieces;
  while (!left.empty()) {
    RECMETER_ASSIGN_OR_RETURN(int64_t written, file.Write(offset, left));
    offset += written;
    for (; !left.empty() && std::ssize(left.front()) <= written; left = left.subspan(1)) {
      written -= std::ssize(left.front());
    }
    if (!left.empty()) left.front().remove_prefix(written);
  }
  return absl::OkStatus();
}

absl::Status WriteWholeFile(FileSystem& files, const std::string& path, std::vector<std::string_view> pieces) {
  RECMETER_ASSIGN_OR_RETURN(const std::shared_ptr<File> file, files.Open(path, FileSystem::Mode::kCreate));
  RECMETER_RETURN_IF_ERROR(file->Truncate(0));
  RECMETER_RETURN_IF_ERROR(WriteAll(*file, 0, std::move(pieces)));
  return file->Sync();
}

}  // namespace recmeter::server
