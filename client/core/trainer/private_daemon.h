#pragma once

#include <sys/types.h>

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace recmeter::client {

struct PrivateDaemonOptions {
  std::filesystem::path program;  // Empty means the recmeterd beside this program, or else the one on the PATH.
  std::vector<std::string> flags;
  std::string launch_id;  // The ranks of a launch on one host share a daemon. A world of one has its own.
  uint32_t rank = 0;
  uint32_t world_size = 1;
};

// One rank's share in a recmeterd that only this user can reach. The daemon ends with the last share, however the
// process that held it ends, and its warnings go to the standard error of one that is left. The daemon does the work of
// sharing: see server/app/shares.h. Safe to use in a process that has threads and forks.
class PrivateDaemon {
 public:
  // Returns once the daemon listens.
  static absl::StatusOr<std::unique_ptr<PrivateDaemon>> Join(const PrivateDaemonOptions& options);

  PrivateDaemon(const PrivateDaemon&) = delete;
  PrivateDaemon& operator=(const PrivateDaemon&) = delete;

  // Gives the share up. A forked child has none, and there this does nothing.
  ~PrivateDaemon();

  // unix:PATH, for any process of this user.
  const std::string& address() const { return address_; }

  // Whether the daemon has gone while this share was held, as it does when it is killed.
  bool HasEnded() const;

 private:
  PrivateDaemon() = default;

  absl::Status Spawn(const PrivateDaemonOptions& options);

  int link_ = -1;        // The other end is the daemon's.
  pid_t lone_pid_ = -1;  // The daemon of a world of one.
  std::string address_;
};

}  // namespace recmeter::client
