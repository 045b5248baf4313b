#pragma once

// Between the history and the messages of GetHistory.

#include <memory>
#include <string>

#include "absl/status/status.h"
#include "recmeter/v1/service.pb.h"
#include "server/base/reply.h"
#include "server/history/history.h"

namespace recmeter::server {

// A snapshot as the history stores it and GetHistory reads it.
std::string EncodeForHistory(const Snapshot& snapshot, Detail detail);

// Answers with one page. An error means that `reply` has not been used.
absl::Status ReadHistoryPage(History& history, const std::shared_ptr<Run>& run, const v1::GetHistoryRequest& request,
                             const Reply<v1::GetHistoryResponse>& reply);

}  // namespace recmeter::server
