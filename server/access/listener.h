#pragma once

#include <functional>
#include <memory>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "server/access/address.h"
#include "server/base/clock.h"
#include "server/base/descriptor.h"

namespace recmeter::server {

// A peer that acknowledges nothing for this long has vanished.
inline constexpr int kPeerTimeoutMs = 60'000;

// Accepts connections on a thread of its own, in place of gRPC, which stops for good once descriptors have run out.
//
// It leaves some sixteenths of the process's descriptors to files. A connection that would take one of those is closed
// at once, with a warning in the log.
class Listener {
 public:
  // Takes ownership of a connected, non-blocking socket. Called on the listener's thread.
  using Handler = std::function<void(int)>;

  static absl::StatusOr<std::unique_ptr<Listener>> Start(const FreeAddress& address, int spare_sixteenths,
                                                         Handler handler);

  // The handler is not called afterwards. Removes a Unix socket.
  ~Listener();

  int port() const { return port_; }

 private:
  Listener(int spare_sixteenths, Handler handler) : spare_sixteenths_(spare_sixteenths), handler_(std::move(handler)) {}

  absl::Status ListenOn(SocketAddress address, socklen_t size);
  void Work();
  void Accept(int socket);
  void Warn(const std::string& cause);

  const int spare_sixteenths_;
  const Handler handler_;
  std::vector<Descriptor> sockets_;
  std::string path_;
  int port_ = 0;
  Time next_warning_;
  Descriptor stop_;
  std::thread thread_;
};

}  // namespace recmeter::server
