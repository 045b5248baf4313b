#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "server/exporter/peer.h"

namespace recmeter::server {

// Gives the page for a request with this authorization header, which may be empty. It may wait. UNAUTHENTICATED becomes
// 401, INVALID_ARGUMENT 400, and any other error 503.
using PageSource = std::function<absl::StatusOr<std::shared_ptr<const std::string>>(std::string_view authorization)>;

// Answers the request that begins with `head`, as an HTTP server whose only page is /metrics. It reads no body.
void AnswerRequest(const std::string& head, const PageSource& source, Peer& peer);

}  // namespace recmeter::server
