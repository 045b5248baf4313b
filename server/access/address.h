#pragma once

#include <netinet/in.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "server/base/descriptor.h"

namespace recmeter::server {

union SocketAddress {
  sockaddr any;
  sockaddr_in v4;
  sockaddr_in6 v6;
  sockaddr_un local;
};

// An address to listen on that nobody else is using, at any of the addresses of its host name.
class FreeAddress {
 public:
  // `text` is HOST:PORT or unix:PATH. Bind the address while the result lives. `flag` is for messages.
  static absl::StatusOr<FreeAddress> Claim(const std::string& text, const std::string& flag);

  const std::vector<SocketAddress>& socket_addresses() const { return socket_addresses_; }
  bool reachable_from_other_hosts() const { return reachable_from_other_hosts_; }
  bool is_unix_socket() const { return !path_.empty(); }
  int port() const { return port_; }

  // The address to give clients, once bound to `port`.
  std::string Bound(int port) const;

 private:
  absl::Status InUse() const;
  absl::Status ClaimSocket(const std::string& path);
  absl::Status ClaimPort(const std::string& text);

  std::string flag_;
  std::vector<SocketAddress> socket_addresses_;
  std::string host_;
  int port_ = 0;
  std::string path_;
  bool reachable_from_other_hosts_ = false;
  Descriptor folder_lock_;
};

}  // namespace recmeter::server
