#include <algorithm>
#include <span>
#include <utility>

#include "absl/strings/str_cat.h"
#include "metrics/status_macros.h"
#include "server/base/names.h"
#include "server/rpc/codec.h"

namespace recmeter::server {
namespace {

constexpr Duration kDefaultEvaluationTimeout = std::chrono::minutes(10);
constexpr Duration kDefaultWatchInterval = std::chrono::seconds(1);
constexpr Duration kShortestWatchInterval = std::chrono::milliseconds(10);

absl::StatusOr<Duration> DecodeDuration(const char* field, const google::protobuf::Duration& duration) {
  if (duration.seconds() < 0 || duration.nanos() < 0) {
    return absl::InvalidArgumentError(absl::StrCat(field, " is negative"));
  }
  // As good as for ever, and safe to add to the clock.
  constexpr std::chrono::seconds kLongest = std::chrono::years(10);
  return std::min(std::chrono::seconds(duration.seconds()), kLongest) + std::chrono::nanoseconds(duration.nanos());
}

// `task` is unset for a column that the tasks share.
absl::StatusOr<ColumnView> DecodeColumn(const v1::Column& column, std::optional<size_t> task, const std::string& name) {
  static_assert(v1::DTYPE_FLOAT32 == static_cast<int>(Dtype::kFloat32) + 1 &&
                    v1::Dtype_MAX == static_cast<int>(Dtype::kInt64) + 1,
                "The dtypes are in the same order");
  if (column.dtype() != v1::DTYPE_UNSPECIFIED && v1::Dtype_IsValid(column.dtype())) {
    return ColumnView{static_cast<Dtype>(column.dtype() - 1), std::as_bytes(std::span(column.data()))};
  }
  const std::string place = task ? absl::StrCat("tasks[", *task, "].", name) : name;
  if (column.dtype() == v1::DTYPE_UNSPECIFIED) return absl::InvalidArgumentError(place + " is missing or has no dtype");
  return absl::InvalidArgumentError(
      absl::StrCat(place, ": this daemon knows no dtype ", static_cast<int>(column.dtype())));
}

absl::Status DecodeColumns(const v1::Batch& batch, BatchView& view) {
  if (batch.tasks_size() > kMaxTasks) {
    return absl::InvalidArgumentError(absl::StrCat(batch.tasks_size(), " tasks; a run has at most ", kMaxTasks));
  }
  view.tasks.reserve(batch.tasks_size());
  for (const v1::TaskColumns& columns : batch.tasks()) {
    const size_t index = view.tasks.size();
    TaskColumnsView& task = view.tasks.emplace_back();
    RECMETER_ASSIGN_OR_RETURN(task.predictions, DecodeColumn(columns.predictions(), index, "predictions"));
    RECMETER_ASSIGN_OR_RETURN(task.labels, DecodeColumn(columns.labels(), index, "labels"));
    if (columns.has_weights()) {
      RECMETER_ASSIGN_OR_RETURN(task.weights, DecodeColumn(columns.weights(), index, "weights"));
    }
  }
  if (batch.has_grouping_keys()) {
    RECMETER_ASSIGN_OR_RETURN(view.grouping_keys, DecodeColumn(batch.grouping_keys(), std::nullopt, "grouping_keys"));
  }
  if (batch.has_example_ids()) {
    RECMETER_ASSIGN_OR_RETURN(view.example_ids, DecodeColumn(batch.example_ids(), std::nullopt, "example_ids"));
  }
  if (static_cast<size_t>(batch.inputs_size()) > kMaxAccumulators) {
    return absl::InvalidArgumentError(absl::StrCat(batch.inputs_size(), " inputs; no run has so many"));
  }
  for (const v1::NamedColumn& input : batch.inputs()) {
    RECMETER_ASSIGN_OR_RETURN(const ColumnView column,
                              DecodeColumn(input.column(), std::nullopt, "the input " + Quote(input.name())));
    view.inputs.push_back({input.name(), column});
  }
  return absl::OkStatus();
}

Membership DecodeMembership(const v1::Membership& membership) {
  return {.rank = membership.rank(),
          .world_size = membership.world_size(),
          .launch_id = membership.launch_id(),
          .attempt = membership.attempt(),
          .start_stamp = membership.start_stamp()};
}

std::vector<SliceName> DecodeSliceNames(const google::protobuf::RepeatedPtrField<v1::SegmentName>& segments) {
  std::vector<SliceName> names;
  for (const v1::SegmentName& segment : segments) {
    if (names.size() < kMaxOfferedSliceNames) names.push_back({segment.value(), segment.name(), segment.input()});
  }
  return names;
}

}  // namespace

absl::StatusOr<StartRequest> Decode(const v1::StartRunRequest& request) {
  if (request.purpose() == v1::PURPOSE_UNSPECIFIED || !v1::Purpose_IsValid(request.purpose())) {
    return absl::InvalidArgumentError(
        absl::StrCat("this daemon knows no purpose ", static_cast<int>(request.purpose())));
  }
  static_assert(v1::Purpose_MAX == static_cast<int>(Purpose::kResume) + 1, "The purposes are in the same order");
  const v1::CheckpointOrigin& origin = request.origin();
  StartRequest decoded{
      .run = request.run(),
      .writer_id = request.writer_id(),
      .membership = DecodeMembership(request.membership()),
      .purpose = static_cast<Purpose>(request.purpose() - 1),
      .run_id = request.run_id(),
      .origin = {.run_id = origin.run_id(), .attempt = origin.attempt(), .writer_id = origin.writer_id()}};
  RECMETER_ASSIGN_OR_RETURN(decoded.config, Decode(request.config()));
  if (request.has_process_age()) {
    RECMETER_ASSIGN_OR_RETURN(const Duration age, DecodeDuration("process_age", request.process_age()));
    decoded.process_start = Clock::now() - age;
  }
  return decoded;
}

absl::StatusOr<StepWait> Decode(const v1::StepWait& wait) {
  RECMETER_ASSIGN_OR_RETURN(const Duration timeout, DecodeDuration("wait.timeout", wait.timeout()));
  StepWait decoded{.step = wait.step(),
                   .attempt = wait.attempt(),
                   .deadline = Clock::now() + timeout,
                   .updates = std::max<int64_t>(wait.updates(), 1),
                   .reads = wait.reads()};
  if (wait.has_rank()) decoded.rank = wait.rank();
  return decoded;
}

absl::StatusOr<ReadRequest> Decode(const v1::GetSnapshotRequest& request) {
  ReadRequest decoded{.wanted = {request.metrics().begin(), request.metrics().end()}};
  RECMETER_ASSIGN_OR_RETURN(decoded.max_age, DecodeDuration("max_age", request.max_age()));
  if (request.has_wait()) {
    RECMETER_ASSIGN_OR_RETURN(decoded.step_wait, Decode(request.wait()));
  }
  return decoded;
}

absl::StatusOr<FinishRequest> Decode(const v1::FinishEvaluationRequest& request) {
  Duration timeout = kDefaultEvaluationTimeout;
  if (request.has_timeout()) {
    RECMETER_ASSIGN_OR_RETURN(timeout, DecodeDuration("timeout", request.timeout()));
  }
  const v1::EvaluationId& id = request.evaluation();
  return FinishRequest{.evaluation = {id.attempt(), {id.name(), id.ordinal()}},
                       .rank = request.rank(),
                       .submitted_rows = request.submitted_rows(),
                       .deadline = Clock::now() + timeout,
                       .step = request.has_step() ? std::optional(request.step()) : std::nullopt};
}

EvaluationQuery Decode(const v1::GetEvaluationRequest& request) {
  EvaluationQuery query{.name = request.name()};
  if (request.has_attempt()) query.attempt = request.attempt();
  if (request.has_ordinal()) query.ordinal = request.ordinal();
  return query;
}

RewindRequest Decode(const v1::RewindRunRequest& request) {
  return {.attempt = request.attempt(),
          .run_id = request.run_id(),
          .checkpoint = {.attempt = request.checkpoint().attempt(), .step = request.checkpoint().step()},
          .rank = request.rank(),
          .submitted_rows = request.submitted_rows()};
}

Join Decode(const v1::Join& join) {
  Join decoded{.run = join.run(), .run_id = join.run_id(), .writer_id = join.writer_id()};
  if (join.has_membership()) decoded.membership = DecodeMembership(join.membership());
  return decoded;
}

ProgressReport Decode(const v1::Progress& report) {
  ProgressReport decoded{.dropped = {.batches = report.dropped_batches(), .rows = report.dropped_rows()},
                         .closed = report.closed(),
                         .checkpoint_steps = {report.checkpoint_steps().begin(), report.checkpoint_steps().end()},
                         .sync = report.sync(),
                         .dropped_after = report.dropped_after(),
                         .queued_through = report.queued_through()};
  if (report.has_step_updates()) decoded.step_updates = report.step_updates();
  if (report.has_step()) decoded.step = report.step();
  decoded.slice_names = DecodeSliceNames(report.segment_names());
  return decoded;
}

BatchPart DecodeBatch(std::shared_ptr<const v1::Batch> message) {
  const v1::Batch& batch = *message;
  BatchPart part{.sequence = batch.sequence(), .continued = batch.continued(), .view = {.rows = batch.rows()}};
  if (batch.has_step()) part.step = batch.step();
  if (batch.has_step_updates()) part.step_updates = batch.step_updates();
  if (batch.has_evaluation()) part.evaluation = {batch.evaluation().name(), batch.evaluation().ordinal()};
  part.slice_names = DecodeSliceNames(batch.segment_names());
  part.defect = DecodeColumns(batch, part.view);
  // About what the parsed message takes beyond its bytes, so that tiny messages count for something too.
  constexpr int64_t kOverheadBytes = 512;
  part.storage_bytes =
      static_cast<int64_t>(batch.ByteSizeLong()) +
      kOverheadBytes * (int64_t{1} + batch.tasks_size() + batch.inputs_size() + batch.segment_names_size());
  part.storage = std::move(message);
  return part;
}

absl::StatusOr<Duration> DecodeInterval(const v1::WatchSnapshotsRequest& request) {
  if (!request.has_interval()) return kDefaultWatchInterval;
  RECMETER_ASSIGN_OR_RETURN(const Duration interval, DecodeDuration("interval", request.interval()));
  return std::max(interval, kShortestWatchInterval);
}

}  // namespace recmeter::server
