// cpp-httplib parses the request and writes the answer, but does not get the socket. Its own server gives a slow client
// a thread for as long as that likes, and in release 0.11 reads lines of any length and fails on a descriptor past
// 1023.

#include "server/exporter/http.h"

#include <httplib.h>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"

namespace recmeter::server {
namespace {

constexpr const char* kLineEnd = "\r\n";

// The library gets no headers. It would decode a % in a token, and match a Range with a regular expression that
// recurses for each byte. A head that was cut short stays without its end, and so is refused.
std::string WithoutHeaders(const std::string& head) {
  return absl::StrCat(head.substr(0, head.find(kLineEnd)), kLineEnd, head.ends_with("\r\n\r\n") ? kLineEnd : "");
}

std::string AuthorizationOf(const std::string& head) {
  constexpr absl::string_view kName = "authorization:";
  for (const absl::string_view line : absl::StrSplit(head, kLineEnd)) {
    if (absl::StartsWithIgnoreCase(line, kName))
      return std::string(absl::StripAsciiWhitespace(line.substr(kName.size())));
  }
  return "";
}

// Which of these the base class has depends on the release, so none can say `override`.
// NOLINTBEGIN(modernize-use-override)
class Exchange final : public httplib::Stream {
 public:
  Exchange(std::string_view request, Peer& peer) : unread_(request), peer_(peer) {}

  ssize_t read(char* bytes, size_t size) {
    size = unread_.copy(bytes, size);
    unread_.remove_prefix(size);
    return static_cast<ssize_t>(size);
  }
  ssize_t write(const char* bytes, size_t size) { return peer_.Write({bytes, size}) ? static_cast<ssize_t>(size) : -1; }

  bool is_readable() const { return true; }
  bool is_writable() const { return true; }
  bool wait_readable() const { return true; }
  bool wait_writable() const { return true; }
  void get_remote_ip_and_port(std::string& /*ip*/, int& /*port*/) const {}
  void get_local_ip_and_port(std::string& /*ip*/, int& /*port*/) const {}
  socket_t socket() const { return INVALID_SOCKET; }
  time_t duration() const { return 0; }

 private:
  std::string_view unread_;
  Peer& peer_;
};
// NOLINTEND(modernize-use-override)

// A template, so that it compiles only the call that this release has.
template <typename Base>
class Responder final : public Base {
 public:
  void Respond(httplib::Stream& stream) {
    this->svr_sock_ = 0;  // A server without a socket counts as stopped, and sends no provided content.
    bool closed = false;
    if constexpr (requires { this->process_request(stream, true, closed, nullptr); }) {
      this->process_request(stream, /*close_connection=*/true, closed, nullptr);
    } else {
      this->process_request(stream, "", 0, "", 0, /*close_connection=*/true, closed, nullptr);
    }
  }
};

void Refuse(int status, absl::string_view cause, httplib::Response& response) {
  response.status = status;
  response.set_content(absl::StrCat(cause, "\n"), "text/plain; charset=utf-8");
}

void Route(const httplib::Request& request, const std::string& authorization, const PageSource& source,
           httplib::Response& response) {
  response.set_header("X-Content-Type-Options", "nosniff");
  if (request.path != "/metrics") return Refuse(404, "the metrics are at /metrics", response);
  if (request.method != "GET" && request.method != "HEAD") {
    response.set_header("Allow", "GET, HEAD");
    return Refuse(405, "the metrics can only be read", response);
  }
  const auto page = source(authorization);
  if (absl::IsUnauthenticated(page.status())) {
    response.set_header("WWW-Authenticate", "Bearer");
    return Refuse(401, page.status().message(), response);
  }
  if (!page.ok()) return Refuse(absl::IsInvalidArgument(page.status()) ? 400 : 503, page.status().message(), response);
  response.status = 200;
  // Provided content is neither copied nor compressed for each scraper.
  response.set_content_provider((*page)->size(), "text/plain; version=0.0.4; charset=utf-8",
                                [text = *page](size_t offset, size_t size, httplib::DataSink& sink) {
                                  return sink.write(text->data() + offset, size);
                                });
}

}  // namespace

void AnswerRequest(const std::string& head, const PageSource& source, Peer& peer) {
  const std::string request = WithoutHeaders(head);
  Exchange exchange(request, peer);
  Responder<httplib::Server> responder;
  responder.set_pre_routing_handler([&](const httplib::Request& parsed, httplib::Response& response) {
    Route(parsed, AuthorizationOf(head), source, response);
    return httplib::Server::HandlerResponse::Handled;
  });
  responder.Respond(exchange);
}

}  // namespace recmeter::server
