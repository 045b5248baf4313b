#include "server/storage/permissions.h"

#include <sys/stat.h>
#include <unistd.h>

#include <filesystem>
#include <system_error>
#include <vector>

#include "server/base/log.h"
#include "server/base/names.h"

namespace recmeter::server {
namespace {

constexpr mode_t kOthers = S_IRWXG | S_IRWXO;

// The names of the databases' journals begin with their own.
bool IsStored(const std::string& name) {
  return name == "lock" || name == "runs" || name.starts_with("catalogue.db") || name.starts_with("history.sqlite");
}

// Whether it is private afterwards, or gone. Some file systems accept a change of mode and ignore it.
bool CloseToOthers(const std::string& path) {
  struct stat facts{};
  if (stat(path.c_str(), &facts) != 0 || (facts.st_mode & kOthers) == 0) return true;
  return facts.st_uid == geteuid() && chmod(path.c_str(), facts.st_mode & ALLPERMS & ~kOthers) == 0 &&
         stat(path.c_str(), &facts) == 0 && (facts.st_mode & kOthers) == 0;
}

}  // namespace

void MakePrivate(const std::string& root) {
  std::error_code error;
  bool shared = (std::filesystem::status(root, error).permissions() & std::filesystem::perms::sticky_bit) !=
                std::filesystem::perms::none;
  std::vector<std::string> exposed;
  for (std::filesystem::directory_iterator it(root, error), end; !error && it != end; it.increment(error)) {
    const std::string name = it->path().filename();
    if (IsStored(name)) {
      if (!CloseToOthers(it->path())) exposed.push_back(it->path());
    } else if (name != "lost+found" && name != "secrets") {  // A container keeps its tokens in the second.
      shared = true;
    }
  }
  if (!shared && !error && CloseToOthers(root)) return;
  for (const std::string& path : exposed) {
    Log(LogLevel::kWarning,
        "other users may be able to read " + Quote(path) + ", and the daemon cannot change its permissions");
  }
}

}  // namespace recmeter::server
