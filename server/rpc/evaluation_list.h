#pragma once

// A run's sealed evaluations, as lists give them.

#include "absl/status/status.h"
#include "recmeter/v1/service.pb.h"
#include "server/run/run.h"

namespace recmeter::server {

// The latest of each name that no rewind has undone, oldest first.
SnapshotCache::Results LatestEvaluations(const SnapshotCache::Results& results);

absl::Status ListEvaluations(const Run& run, const v1::ListEvaluationsRequest& request,
                             v1::ListEvaluationsResponse& out);

}  // namespace recmeter::server
