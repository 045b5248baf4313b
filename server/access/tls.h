#pragma once

#include <memory>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "server/access/options.h"

struct ssl_ctx_st;

namespace recmeter::server {

// The PEM text of the daemon's TLS files.
struct TlsFiles {
  // Nothing if the options name none. It checks the files, since gRPC would only say that it cannot listen.
  static absl::StatusOr<std::optional<TlsFiles>> Read(const AccessOptions& options);

  std::string chain;
  std::string key;
  std::string client_roots;  // Empty if clients need no certificate.
};

// OpenSSL's SSL_CTX.
using TlsContext = std::shared_ptr<ssl_ctx_st>;

// For a server with the files' chain and key, which asks no client for a certificate.
absl::StatusOr<TlsContext> CreateTlsContext(const TlsFiles& files);

}  // namespace recmeter::server
