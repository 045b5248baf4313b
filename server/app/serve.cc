#include "server/app/serve.h"

#include <sys/resource.h>

#include <atomic>
#include <csignal>
#include <cstdlib>
#include <iostream>
#include <memory>
#include <utility>

#include "server/app/shares.h"
#include "server/base/allocator.h"
#include "server/base/log.h"

namespace recmeter::server {
namespace {

int Fail(const absl::Status& status) {
  Log(LogLevel::kError, std::string(status.message()));
  return EXIT_FAILURE;
}

// Each connection takes a descriptor, and the usual soft limit is 1,024.
void RaiseDescriptorLimit() {
  rlimit limit{};
  if (getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
}

}  // namespace

int Serve(DaemonOptions options, const StopOptions& stop) {
  // Whoever started the daemon may stop reading its output.
  std::signal(SIGPIPE, SIG_IGN);
  RaiseDescriptorLimit();
  std::unique_ptr<Shares> shares;
  if (stop.when_unneeded) {
    absl::StatusOr<std::unique_ptr<Shares>> opened = Shares::Open();
    if (!opened.ok()) return Fail(opened.status());
    shares = *std::move(opened);
    if (!shares) return EXIT_SUCCESS;
    if (options.listen.empty()) options.listen = shares->socket_address();
  }
  const absl::StatusOr<StopWatcher> watcher = StopWatcher::Create(stop);
  if (!watcher.ok()) return Fail(watcher.status());
  const std::jthread memory_returner = StartReturningMemory(std::chrono::seconds(10));

  std::atomic<bool> faulted = false;
  options.on_fault = [&](const absl::Status& /*fault*/) {
    faulted = true;
    watcher->Interrupt();
  };
  absl::StatusOr<std::unique_ptr<Daemon>> daemon = Daemon::Start(options);
  if (!daemon.ok() && shares) Shares::Refuse(daemon.status());
  if (!daemon.ok()) return Fail(daemon.status());
  if (options.storage.data_dir.empty()) {
    Log(LogLevel::kInfo, "this daemon keeps nothing on disk: its runs are lost when it stops; --data-dir keeps them");
  }
  std::cout << "listening on " << (*daemon)->address() << '\n' << std::flush;

  Log(LogLevel::kInfo, "stopping: " + (shares ? shares->Keep((*daemon)->address(), *watcher) : watcher->Wait()));
  if (options.storage.data_dir.empty()) shares.reset();  // With nothing to store, the last rank need not wait.
  daemon->reset();
  return faulted ? EXIT_FAILURE : EXIT_SUCCESS;
}

}  // namespace recmeter::server
