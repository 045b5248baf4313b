#include "server/serve.h"

#include <sys/resource.h>

#include <atomic>
#include <csignal>
#include <cstdlib>
#include <iostream>

#include "absl/strings/str_cat.h"
#include "server/allocator.h"
#include "server/core/log.h"

namespace recmeter::server {
namespace {

int Fail(const absl::Status& status) {
  Log(LogLevel::kError, std::string(status.message()));
  return EXIT_FAILURE;
}

// gRPC stops accepting connections for good once it has run out of descriptors.
void RaiseDescriptorLimit(const DaemonOptions& options, const StopOptions& stop) {
  constexpr int64_t kPerStoredRun = 2;  // Its segment, and the one before until that is synced.
  constexpr int64_t kForAllElse = 256;
  rlimit limit{};
  if (getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
  if (const rlimit raised{limit.rlim_max, limit.rlim_max}; setrlimit(RLIMIT_NOFILE, &raised) == 0) limit = raised;
  const Limits& limits = options.limits;
  const int64_t needed =
      limits.streams + (options.storage.data_dir.empty() ? 0 : kPerStoredRun * limits.runs) + kForAllElse;
  if (limit.rlim_cur >= static_cast<rlim_t>(needed)) return;
  // One that a client has started for itself has few connections, and writes to that client's terminal.
  const bool is_private = (stop.on_stdin_close || stop.parent_pid) && options.storage.data_dir.empty();
  Log(is_private ? LogLevel::kInfo : LogLevel::kWarning,
      absl::StrCat("the daemon may open ", limit.rlim_cur, " files, but --max-streams and --max-runs allow for ",
                   needed,
                   "; if it runs out, it accepts no connection until a restart. Raise the hard limit (ulimit -Hn, or "
                   "LimitNOFILE under systemd) or lower those flags"));
}

}  // namespace

int Serve(DaemonOptions options, const StopOptions& stop) {
  // Whoever started the daemon may stop reading its output.
  std::signal(SIGPIPE, SIG_IGN);
  RaiseDescriptorLimit(options, stop);
  const absl::StatusOr<StopWatcher> watcher = StopWatcher::Create(stop);
  if (!watcher.ok()) return Fail(watcher.status());
  const std::jthread memory_returner = StartReturningMemory(std::chrono::seconds(10));

  std::atomic<bool> faulted = false;
  options.on_fault = [&](const absl::Status& /*fault*/) {
    faulted = true;
    watcher->Interrupt();
  };
  absl::StatusOr<std::unique_ptr<Daemon>> daemon = Daemon::Start(options);
  if (!daemon.ok()) return Fail(daemon.status());
  if (options.storage.data_dir.empty()) {
    Log(LogLevel::kInfo, "this daemon keeps nothing on disk: its runs are lost when it stops; --data-dir keeps them");
  }
  std::cout << "listening on " << (*daemon)->address() << '\n' << std::flush;

  Log(LogLevel::kInfo, "stopping: " + watcher->Wait());
  daemon->reset();
  return faulted ? EXIT_FAILURE : EXIT_SUCCESS;
}

}  // namespace recmeter::server
