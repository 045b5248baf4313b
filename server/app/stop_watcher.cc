#include "server/app/stop_watcher.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <sys/signalfd.h>
#include <sys/syscall.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <fstream>
#include <system_error>

#include "absl/strings/str_cat.h"

namespace recmeter::server {
namespace {

constexpr int kParentPollMilliseconds = 100;

// For kernels without pidfds. A process that has ended is gone even if nobody has reaped it yet.
bool IsGone(pid_t pid) {
  if (kill(pid, 0) != 0 && errno == ESRCH) return true;
  std::string stat;
  std::getline(std::ifstream(absl::StrCat("/proc/", pid, "/stat")), stat, '\0');
  const size_t name_end = stat.rfind(')');
  return name_end != std::string::npos && stat.compare(name_end, 3, ") Z") == 0;
}

// Discards what has arrived.
bool StdinHasClosed() {
  std::array<char, 4096> discarded{};
  const ssize_t bytes = read(STDIN_FILENO, discarded.data(), discarded.size());
  return bytes == 0 || (bytes < 0 && errno != EINTR && errno != EAGAIN);
}

}  // namespace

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
  const pid_t polled_parent = parent_.valid() ? 0 : options_.parent_pid.value_or(0);
  // poll disregards a negative descriptor.
  std::array<pollfd, 4> watched{{{signals_.get(), POLLIN, 0},
                                 {interrupt_.get(), POLLIN, 0},
                                 {parent_.get(), POLLIN, 0},
                                 {options_.on_stdin_close ? STDIN_FILENO : -1, POLLIN, 0}}};
  const auto& [signals, interrupt, parent, input] = watched;
  while (true) {
    if (poll(watched.data(), watched.size(), polled_parent != 0 ? kParentPollMilliseconds : -1) < 0) continue;
    if (interrupt.revents != 0) return "it cannot go on";
    if (signalfd_siginfo info{}; signals.revents != 0 && read(signals.fd, &info, sizeof(info)) > 0) {
      return info.ssi_signo == SIGINT ? "SIGINT" : "SIGTERM";
    }
    if (parent.revents != 0 || (polled_parent != 0 && IsGone(polled_parent))) return "the parent process is gone";
    if (input.revents != 0 && StdinHasClosed()) return "standard input was closed";
  }
}

void StopWatcher::Interrupt() const { eventfd_write(interrupt_.get(), 1); }

}  // namespace recmeter::server
