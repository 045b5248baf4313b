#include "absl/strings/str_cat.h"
#include "metrics/query_kinds.h"
#include "metrics/status_macros.h"
#include "server/base/names.h"
#include "server/rpc/codec.h"

namespace recmeter::server {
namespace {

absl::StatusOr<TaskKind> DecodeKind(const v1::TaskConfig& task) {
  if (!v1::TaskKind_IsValid(task.kind())) {
    return absl::InvalidArgumentError(
        absl::StrCat("task ", Quote(task.name()), ": this daemon knows no kind ", static_cast<int>(task.kind())));
  }
  static_assert(v1::TaskKind_MAX == static_cast<int>(kRankKind) + 1, "The kinds are in the same order");
  return task.kind() == v1::TASK_KIND_UNSPECIFIED ? TaskKind::kProbability : static_cast<TaskKind>(task.kind() - 1);
}

using TaskMessages = google::protobuf::RepeatedPtrField<v1::TaskConfig>;

absl::StatusOr<std::vector<TaskConfig>> DecodeTasks(const TaskMessages& tasks) {
  std::vector<TaskConfig> decoded;
  for (const v1::TaskConfig& task : tasks) {
    TaskConfig& added = decoded.emplace_back();
    added.name = task.name();
    added.classes = task.classes();
    if (task.has_positive_label()) added.positive_label = task.positive_label();
    RECMETER_ASSIGN_OR_RETURN(added.kind, DecodeKind(task));
    for (const v1::MetricConfig& metric : task.metrics()) added.metrics.push_back(metric.name());
  }
  return decoded;
}

void EncodeTasks(const std::vector<TaskConfig>& tasks, TaskMessages& out) {
  for (const TaskConfig& task : tasks) {
    v1::TaskConfig& added = *out.Add();
    added.set_name(task.name);
    added.set_kind(Encode(task.kind));
    added.set_classes(task.classes);
    if (task.positive_label) added.set_positive_label(*task.positive_label);
    for (const std::string& metric : task.metrics) added.add_metrics()->set_name(metric);
  }
}

void EncodeConfig(const RunConfig& config, v1::RunConfig& out) {
  EncodeTasks(config.tasks, *out.mutable_tasks());
  if (const std::optional<Spread>& spread = config.spread) {
    out.mutable_spread()->mutable_parts()->Assign(spread->parts.begin(), spread->parts.end());
    out.mutable_spread()->set_part(spread->part);
    EncodeTasks(spread->other_tasks, *out.mutable_spread()->mutable_other_tasks());
  }
  out.set_window_rows(config.window_rows);
  if (config.grouping_keys) out.set_grouping_keys(*config.grouping_keys);
  out.set_segment_by(config.segment_by);
  for (const std::string& column : config.segment_columns) out.add_segment_columns(column);
  out.set_on_invalid(config.reject_invalid ? v1::ON_INVALID_REJECT
                     : config.void_invalid ? v1::ON_INVALID_VOID
                                           : v1::ON_INVALID_IGNORE);
}

}  // namespace

std::vector<v1::InputInfo> InputsOf(const RunSchema& schema) {
  std::vector<v1::InputInfo> inputs;
  for (const InputPlan& input : schema.plan().inputs) {
    v1::InputInfo& added = inputs.empty() || inputs.back().name() != input.name ? inputs.emplace_back() : inputs.back();
    added.set_name(input.name);
    added.set_integer(added.integer() || input.integer);
    added.set_session(added.session() || input.session);
    added.set_segment(schema.IsSlicedBy(input.name));
  }
  return inputs;
}

absl::StatusOr<RunConfig> Decode(const v1::RunConfig& config) {
  if (!v1::OnInvalid_IsValid(config.on_invalid())) {
    return absl::InvalidArgumentError(
        absl::StrCat("this daemon knows no on_invalid ", static_cast<int>(config.on_invalid())));
  }
  RunConfig decoded{
      .window_rows = config.window_rows(),
      .reject_invalid = config.on_invalid() == v1::ON_INVALID_REJECT,
      .segment_by = config.segment_by(),
      .void_invalid = config.on_invalid() == v1::ON_INVALID_VOID || config.on_invalid() == v1::ON_INVALID_UNSPECIFIED};
  decoded.segment_columns.assign(config.segment_columns().begin(), config.segment_columns().end());
  if (config.has_grouping_keys()) decoded.grouping_keys = config.grouping_keys();
  RECMETER_ASSIGN_OR_RETURN(decoded.tasks, DecodeTasks(config.tasks()));
  if (const v1::Spread& spread = config.spread(); config.has_spread()) {
    decoded.spread = {.parts = {spread.parts().begin(), spread.parts().end()}, .part = spread.part()};
    RECMETER_ASSIGN_OR_RETURN(decoded.spread->other_tasks, DecodeTasks(spread.other_tasks()));
  }
  return decoded;
}

v1::TaskKind Encode(TaskKind kind) { return static_cast<v1::TaskKind>(static_cast<int>(kind) + 1); }

void Encode(const RunSchema& schema, v1::RunInfo& out) {
  EncodeConfig(schema.config(), *out.mutable_config());
  for (v1::InputInfo& input : InputsOf(schema)) *out.add_inputs() = std::move(input);
  if (schema.plan().LimitsBatches()) out.set_max_batch_rows(schema.plan().ReplayRows());
}

}  // namespace recmeter::server
