#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "server/access/tls.h"
#include "server/base/clock.h"

struct ssl_st;

namespace recmeter::server {

// The bytes to and from one scraper, in plain text or over TLS. No call waits past the deadline, however the scraper
// spaces its bytes out. Used from one thread; another may shut the socket down to end a wait.
class Peer {
 public:
  // `socket` is non-blocking, and outlives this.
  Peer(int socket, Time deadline);

  // Ends the answer, and waits briefly for the scraper to hang up: closing with input unread would discard the answer.
  ~Peer();

  void set_deadline(Time deadline) { deadline_ = deadline; }

  // Speaks TLS from now on if the scraper begins with it, and returns whether it does.
  bool AcceptTls(const TlsContext& context);

  // An HTTP request up to its body, cut at `most_bytes`. Nothing if the connection or the time ends first.
  std::optional<std::string> ReadHead(size_t most_bytes);

  bool Write(std::string_view bytes);

 private:
  // Repeats a read or a write until it moves bytes, and returns how many, or 0 if it never will. `event` is for poll.
  size_t Transfer(short event, const std::function<ptrdiff_t()>& attempt);
  bool WaitFor(short event) const;

  const int socket_;
  Time deadline_;
  std::unique_ptr<ssl_st, void (*)(ssl_st*)> tls_;
  bool failed_ = false;
};

}  // namespace recmeter::server
