#include "client/files/byte_source.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <system_error>

#include "absl/strings/str_cat.h"

namespace recmeter::client {
namespace {

absl::Status LastError(const char* action) {
  const std::string cause = std::generic_category().message(errno);
  return absl::InvalidArgumentError(absl::StrCat("cannot ", action, " it: ", cause));
}

}  // namespace

void FileSource::Closer::operator()(std::FILE* file) const {
  if (file != stdin) std::fclose(file);
}

absl::StatusOr<std::unique_ptr<FileSource>> FileSource::Open(const std::string& path) {
  std::FILE* file = path == "-" ? stdin : std::fopen(path.c_str(), "rbe");
  if (file == nullptr) return LastError("open");
  return std::unique_ptr<FileSource>(new FileSource(file));
}

absl::StatusOr<size_t> FileSource::Read(std::span<char> buffer) {
  // Not fread, which would sit on the rows of a slow pipe until the buffer is full.
  while (true) {
    const ssize_t bytes = read(fileno(file_.get()), buffer.data(), buffer.size());
    if (bytes >= 0) return static_cast<size_t>(bytes);
    if (errno != EINTR) return LastError("read");
  }
}

std::optional<double> FileSource::ShareRead() const {
  const int descriptor = fileno(file_.get());
  struct stat status{};
  if (fstat(descriptor, &status) != 0 || !S_ISREG(status.st_mode) || status.st_size == 0) return std::nullopt;
  const auto position = static_cast<double>(lseek(descriptor, 0, SEEK_CUR));
  return std::clamp(position / static_cast<double>(status.st_size), 0.0, 1.0);
}

}  // namespace recmeter::client
