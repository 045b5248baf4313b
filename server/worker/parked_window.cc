#include "server/worker/parked_window.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <filesystem>
#include <system_error>

#include "metrics/status_macros.h"

namespace recmeter::server {
namespace {

absl::Status Check(bool succeeded) {
  if (succeeded) return absl::OkStatus();
  return absl::UnavailableError("cannot use a temporary file: " + std::generic_category().message(errno));
}

}  // namespace

absl::StatusOr<ParkedWindow> ParkedWindow::Save(Window& window) {
  std::error_code error;
  std::string path = std::filesystem::temp_directory_path(error) / "recmeter-XXXXXX";
  if (error) return absl::UnavailableError("there is no folder for temporary files: " + error.message());
  const int descriptor = mkostemp(path.data(), O_CLOEXEC);
  RECMETER_RETURN_IF_ERROR(Check(descriptor >= 0));
  unlink(path.c_str());
  ParkedWindow parked;
  parked.file_.reset(fdopen(descriptor, "w+b"));
  std::FILE* const file = parked.file_.get();
  if (file == nullptr) close(descriptor);
  RECMETER_RETURN_IF_ERROR(Check(file != nullptr));
  RECMETER_RETURN_IF_ERROR(window.Save([&](std::span<const std::byte> bytes) {
    return Check(std::fwrite(bytes.data(), 1, bytes.size(), file) == bytes.size());
  }));
  RECMETER_RETURN_IF_ERROR(Check(std::fflush(file) == 0));
  return parked;
}

absl::Status ParkedWindow::Restore(Window& window) const {
  RECMETER_RETURN_IF_ERROR(Check(std::fseek(file_.get(), 0, SEEK_SET) == 0));
  return window.Restore([&](std::span<std::byte> bytes) {
    return Check(std::fread(bytes.data(), 1, bytes.size(), file_.get()) == bytes.size());
  });
}

}  // namespace recmeter::server
