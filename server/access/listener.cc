#include "server/access/listener.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include <cerrno>
#include <climits>
#include <system_error>

#include "absl/strings/str_cat.h"
#include "metrics/status_macros.h"
#include "server/access/last_error.h"
#include "server/base/log.h"

namespace recmeter::server {
namespace {

constexpr const char* kRemedy = "raise the hard limit on open files (ulimit -Hn, or LimitNOFILE under systemd)";

void SetOption(const Descriptor& socket, int level, int name, int value) {
  setsockopt(socket.get(), level, name, &value, sizeof(value));
}

in_port_t& PortOf(SocketAddress& address) {
  return address.any.sa_family == AF_INET ? address.v4.sin_port : address.v6.sin6_port;
}

bool IsEveryIpv4Address(const SocketAddress& address) {
  return address.any.sa_family == AF_INET && address.v4.sin_addr.s_addr == htonl(INADDR_ANY);
}

}  // namespace

absl::StatusOr<std::unique_ptr<Listener>> Listener::Start(const FreeAddress& address, int spare_sixteenths,
                                                          Handler handler) {
  std::unique_ptr<Listener> listener(new Listener(spare_sixteenths, std::move(handler)));
  listener->port_ = address.port();
  for (const SocketAddress& one : address.socket_addresses()) {
    // 0.0.0.0 covers IPv6 as well, where the host has it.
    if (IsEveryIpv4Address(one) && listener->ListenOn({.v6 = {.sin6_family = AF_INET6}}, sizeof(one.v6)).ok()) continue;
    RECMETER_RETURN_IF_ERROR(
        listener->ListenOn(one, one.any.sa_family == AF_UNIX ? sizeof(one.local) : sizeof(one.v6)));
  }
  listener->stop_ = Descriptor(eventfd(0, EFD_CLOEXEC));
  if (!listener->stop_.valid()) return LastError();
  listener->thread_ = std::thread(&Listener::Work, listener.get());
  return listener;
}

Listener::~Listener() {
  if (thread_.joinable()) {
    eventfd_write(stop_.get(), 1);
    thread_.join();
  }
  if (!path_.empty()) unlink(path_.c_str());
}

absl::Status Listener::ListenOn(SocketAddress address, socklen_t size) {
  const bool tcp = address.any.sa_family != AF_UNIX;
  Descriptor listening(socket(address.any.sa_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  if (!listening.valid()) return LastError();
  if (tcp) {
    PortOf(address) = htons(port_);  // The first address settles what port 0 means.
    SetOption(listening, SOL_SOCKET, SO_REUSEADDR, 1);
    if (address.any.sa_family == AF_INET6) SetOption(listening, IPPROTO_IPV6, IPV6_V6ONLY, 0);
    // Connections inherit these.
    SetOption(listening, IPPROTO_TCP, TCP_NODELAY, 1);
    SetOption(listening, IPPROTO_TCP, TCP_USER_TIMEOUT, kPeerTimeoutMs);
  }
  if (bind(listening.get(), &address.any, size) != 0) return LastError();
  if (!tcp) path_ = address.local.sun_path;
  if (listen(listening.get(), INT_MAX) != 0 || getsockname(listening.get(), &address.any, &size) != 0)
    return LastError();
  if (tcp) port_ = ntohs(PortOf(address));
  sockets_.push_back(std::move(listening));
  return absl::OkStatus();
}

void Listener::Work() {
  std::vector<pollfd> watched = {{.fd = stop_.get(), .events = POLLIN}};
  for (const Descriptor& socket : sockets_) watched.push_back({.fd = socket.get(), .events = POLLIN});
  while (true) {
    if (poll(watched.data(), watched.size(), -1) < 0) continue;
    if (watched.front().revents != 0) return;
    for (const pollfd& socket : watched) {
      if (socket.revents != 0) Accept(socket.fd);
    }
  }
}

void Listener::Accept(int socket) {
  const int connection = accept4(socket, nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK);
  if (connection < 0) {
    const int error = errno;
    if (error == EAGAIN || error == EINTR || error == ECONNABORTED) return;
    Warn(absl::StrCat(std::generic_category().message(error), error == EMFILE ? absl::StrCat("; ", kRemedy) : ""));
    // The connection is still waiting, so the next try would come at once.
    return std::this_thread::sleep_for(std::chrono::milliseconds(50));
  }
  // A new descriptor has the lowest number that is free, so at least that many are in use.
  rlimit files{};
  if (getrlimit(RLIMIT_NOFILE, &files) == 0 &&
      static_cast<rlim_t>(connection) >= files.rlim_cur / 16 * (16 - spare_sixteenths_)) {
    close(connection);
    return Warn(absl::StrCat("the daemon may open ", files.rlim_cur, " files, and has nearly that many; ", kRemedy));
  }
  handler_(connection);
}

void Listener::Warn(const std::string& cause) {
  if (Clock::now() < next_warning_) return;
  next_warning_ = Clock::now() + std::chrono::minutes(1);
  Log(LogLevel::kWarning, "new connections are turned away for now: " + cause);
}

}  // namespace recmeter::server
