#include "server/app/private_folder.h"

#include <openssl/sha.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include <array>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <string_view>
#include <system_error>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "server/base/names.h"

namespace recmeter::server {
namespace {

namespace fs = std::filesystem;

constexpr const char* kPrefix = "recmeter-daemon-";
constexpr const char* kDoor = "door";

std::string PrefixOf(const std::string& launch) {
  std::array<unsigned char, SHA256_DIGEST_LENGTH> digest{};
  SHA256(reinterpret_cast<const unsigned char*>(launch.data()), launch.size(), digest.data());
  return absl::StrCat(kPrefix, absl::BytesToHexString(std::string(digest.begin(), digest.begin() + 8)), "-");
}

// TMPDIR is the last resort, because it may differ between ranks, or be too long for a socket's path.
std::vector<fs::path> Roots() {
  std::vector<fs::path> roots;
  for (const char* const root : {"/tmp", "/dev/shm"}) {
    if (access(root, W_OK | X_OK) == 0) roots.emplace_back(root);
  }
  const char* const chosen = std::getenv("TMPDIR");  // NOLINT(concurrency-mt-unsafe): nothing sets variables.
  std::error_code error;
  if (roots.empty()) roots.push_back(fs::absolute(chosen != nullptr && *chosen != 0 ? chosen : ".", error));
  return roots;
}

bool IsOursAlone(const fs::path& folder) {
  struct stat status{};
  return lstat(folder.c_str(), &status) == 0 && S_ISDIR(status.st_mode) && status.st_uid == geteuid() &&
         (status.st_mode & (S_IRWXG | S_IRWXO)) == 0;
}

// `call` is bind or connect. Returns 0 or the error's number.
int Attach(decltype(&connect) call, const fs::path& path, Descriptor& door) {
  sockaddr_un address{.sun_family = AF_UNIX};
  if (path.native().size() >= sizeof(address.sun_path)) return ENAMETOOLONG;
  path.native().copy(address.sun_path, path.native().size());
  door = Descriptor(socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  return door.valid() && call(door.get(), reinterpret_cast<const sockaddr*>(&address), sizeof(address)) == 0 ? 0
                                                                                                             : errno;
}

}  // namespace

std::vector<Descriptor> PrivateFolder::FindDoors(const std::string& launch) {
  const std::string wanted = PrefixOf(launch);
  std::vector<Descriptor> doors;
  for (const fs::path& root : Roots()) {
    std::error_code error;
    for (fs::directory_iterator entry(root, error); entry != fs::directory_iterator(); entry.increment(error)) {
      const std::string name = entry->path().filename();
      if (!name.starts_with(kPrefix) || !IsOursAlone(entry->path())) continue;
      Descriptor door;
      const int refusal = Attach(connect, entry->path() / kDoor, door);
      if (refusal == ECONNREFUSED) fs::remove_all(entry->path(), error);
      if (refusal == 0 && name.starts_with(wanted)) doors.push_back(std::move(door));
    }
  }
  return doors;
}

absl::StatusOr<std::unique_ptr<PrivateFolder>> PrivateFolder::Create(const std::string& launch) {
  std::string failures;
  for (const fs::path& root : Roots()) {
    std::unique_ptr<PrivateFolder> folder(new PrivateFolder);
    const absl::Status made = folder->Make(root / (PrefixOf(launch) + "XXXXXX"));
    if (made.ok()) return folder;
    absl::StrAppend(&failures, failures.empty() ? "" : ", or ", "in ", Quote(root.native()), ": ", made.message());
  }
  return absl::UnavailableError("cannot make a folder for the private daemon's socket " + failures);
}

PrivateFolder::~PrivateFolder() {
  std::error_code error;
  if (!path_.empty()) fs::remove_all(path_, error);
}

absl::Status PrivateFolder::Make(std::string name_template) {
  const auto failure = [](int error) { return absl::UnavailableError(std::generic_category().message(error)); };
  if (mkdtemp(name_template.data()) == nullptr) return failure(errno);
  path_ = name_template;
  // The door gets its name once it is open, so that one that refuses is an abandoned one.
  const fs::path unnamed = path_ / "new";
  if (const int error = Attach(bind, unnamed, door_); error != 0) return failure(error);
  return std::rename(unnamed.c_str(), (path_ / kDoor).c_str()) == 0 ? absl::OkStatus() : failure(errno);
}

}  // namespace recmeter::server
