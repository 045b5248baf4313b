#include "client/cli/private_daemon.h"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <random>
#include <string_view>
#include <system_error>
#include <utility>

#include "absl/strings/str_format.h"
#include "client/core/trainer/status_macros.h"
#include "client/core/trainer/text.h"

namespace recmeter::client {
namespace {

constexpr const char* kProgramName = "recmeterd";
constexpr std::string_view kReady = "listening on ";
constexpr int kStartTimeoutMs = 120'000;  // The first use of a GPU can be slow.
constexpr int kStopTimeoutMs = 5'000;
// The daemon finds its socket's folder by a descriptor, since a socket's path has at most 107 bytes.
constexpr int kFolderDescriptor = 3;

absl::StatusOr<std::filesystem::path> NewSocketPath() {
  const char* const chosen = std::getenv("TMPDIR");  // NOLINT(concurrency-mt-unsafe): nothing sets variables.
  for (const std::filesystem::path folder : {chosen != nullptr && *chosen != 0 ? chosen : "/tmp", "/tmp", "/dev/shm"}) {
    if (access((folder / ".").c_str(), W_OK | X_OK) != 0) continue;
    std::random_device random;
    return folder / absl::StrFormat("recmeter-%08x%08x", random(), random());
  }
  return absl::FailedPreconditionError("the private recmeterd needs a folder for its socket; set TMPDIR to one");
}

// False at the end of the stream, or if nothing comes in time.
bool ReadByte(int descriptor, int timeout_ms, char& byte) {
  pollfd readable{.fd = descriptor, .events = POLLIN};
  int ready = 0;
  do {
    ready = poll(&readable, 1, timeout_ms);
  } while (ready < 0 && errno == EINTR);
  return ready > 0 && read(descriptor, &byte, 1) == 1;
}

}  // namespace

std::filesystem::path FindDaemon() {
  std::error_code error;
  const std::filesystem::path beside =
      std::filesystem::read_symlink("/proc/self/exe", error).parent_path() / kProgramName;
  return !error && access(beside.c_str(), X_OK) == 0 ? beside : kProgramName;
}

absl::StatusOr<std::unique_ptr<PrivateDaemon>> PrivateDaemon::Start(const std::filesystem::path& program,
                                                                    const std::vector<std::string>& flags,
                                                                    const std::string& listen) {
  CLIENT_ASSIGN_OR_RETURN(path, NewSocketPath());
  const std::string own = absl::StrFormat("unix:/proc/self/fd/%d/%s", kFolderDescriptor, path.filename().string());
  std::vector<std::string> arguments = {
      program, "--listen", listen.empty() ? own : listen, "--stop-on-stdin-close", "--log-level", "warning"};
  arguments.insert(arguments.end(), flags.begin(), flags.end());
  std::unique_ptr<PrivateDaemon> daemon(new PrivateDaemon());
  CLIENT_RETURN_IF_ERROR(daemon->Spawn(std::move(arguments), path.parent_path()));
  CLIENT_RETURN_IF_ERROR(daemon->WaitForAddress());
  if (listen.empty()) {
    CLIENT_RETURN_IF_ERROR(daemon->TakeSocketFile(path));
  }
  return daemon;
}

PrivateDaemon::~PrivateDaemon() {
  if (pid_ > 0) {
    // Its output ends when it exits. The signal is for one that does not.
    shutdown(socket_, SHUT_WR);
    for (char byte = 0; ReadByte(socket_, kStopTimeoutMs, byte);) {
    }
    kill(pid_, SIGKILL);
    waitpid(pid_, nullptr, 0);
  }
  if (socket_ >= 0) close(socket_);
  if (socket_file_ >= 0) close(socket_file_);
}

absl::Status PrivateDaemon::Spawn(std::vector<std::string> arguments, const std::filesystem::path& folder) {
  std::vector<char*> argv;
  argv.reserve(arguments.size() + 1);
  for (std::string& argument : arguments) argv.push_back(argument.data());
  argv.push_back(nullptr);

  int ends[2];
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0) {
    return absl::InternalError("cannot start recmeterd: " + std::generic_category().message(errno));
  }
  socket_ = ends[0];
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, ends[1], STDIN_FILENO);
  posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
  posix_spawn_file_actions_addopen(&actions, kFolderDescriptor, folder.c_str(), O_PATH | O_DIRECTORY, 0);
  pid_t pid = -1;
  const mode_t mask = umask(S_IRWXG | S_IRWXO);  // The daemon inherits it, so its socket is the owner's from the start.
  const int error = posix_spawnp(&pid, argv[0], &actions, nullptr, argv.data(), environ);
  umask(mask);
  posix_spawn_file_actions_destroy(&actions);
  close(ends[1]);
  if (error != 0) {
    return absl::FailedPreconditionError(absl::StrFormat(
        "cannot start %s: %s; put recmeterd beside this program or on the PATH (./dev build makes both)",
        Quoted(argv[0]), std::generic_category().message(error)));
  }
  pid_ = pid;
  return absl::OkStatus();
}

absl::Status PrivateDaemon::WaitForAddress() {
  std::string line;
  for (char byte = 0; ReadByte(socket_, kStartTimeoutMs, byte);) {
    if (byte != '\n') {
      line += byte;
    } else if (line.starts_with(kReady)) {
      address_ = line.substr(kReady.size());
      return absl::OkStatus();
    } else {
      line.clear();
    }
  }
  return absl::FailedPreconditionError("the private recmeterd did not start; if it gave a reason, that is above");
}

// A descriptor still leads to a socket whose file is gone, and then no kind of ending can leave that behind.
absl::Status PrivateDaemon::TakeSocketFile(const std::filesystem::path& path) {
  socket_file_ = open(path.c_str(), O_PATH | O_NOFOLLOW | O_CLOEXEC);
  if (socket_file_ < 0 || unlink(path.c_str()) != 0) {
    return absl::InternalError(absl::StrFormat("cannot take the private recmeterd's socket %s: %s",
                                               Quoted(path.string()), std::generic_category().message(errno)));
  }
  address_ = absl::StrFormat("unix:/proc/self/fd/%d", socket_file_);
  return absl::OkStatus();
}

}  // namespace recmeter::client
