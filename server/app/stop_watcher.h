#pragma once

#include <poll.h>
#include <sys/types.h>

#include <optional>
#include <span>
#include <string>

#include "absl/status/statusor.h"
#include "server/base/descriptor.h"

namespace recmeter::server {

struct StopOptions {
  bool on_stdin_close = false;
  std::optional<pid_t> parent_pid;
  bool when_unneeded = false;  // It is a private daemon: see shares.h.
};

// A process that has ended is gone even if nobody has reaped it yet.
bool IsGone(pid_t pid);

// Waits for a reason to stop the process: SIGTERM, SIGINT, the options' reasons or Interrupt.
class StopWatcher {
 public:
  // Blocks the two signals, so it must come before any thread starts.
  static absl::StatusOr<StopWatcher> Create(const StopOptions& options);

  // Returns the reason, for the log.
  std::string Wait() const;

  // One poll, of `others` too. It may end without a reason to stop. A negative timeout is none.
  std::optional<std::string> WaitOnce(std::span<pollfd> others, int timeout_ms) const;

  // From any thread.
  void Interrupt() const;

 private:
  StopOptions options_;
  Descriptor signals_;
  Descriptor interrupt_;
  Descriptor parent_;
};

}  // namespace recmeter::server
