#pragma once

// Between the messages of recmeter.v1 and the core's types.

#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "recmeter/v1/service.pb.h"
#include "server/run/registry.h"

namespace recmeter::server {

absl::StatusOr<RunConfig> Decode(const v1::RunConfig& config);
absl::StatusOr<StartRequest> Decode(const v1::StartRunRequest& request);
absl::StatusOr<StepWait> Decode(const v1::StepWait& wait);
absl::StatusOr<ReadRequest> Decode(const v1::GetSnapshotRequest& request);
absl::StatusOr<FinishRequest> Decode(const v1::FinishEvaluationRequest& request);
EvaluationQuery Decode(const v1::GetEvaluationRequest& request);
RewindRequest Decode(const v1::RewindRunRequest& request);
Join Decode(const v1::Join& join);
ProgressReport Decode(const v1::Progress& report);
absl::StatusOr<Question> Decode(const v1::GetCurvesRequest& request, const RunSchema& schema);
absl::StatusOr<Question> Decode(const v1::CompareTasksRequest& request, const RunSchema& schema);
// Keeps the message, and points into it.
BatchPart DecodeBatch(std::shared_ptr<const v1::Batch> message);
absl::StatusOr<Duration> DecodeInterval(const v1::WatchSnapshotsRequest& request);

v1::TaskKind Encode(TaskKind kind);
// In the order in which a ring's records hold them.
std::vector<v1::InputInfo> InputsOf(const RunSchema& schema);
// The configuration and what follows from it.
void Encode(const RunSchema& schema, v1::RunInfo& out);
void Encode(const NamedValue& value, v1::MetricValue& out);
void EncodeCatalogue(v1::ListMetricsResponse& out);
void Encode(const Difference& difference, v1::Difference& out);
void Encode(const Answer& answer, v1::GetCurvesResponse& out);
void Encode(const Answer& answer, v1::CompareTasksResponse& out);
// A snapshot is what all who want the same metrics of it share, what is one reader's own, and its ranks.
void Encode(const Reading& reading, v1::Snapshot& out);
void EncodeShared(const Reading& reading, v1::Snapshot& out);
void EncodeForReader(const Reading& reading, v1::Snapshot& out);
void Encode(const RankState& rank, const Attempt& attempt, v1::RankState& out);
void Encode(const Acknowledgement& acknowledgement, v1::Acknowledgement& out);
void Encode(const Joined& joined, const Limits& limits, v1::Joined& out);
void Encode(const v1::OpenRunRequest& request, const OpenedRun& opened, v1::OpenRunResponse& out);
void Encode(const Started& started, v1::StartRunResponse& out);
void Encode(const Rewound& rewound, v1::RewindRunResponse& out);
// Without the ranks, the evaluations and the checkpoints.
void EncodeSummary(const Run& run, v1::RunInfo& out);
void Encode(const Run& run, v1::RunInfo& out);

}  // namespace recmeter::server
