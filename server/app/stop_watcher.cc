#include "server/app/stop_watcher.h"

#include <sys/eventfd.h>
#include <sys/signalfd.h>
#include <sys/syscall.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>
#include <fstream>
#include <system_error>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"

// The headers of old systems lack it, and the number is the same on every architecture that the daemon runs on.
#ifndef SYS_pidfd_open
#define SYS_pidfd_open 434
#endif

namespace recmeter::server {
namespace {

constexpr int kParentPollMilliseconds = 100;

// Discards what has arrived.
bool StdinHasClosed() {
  std::array<char, 4096> discarded{};
  const ssize_t bytes = read(STDIN_FILENO, discarded.data(), discarded.size());
  return bytes == 0 || (bytes < 0 && errno != EINTR && errno != EAGAIN);
}

}  // namespace

bool IsGone(pid_t pid) {
  if (kill(pid, 0) != 0 && errno == ESRCH) return true;
  std::string stat;
  std::getline(std::ifstream(absl::StrCat("/proc/", pid, "/stat")), stat, '\0');
  const size_t name_end = stat.rfind(')');
  return name_end != std::string::npos && stat.compare(name_end, 3, ") Z") == 0;
}

absl::StatusOr<StopWatcher> StopWatcher::Create(const StopOptions& options) {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGTERM);
  sigaddset(&signals, SIGINT);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  StopWatcher watcher;
  watcher.options_ = options;
  watcher.signals_ = Descriptor(signalfd(-1, &signals, SFD_CLOEXEC));
  watcher.interrupt_ = Descriptor(eventfd(0, EFD_CLOEXEC));
  if (!watcher.signals_.valid() || !watcher.interrupt_.valid()) {
    return absl::UnavailableError("cannot wait for signals: " + std::generic_category().message(errno));
  }
  if (options.parent_pid) {
    watcher.parent_ = Descriptor(static_cast<int>(syscall(SYS_pidfd_open, *options.parent_pid, 0)));
  }
  return watcher;
}

std::string StopWatcher::Wait() const {
  while (true) {
    if (std::optional<std::string> reason = WaitOnce({}, -1)) return *std::move(reason);
  }
}

std::optional<std::string> StopWatcher::WaitOnce(std::span<pollfd> others, int timeout_ms) const {
  // For kernels without pidfds.
  const pid_t polled_parent = parent_.valid() ? 0 : options_.parent_pid.value_or(0);
  if (polled_parent != 0 && timeout_ms < 0) timeout_ms = kParentPollMilliseconds;
  // poll disregards a negative descriptor.
  const std::array<int, 4> own = {signals_.get(), interrupt_.get(), parent_.get(),
                                  options_.on_stdin_close ? STDIN_FILENO : -1};
  std::vector<pollfd> watched(others.begin(), others.end());
  for (const int fd : own) watched.push_back({.fd = fd, .events = POLLIN});
  if (poll(watched.data(), watched.size(), timeout_ms) < 0) return std::nullopt;
  std::copy_n(watched.begin(), others.size(), others.begin());
  const auto ready = [&](int fd) {
    return std::ranges::any_of(watched, [fd](const pollfd& one) { return one.fd == fd && one.revents != 0; });
  };
  if (ready(interrupt_.get())) return "it cannot go on";
  if (signalfd_siginfo info{}; ready(signals_.get()) && read(signals_.get(), &info, sizeof(info)) > 0) {
    return info.ssi_signo == SIGINT ? "SIGINT" : "SIGTERM";
  }
  if (ready(parent_.get()) || (polled_parent != 0 && IsGone(polled_parent))) return "the parent process is gone";
  if (ready(STDIN_FILENO) && StdinHasClosed()) return "standard input was closed";
  return std::nullopt;
}

void StopWatcher::Interrupt() const { eventfd_write(interrupt_.get(), 1); }

}  // namespace recmeter::server
