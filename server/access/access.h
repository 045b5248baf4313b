#pragma once

#include <memory>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "server/access/gate.h"
#include "server/access/options.h"
#include "server/access/tls.h"

namespace grpc {
class ServerCredentials;
}

namespace recmeter::server {

// The credentials have `gate` turn a call down on its headers, before any message is read or any handler runs.
std::shared_ptr<grpc::ServerCredentials> CreateCredentials(const std::optional<TlsFiles>& tls,
                                                           const std::shared_ptr<Gate>& gate);

// For an address that other hosts can reach: refuses it, or logs what is at risk, unless the options protect it.
absl::Status CheckExposure(const AccessOptions& options, const std::string& address);

// The same for the address of the metrics, which only tokens can protect.
absl::Status CheckMetricsExposure(const AccessOptions& options, const std::string& address);

}  // namespace recmeter::server
