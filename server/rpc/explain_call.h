#pragma once

// The call ExplainChange, between its messages and server/explain.

#include <cstdint>
#include <vector>

#include "absl/status/statusor.h"
#include "recmeter/v1/explain.pb.h"
#include "server/explain/periods.h"
#include "server/history/history.h"

namespace recmeter::server {

struct ExplainRequest {
  StepsToExplain steps;
  std::vector<uint32_t> tasks;
};

absl::StatusOr<ExplainRequest> Decode(const v1::ExplainChangeRequest& request, const RunSchema& schema);

absl::Status Explain(const ExplainRequest& request, const Recorded& recorded, const RunProgress& run,
                     v1::ExplainChangeResponse& out);

}  // namespace recmeter::server
