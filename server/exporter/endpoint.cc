#include "server/exporter/endpoint.h"

#include <civetweb.h>

#include <array>
#include <future>
#include <utility>

#include "absl/strings/str_cat.h"
#include "server/base/log.h"

namespace recmeter::server {
namespace {

// Each of `headers` ends in CRLF.
int Respond(mg_connection* connection, int status, const std::string& body, const char* headers = "") {
  const std::string head =
      absl::StrCat("HTTP/1.1 ", status, " ", mg_get_response_code_text(connection, status),
                   "\r\nContent-Type: text/plain; ", status == 200 ? "version=0.0.4; " : "",
                   "charset=utf-8\r\nX-Content-Type-Options: nosniff\r\nContent-Length: ", body.size(),
                   "\r\nConnection: close\r\n", headers, "\r\n");
  const bool head_only = std::string_view(mg_get_request_info(connection)->request_method) == "HEAD";
  if (mg_write(connection, head.data(), head.size()) > 0 && !head_only) mg_write(connection, body.data(), body.size());
  return status;
}

}  // namespace

std::vector<std::string> Endpoint::Supported(std::vector<std::string> hosts) {
  if (mg_check_feature(MG_FEATURES_IPV6) == 0) {
    std::erase_if(hosts, [](const std::string& host) { return host.starts_with('['); });
  }
  return hosts;
}

absl::StatusOr<std::unique_ptr<Endpoint>> Endpoint::Start(const std::vector<std::string>& hosts, int port,
                                                          Handler handler) {
  std::string addresses;
  for (const std::string& host : hosts) {
    absl::StrAppend(&addresses, addresses.empty() ? "" : ",", host, ":", port);
    if (port == 0) break;
  }
  mg_callbacks callbacks{};
  // This takes every request, so the library never looks for a file to serve.
  callbacks.begin_request = [](mg_connection* connection) {
    return static_cast<const Endpoint*>(mg_get_user_data(mg_get_context(connection)))->Answer(connection);
  };
  callbacks.log_message = [](const mg_connection* /*connection*/, const char* message) {
    Log(LogLevel::kDebug, absl::StrCat("metrics endpoint: ", message));
    return 1;
  };
  auto options = std::to_array<const char*>(
      {"listening_ports", addresses.c_str(), "num_threads", "8", "request_timeout_ms", "5000", nullptr});
  static const unsigned initialised [[maybe_unused]] = mg_init_library(0);

  std::unique_ptr<Endpoint> endpoint(new Endpoint(hosts.front(), std::move(handler)));
  endpoint->context_ = mg_start(&callbacks, endpoint.get(), options.data());
  if (endpoint->context_ == nullptr) return absl::UnavailableError("cannot serve metrics on " + addresses);
  return endpoint;
}

Endpoint::~Endpoint() {
  if (context_ == nullptr) return;
  const int port = Port();
  // The library's listener looks for a stop only every two seconds, or when somebody connects.
  const std::future<void> stopped = std::async(std::launch::async, mg_stop, context_);
  while (stopped.wait_for(std::chrono::milliseconds(10)) != std::future_status::ready) {
    std::array<char, 128> error{};
    mg_connection* const knock = mg_connect_client(host_.c_str(), port, /*use_ssl=*/0, error.data(), error.size());
    if (knock == nullptr) break;
    mg_close_connection(knock);
  }
}

int Endpoint::Port() const {
  mg_server_port first{};
  mg_get_server_ports(context_, 1, &first);
  return first.port;
}

int Endpoint::Answer(mg_connection* connection) const {
  const mg_request_info& request = *mg_get_request_info(connection);
  if (request.local_uri == nullptr || std::string_view(request.local_uri) != "/metrics") {
    return Respond(connection, 404, "the metrics are at /metrics\n");
  }
  if (const std::string_view method = request.request_method; method != "GET" && method != "HEAD") {
    return Respond(connection, 405, "the metrics can only be read\n", "Allow: GET, HEAD\r\n");
  }
  const char* const authorization = mg_get_header(connection, "Authorization");
  const auto page = handler_(authorization == nullptr ? "" : authorization);
  if (page.ok()) return Respond(connection, 200, **page);
  const std::string cause = absl::StrCat(page.status().message(), "\n");
  return absl::IsUnauthenticated(page.status()) ? Respond(connection, 401, cause, "WWW-Authenticate: Bearer\r\n")
                                                : Respond(connection, 503, cause);
}

}  // namespace recmeter::server
