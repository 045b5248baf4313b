#include "client/core/trainer/private_daemon.h"

#include <poll.h>
#include <pthread.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <mutex>
#include <set>
#include <system_error>
#include <thread>
#include <utility>

#include "absl/strings/str_cat.h"
#include "client/core/trainer/status_macros.h"
#include "client/core/trainer/text.h"

namespace recmeter::client {
namespace {

constexpr timeval kStartTimeout{.tv_sec = 120};  // The first use of a GPU can be slow.
constexpr timeval kStopTimeout{.tv_sec = 5};

// The links of this process. A forked child closes them, or a worker that outlives its trainer would keep the daemon.
struct Links {
  std::mutex mu;
  std::set<int*> open;
};

Links& OpenLinks() {
  static Links* const links = new Links;
  return *links;
}

void CloseLinksInChild() {
  for (int* const link : OpenLinks().open) close(std::exchange(*link, -1));
  OpenLinks().mu.unlock();
}

std::filesystem::path FindDaemon() {
  std::error_code error;
  const std::filesystem::path beside =
      std::filesystem::read_symlink("/proc/self/exe", error).parent_path() / "recmeterd";
  return !error && access(beside.c_str(), X_OK) == 0 ? beside : "recmeterd";
}

// Empty if the daemon hangs up or stays silent.
std::string Receive(int link, timeval timeout) {
  setsockopt(link, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof(timeout));
  std::array<char, 1024> packet{};
  const ssize_t bytes = TEMP_FAILURE_RETRY(recv(link, packet.data(), packet.size(), 0));
  return bytes > 0 ? std::string(packet.data(), bytes) : "";
}

void Reap(pid_t pid) { TEMP_FAILURE_RETRY(waitpid(pid, nullptr, 0)); }

}  // namespace

absl::StatusOr<std::unique_ptr<PrivateDaemon>> PrivateDaemon::Join(const PrivateDaemonOptions& options) {
  [[maybe_unused]] static const int registered =
      pthread_atfork([] { OpenLinks().mu.lock(); }, [] { OpenLinks().mu.unlock(); }, CloseLinksInChild);
  std::unique_ptr<PrivateDaemon> daemon(new PrivateDaemon());
  CLIENT_RETURN_IF_ERROR(daemon->Spawn(options));
  const std::string hello = absl::StrCat(options.rank, " ", options.world_size, " ", getppid(), " ", options.launch_id);
  if (send(daemon->link_, hello.data(), hello.size(), MSG_NOSIGNAL) > 0) {
    daemon->address_ = Receive(daemon->link_, kStartTimeout);
  }
  if (daemon->address_.starts_with('!')) {
    return absl::FailedPreconditionError("the private recmeterd did not start: " + daemon->address_.substr(1));
  }
  if (!daemon->address_.empty()) return daemon;
  return absl::FailedPreconditionError("the private recmeterd did not start; any reason it gave is on standard error");
}

PrivateDaemon::~PrivateDaemon() {
  if (link_ >= 0) {
    if (send(link_, "-", 1, MSG_NOSIGNAL) > 0) Receive(link_, kStopTimeout);  // It hangs up once it has tidied up.
    // The first call makes sure that the number is still our child's.
    if (lone_pid_ > 0 && waitpid(lone_pid_, nullptr, WNOHANG) == 0 && kill(lone_pid_, SIGKILL) == 0) Reap(lone_pid_);
  }
  const std::lock_guard lock(OpenLinks().mu);
  OpenLinks().open.erase(&link_);
  if (link_ >= 0) close(link_);
}

bool PrivateDaemon::HasEnded() const {
  pollfd link{.fd = link_, .events = POLLRDHUP};
  return poll(&link, 1, 0) > 0;
}

absl::Status PrivateDaemon::Spawn(const PrivateDaemonOptions& options) {
  std::vector<std::string> arguments = {options.program.empty() ? FindDaemon() : options.program, "--private",
                                        "--log-level", "warning"};
  arguments.insert(arguments.end(), options.flags.begin(), options.flags.end());
  std::vector<char*> argv(arguments.size() + 1);
  for (size_t i = 0; i < arguments.size(); ++i) argv[i] = arguments[i].data();
  const auto failure = [&](int error) {
    return absl::FailedPreconditionError(absl::StrCat(
        "cannot start ", Quoted(arguments[0]), ": ", std::generic_category().message(error),
        options.program.empty() && error == ENOENT ? "; put recmeterd beside this program or on the PATH" : ""));
  };

  const std::lock_guard lock(OpenLinks().mu);  // No fork sees either end unlisted.
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()) != 0) return failure(errno);
  link_ = ends[0];
  OpenLinks().open.insert(&link_);
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, ends[1], STDIN_FILENO);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID);  // Out of Ctrl-C's reach, it can take the last batches.
  pid_t pid = -1;
  const int error = posix_spawnp(&pid, argv[0], &actions, &attributes, argv.data(), environ);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  close(ends[1]);
  if (error != 0) return failure(error);
  if (options.world_size > 1) {
    std::thread(Reap, pid).detach();  // It may end at once, having found the launch's daemon, or long after this share.
  } else {
    lone_pid_ = pid;
  }
  return absl::OkStatus();
}

}  // namespace recmeter::client
