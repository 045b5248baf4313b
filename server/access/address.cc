#include "server/access/address.h"

#include <fcntl.h>
#include <netdb.h>
#include <netinet/in.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <cstring>
#include <filesystem>
#include <memory>
#include <system_error>
#include <thread>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "server/access/last_error.h"
#include "server/base/names.h"

namespace recmeter::server {
namespace {

constexpr std::string_view kUnixPrefix = "unix:";

bool IsLoopback(const addrinfo& address) {
  if (address.ai_family == AF_INET6) {
    return IN6_IS_ADDR_LOOPBACK(&reinterpret_cast<const sockaddr_in6*>(address.ai_addr)->sin6_addr);
  }
  const uint32_t ip = ntohl(reinterpret_cast<const sockaddr_in*>(address.ai_addr)->sin_addr.s_addr);
  return ip >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
}

// Keeps two daemons that start together from both finding a socket free. It leaves no file behind, and gives up on a
// folder that cannot be locked.
Descriptor LockFolderOf(const std::filesystem::path& path) {
  Descriptor folder(open(path.has_parent_path() ? path.parent_path().c_str() : ".", O_RDONLY | O_CLOEXEC));
  for (int tries = 0; tries < 200 && flock(folder.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK; ++tries) {
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
  return folder;
}

}  // namespace

absl::StatusOr<FreeAddress> FreeAddress::Claim(const std::string& text, const std::string& flag) {
  FreeAddress address;
  address.flag_ = flag;
  const absl::Status status =
      text.starts_with(kUnixPrefix) ? address.ClaimSocket(text.substr(kUnixPrefix.size())) : address.ClaimPort(text);
  if (status.ok()) return address;
  return absl::Status(status.code(), absl::StrCat("cannot listen on ", Quote(text), ": ", status.message()));
}

std::string FreeAddress::Bound(int port) const {
  return path_.empty() ? absl::StrCat(host_, ":", port) : std::string(kUnixPrefix) + path_;
}

absl::Status FreeAddress::InUse() const {
  return absl::AlreadyExistsError("it is already in use; stop the other daemon or choose another " + flag_);
}

absl::Status FreeAddress::ClaimSocket(const std::string& path) {
  sockaddr_un address{.sun_family = AF_UNIX};
  if (path.empty() || path.size() >= sizeof(address.sun_path)) {
    return absl::InvalidArgumentError(
        absl::StrCat("the path has ", path.size(), " bytes; a socket's has 1 to ", sizeof(address.sun_path) - 1));
  }
  path.copy(address.sun_path, path.size());
  path_ = path;
  socket_addresses_.push_back({.local = address});
  folder_lock_ = LockFolderOf(path);

  const Descriptor probe(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  const auto* const generic = reinterpret_cast<const sockaddr*>(&address);
  struct stat file{};
  if (lstat(path.c_str(), &file) == 0) {
    if (!S_ISSOCK(file.st_mode)) return absl::AlreadyExistsError("the path exists and is not a socket");
    if (connect(probe.get(), generic, sizeof(address)) == 0 || errno == EAGAIN) return InUse();
    // Refused means that a killed daemon left it behind.
    if (errno != ECONNREFUSED) return LastError();
  } else if (bind(probe.get(), generic, sizeof(address)) != 0) {
    return LastError();
  }
  return unlink(path.c_str()) == 0 ? absl::OkStatus() : LastError();
}

absl::Status FreeAddress::ClaimPort(const std::string& text) {
  const size_t colon = text.rfind(':');
  uint32_t port = 0;
  if (colon == std::string::npos || colon == 0 || !absl::SimpleAtoi(text.substr(colon + 1), &port) || port > 65535) {
    return absl::InvalidArgumentError("expected HOST:PORT with a port of 0 to 65535, or unix:PATH");
  }
  host_ = text.substr(0, colon);
  port_ = static_cast<int>(port);
  const bool bracketed = host_.starts_with('[') && host_.ends_with(']');
  if (!bracketed && host_.find(':') != std::string::npos) {
    return absl::InvalidArgumentError("an IPv6 address goes in brackets, as in [::1]:50551");
  }
  const std::string host = bracketed ? host_.substr(1, host_.size() - 2) : host_;

  const addrinfo hints{.ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
  addrinfo* first = nullptr;
  if (const int error = getaddrinfo(host.c_str(), std::to_string(port).c_str(), &hints, &first); error != 0) {
    return absl::InvalidArgumentError(gai_strerror(error));
  }
  const std::unique_ptr<addrinfo, decltype(&freeaddrinfo)> owner(first, freeaddrinfo);
  absl::Status failure;
  for (const addrinfo* address = first; address != nullptr; address = address->ai_next) {
    const Descriptor probe(socket(address->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0));
    const int on = 1;
    if (probe.valid() && setsockopt(probe.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on)) == 0 &&
        bind(probe.get(), address->ai_addr, address->ai_addrlen) == 0) {
      SocketAddress one{.local = {}};
      std::memcpy(&one, address->ai_addr, address->ai_addrlen);
      // A hosts file may give an address twice.
      const auto same = [&](const SocketAddress& other) { return std::memcmp(&other, &one, address->ai_addrlen) == 0; };
      if (std::ranges::none_of(socket_addresses_, same)) socket_addresses_.push_back(one);
      reachable_from_other_hosts_ = reachable_from_other_hosts_ || !IsLoopback(*address);
    } else if (errno == EADDRINUSE) {
      return InUse();
    } else {
      failure = LastError();
    }
  }
  return socket_addresses_.empty() ? failure : absl::OkStatus();
}

}  // namespace recmeter::server
