#pragma once

#include <memory>

#include "recmeter/v1/service.pb.h"
#include "server/history/history.h"
#include "server/run/registry.h"

namespace recmeter::server {

using RunPage = std::shared_ptr<v1::ListRunsResponse>;

// Refuses the request, or answers `reply` once the values that it names are in. It keeps no run from falling idle,
// and loads one only for a value that its history lacks.
absl::Status ListPage(const Registry& registry, History& history, const v1::ListRunsRequest& request,
                      const Reply<RunPage>& reply);

}  // namespace recmeter::server
