#include "recmeter/client.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "client/core/daemons.h"
#include "client/core/run_list.h"
#include "client/core/watch_call.h"
#include "google/protobuf/util/time_util.h"

namespace recmeter::client {
namespace {

using Stub = Connection::Stub;

template <typename Request>
Request RequestFor(std::string_view run) {
  Request request;
  request.set_run(std::string(run));
  return request;
}

template <typename Request>
absl::StatusOr<Request> ReadRequestFor(std::string_view run, const std::vector<std::string>& metrics) {
  CLIENT_RETURN_IF_ERROR(CheckUtf8("run name", run));
  auto request = RequestFor<Request>(run);
  for (const std::string& metric : metrics) {
    CLIENT_RETURN_IF_ERROR(CheckUtf8("metric name", metric));
    request.add_metrics(metric);
  }
  return request;
}

template <typename Choice>
absl::Status Choose(const EvaluationQuery& query, Choice& choice) {
  choice.set_name(query.name);
  if (query.attempt) choice.set_attempt(*query.attempt);
  if (query.ordinal) choice.set_ordinal(*query.ordinal);
  return CheckUtf8("evaluation name", query.name);
}

absl::Status CheckTags(const google::protobuf::RepeatedPtrField<v1::Tag>& tags) {
  for (const v1::Tag& tag : tags) CLIENT_RETURN_IF_ERROR(CheckUtf8("tag", tag.name() + "=" + tag.text()));
  return absl::OkStatus();
}

google::protobuf::Timestamp ToTimestamp(absl::Time time) {
  return google::protobuf::util::TimeUtil::NanosecondsToTimestamp(absl::ToUnixNanos(std::max(time, absl::UnixEpoch())));
}

template <typename Message>
std::vector<Message> Taken(google::protobuf::RepeatedPtrField<Message>& messages) {
  return {std::make_move_iterator(messages.begin()), std::make_move_iterator(messages.end())};
}

}  // namespace

absl::StatusOr<Client> Client::Create(const ConnectionOptions& options) {
  CLIENT_ASSIGN_OR_RETURN(credentials, LoadCredentials(options));
  CLIENT_ASSIGN_OR_RETURN(connection, Daemons::Create(options, credentials));
  return Client(std::move(connection));
}

Client::Client(std::shared_ptr<const Daemons> connection) : connection_(std::move(connection)) {}

absl::Status Client::CheckHealth() const { return connection_->CheckHealth(); }

absl::StatusOr<std::vector<v1::MetricInfo>> Client::ListMetrics() const {
  CLIENT_ASSIGN_OR_RETURN(response, connection_->Read(&Stub::ListMetrics, "", v1::ListMetricsRequest()));
  return Taken(*response.mutable_metrics());
}

absl::StatusOr<v1::RunInfo> Client::OpenRun(std::string_view run, const v1::RunConfig& config) const {
  CLIENT_RETURN_IF_ERROR(CheckUtf8("input name", config.segment_by()));
  for (const std::string& column : config.segment_columns()) CLIENT_RETURN_IF_ERROR(CheckUtf8("input name", column));
  for (const v1::TaskConfig& task : config.tasks()) {
    CLIENT_RETURN_IF_ERROR(CheckUtf8("task name", task.name()));
    CLIENT_RETURN_IF_ERROR(CheckUtf8("text in together", task.together()));
    for (const v1::MetricConfig& metric : task.metrics()) {
      CLIENT_RETURN_IF_ERROR(CheckUtf8("metric name", metric.name()));
    }
  }
  CLIENT_RETURN_IF_ERROR(CheckTags(config.tags()));
  auto request = RequestFor<v1::OpenRunRequest>(run);
  *request.mutable_config() = config;
  request.set_for_start(true);
  CLIENT_ASSIGN_OR_RETURN(response, connection_->Read(&Stub::OpenRun, run, request));
  return std::move(*response.mutable_run());
}

absl::StatusOr<std::vector<v1::RunInfo>> Client::ListRuns(const RunQuery& query) const {
  CLIENT_RETURN_IF_ERROR(CheckUtf8("pattern", query.pattern));
  for (const std::string& name : query.values) CLIENT_RETURN_IF_ERROR(CheckUtf8("value name", name));
  v1::ListRunsRequest request;
  request.set_pattern(query.pattern);
  request.mutable_tags()->Add(query.tags.begin(), query.tags.end());
  request.mutable_values()->Add(query.values.begin(), query.values.end());
  CLIENT_RETURN_IF_ERROR(CheckTags(request.tags()));
  CLIENT_ASSIGN_OR_RETURN(response, ListAllPages(*connection_, request));
  return Taken(*response.mutable_runs());
}

absl::StatusOr<v1::RunInfo> Client::DescribeRun(std::string_view run) const {
  CLIENT_ASSIGN_OR_RETURN(response,
                          connection_->Read(&Stub::DescribeRun, run, RequestFor<v1::DescribeRunRequest>(run)));
  return std::move(*response.mutable_run());
}

absl::Status Client::ResetRun(std::string_view run) const {
  return connection_->Call(&Stub::ResetRun, run, RequestFor<v1::ResetRunRequest>(run)).status();
}

absl::Status Client::DeleteRun(std::string_view run, const std::string& run_id) const {
  auto request = RequestFor<v1::DeleteRunRequest>(run);
  request.set_run_id(run_id);
  return connection_->Call(&Stub::DeleteRun, run, request).status();
}

absl::StatusOr<v1::Snapshot> Client::GetSnapshot(std::string_view run, const ReadOptions& options) const {
  CLIENT_ASSIGN_OR_RETURN(request, ReadRequestFor<v1::GetSnapshotRequest>(run, options.metrics));
  *request.mutable_max_age() = ToProto(options.max_age);
  request.set_run_id(options.run_id);
  absl::Duration wait;
  if (options.wait) {
    wait = std::max(options.wait->timeout, absl::ZeroDuration());
    request.mutable_wait()->set_step(options.wait->step);
    request.mutable_wait()->set_updates(options.wait->updates);
    request.mutable_wait()->set_attempt(options.wait->attempt);
    *request.mutable_wait()->mutable_timeout() = ToProto(wait);
  }
  CLIENT_ASSIGN_OR_RETURN(response, connection_->Read(&Stub::GetSnapshot, run, request, wait));
  return std::move(*response.mutable_snapshot());
}

absl::StatusOr<v1::Snapshot> Client::GetEvaluation(std::string_view run, const EvaluationQuery& query) const {
  auto request = RequestFor<v1::GetEvaluationRequest>(run);
  CLIENT_RETURN_IF_ERROR(Choose(query, request));
  CLIENT_ASSIGN_OR_RETURN(response, connection_->Read(&Stub::GetEvaluation, run, request));
  return std::move(*response.mutable_snapshot());
}

absl::StatusOr<std::vector<v1::Snapshot>> Client::ListEvaluations(std::string_view run,
                                                                  const EvaluationsQuery& query) const {
  CLIENT_RETURN_IF_ERROR(CheckUtf8("evaluation name", query.name));
  CLIENT_ASSIGN_OR_RETURN(request, ReadRequestFor<v1::ListEvaluationsRequest>(run, query.metrics));
  request.set_name(query.name);
  request.set_latest(query.latest);
  CLIENT_ASSIGN_OR_RETURN(response, connection_->ReadWhole(&Stub::ListEvaluations, run, request));
  return Taken(*response.mutable_evaluations());
}

absl::StatusOr<std::vector<v1::HistoryPoint>> Client::GetHistory(std::string_view run,
                                                                 const HistoryQuery& query) const {
  CLIENT_ASSIGN_OR_RETURN(history, GetHistoryAndSpikes(run, query));
  return Taken(*history.mutable_points());
}

absl::StatusOr<v1::GetHistoryResponse> Client::GetHistoryAndSpikes(std::string_view run,
                                                                   const HistoryQuery& query) const {
  CLIENT_ASSIGN_OR_RETURN(request, ReadRequestFor<v1::GetHistoryRequest>(run, query.metrics));
  if (query.min_step) request.set_min_step(*query.min_step);
  if (query.max_step) request.set_max_step(*query.max_step);
  if (query.min_time) *request.mutable_min_time() = ToTimestamp(*query.min_time);
  if (query.max_time) *request.mutable_max_time() = ToTimestamp(*query.max_time);
  request.set_max_points(query.max_points);
  request.set_parts(query.parts);
  request.set_page_bytes(UINT32_MAX);
  return connection_->ReadWhole(&Stub::GetHistory, run, request);
}

absl::StatusOr<Watcher> Client::Watch(std::string_view run, const WatchOptions& options) const {
  CLIENT_ASSIGN_OR_RETURN(request, ReadRequestFor<v1::WatchSnapshotsRequest>(run, options.metrics));
  *request.mutable_interval() = ToProto(options.interval);
  options.rank ? request.set_rank(*options.rank) : request.set_list_ranks(true);
  if (connection_->each().size() > 1) return absl::UnimplementedError("a watcher takes one daemon; poll GetSnapshot");
  connection_->each().front()->WaitForRecovery();
  return Watcher(std::make_unique<WatchCall>(connection_->each().front(), request));
}

absl::StatusOr<v1::GetCurvesResponse> Client::GetCurves(std::string_view run, const CurvesQuery& query) const {
  CLIENT_RETURN_IF_ERROR(CheckUtf8("task name", query.task));
  auto request = RequestFor<v1::GetCurvesRequest>(run);
  request.set_task(query.task);
  request.set_buckets(query.buckets);
  if (query.evaluation) CLIENT_RETURN_IF_ERROR(Choose(*query.evaluation, *request.mutable_evaluation()));
  return connection_->Read(&Stub::GetCurves, run, request);
}

absl::StatusOr<v1::ExplainChangeResponse> Client::Explain(const v1::ExplainChangeRequest& request) const {
  CLIENT_RETURN_IF_ERROR(CheckUtf8("task name", request.task()));
  return connection_->Read(&Stub::ExplainChange, request.run(), request);
}

absl::StatusOr<v1::CompareTasksResponse> Client::CompareTasks(std::string_view run, std::string_view task_a,
                                                              std::string_view task_b,
                                                              const std::optional<EvaluationQuery>& evaluation) const {
  for (const std::string_view task : {task_a, task_b}) CLIENT_RETURN_IF_ERROR(CheckUtf8("task name", task));
  auto request = RequestFor<v1::CompareTasksRequest>(run);
  request.set_task_a(std::string(task_a));
  request.set_task_b(std::string(task_b));
  if (evaluation) CLIENT_RETURN_IF_ERROR(Choose(*evaluation, *request.mutable_evaluation()));
  return connection_->Read(&Stub::CompareTasks, run, request);
}

absl::StatusOr<v1::CompareEvaluationsResponse> Client::CompareEvaluations(const v1::CompareEvaluationsRequest& request,
                                                                          absl::Duration wait) const {
  CLIENT_RETURN_IF_ERROR(CheckUtf8("run name", request.other_run()));
  for (const std::string& task : request.tasks()) CLIENT_RETURN_IF_ERROR(CheckUtf8("task name", task));
  for (const auto* choice : {&request.evaluation(), &request.other_evaluation()}) {
    CLIENT_RETURN_IF_ERROR(CheckUtf8("evaluation name", choice->name()));
  }
  return connection_->Read(&Stub::CompareEvaluations, request.run(), request, wait);
}

}  // namespace recmeter::client
