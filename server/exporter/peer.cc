#include "server/exporter/peer.h"

#include <openssl/err.h>
#include <openssl/ssl.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>

namespace recmeter::server {
namespace {

constexpr size_t kPieceBytes = 16'384;  // A TLS record.
constexpr std::chrono::seconds kLinger(1);

}  // namespace

Peer::Peer(int socket, Time deadline) : socket_(socket), deadline_(deadline), tls_(nullptr, SSL_free) {}

Peer::~Peer() {
  if (failed_) return;
  if (tls_) SSL_shutdown(tls_.get());
  shutdown(socket_, SHUT_WR);
  deadline_ = Clock::now() + kLinger;
  std::array<char, kPieceBytes> discarded{};
  while (WaitFor(POLLIN) && recv(socket_, discarded.data(), discarded.size(), 0) > 0) {
  }
}

bool Peer::AcceptTls(const TlsContext& context) {
  char first = 0;
  if (!WaitFor(POLLIN) || recv(socket_, &first, 1, MSG_PEEK) != 1 || first != SSL3_RT_HANDSHAKE) return false;
  tls_.reset(SSL_new(context.get()));
  failed_ = !tls_ || SSL_set_fd(tls_.get(), socket_) != 1;
  if (!failed_) SSL_set_accept_state(tls_.get());  // The first read shakes hands.
  return true;
}

std::optional<std::string> Peer::ReadHead(size_t most_bytes) {
  constexpr std::string_view kEnd = "\r\n\r\n";
  std::string head(most_bytes, '\0');
  for (size_t filled = 0; filled < most_bytes;) {
    char* const room = head.data() + filled;
    const size_t size = most_bytes - filled;
    const size_t bytes = Transfer(POLLIN, [&]() -> ptrdiff_t {
      return tls_ ? SSL_read(tls_.get(), room, static_cast<int>(size)) : recv(socket_, room, size, 0);
    });
    if (bytes == 0) return std::nullopt;
    const size_t end = std::string_view(head.data(), filled + bytes).find(kEnd, filled - std::min(filled, kEnd.size()));
    if (end != std::string_view::npos) return head.substr(0, end + kEnd.size());
    filled += bytes;
  }
  return head;
}

bool Peer::Write(std::string_view bytes) {
  while (!bytes.empty() && !failed_) {
    const size_t size = std::min(bytes.size(), kPieceBytes);
    bytes.remove_prefix(Transfer(POLLOUT, [&]() -> ptrdiff_t {
      return tls_ ? SSL_write(tls_.get(), bytes.data(), static_cast<int>(size))
                  : send(socket_, bytes.data(), size, MSG_NOSIGNAL);
    }));
  }
  return !failed_;
}

size_t Peer::Transfer(short event, const std::function<ptrdiff_t()>& attempt) {
  while (!failed_) {
    ERR_clear_error();
    const ptrdiff_t bytes = attempt();
    if (bytes > 0) return bytes;
    bool blocked = bytes < 0 && errno == EAGAIN;
    if (tls_) {
      const int error = SSL_get_error(tls_.get(), static_cast<int>(bytes));
      blocked = error == SSL_ERROR_WANT_READ || error == SSL_ERROR_WANT_WRITE;
      event = error == SSL_ERROR_WANT_READ ? POLLIN : POLLOUT;
    }
    failed_ = !blocked || !WaitFor(event);
  }
  return 0;
}

bool Peer::WaitFor(short event) const {
  const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline_ - Clock::now()).count();
  pollfd watched{.fd = socket_, .events = event};
  return left > 0 && TEMP_FAILURE_RETRY(poll(&watched, 1, static_cast<int>(left))) > 0;
}

}  // namespace recmeter::server
