#include "server/model/run_schema.h"

#include <algorithm>
#include <set>
#include <tuple>
#include <utility>

#include "absl/strings/str_cat.h"
#include "metrics/families/catalogue.h"
#include "metrics/query_kinds.h"
#include "metrics/status_macros.h"
#include "metrics/validation.h"
#include "server/base/names.h"

namespace recmeter::server {
namespace {

// As many as suit a message.
std::string ListNames(const auto& names) {
  constexpr size_t kMostBytes = 2000;
  std::string list;
  for (const std::string& name : names) {
    if (list.size() + name.size() > kMostBytes) return list + ", ...";
    absl::StrAppend(&list, list.empty() ? "" : ", ", EscapeControls(name));
  }
  return list;
}

}  // namespace

absl::StatusOr<std::shared_ptr<const RunSchema>> RunSchema::Create(RunConfig config) {
  config = SpellOutOldDefaults(std::move(config));
  const auto select = [&](const std::vector<TaskConfig>& tasks, bool has_keys) {
    return Select(tasks, has_keys ? Keys::kPresent : Keys::kNotThisTime, SliceColumnsOf(config));
  };
  RECMETER_ASSIGN_OR_RETURN(Selection selection, select(config.tasks, config.grouping_keys.value_or(false)));
  RECMETER_ASSIGN_OR_RETURN(const Selection possible, select(AllTasks(config), config.grouping_keys.value_or(true)));
  auto schema = std::make_shared<RunSchema>();
  schema->plan_ = std::move(selection.plan);
  schema->plan_.window_rows = config.window_rows;
  schema->plan_.voids_invalid = config.void_invalid;
  for (TaskPlan& task : schema->plan_.tasks) task.rounds_scores = !config.current_defaults;
  schema->metrics_ = std::move(selection.tasks);
  for (const TaskConfig& task : config.tasks) schema->task_names_.push_back(task.name);
  std::set<std::tuple<const Metric*, Scope, std::string_view>> seen;
  for (const std::vector<Selected>& values : possible.tasks) {
    for (const Selected& value : values) {
      if (seen.emplace(value.metric, value.scope, value.name).second) schema->readable_.push_back(value);
    }
  }
  schema->slice_columns_ = SliceColumnsOf(config);
  schema->config_ = std::move(config);
  return schema;
}

bool RunSchema::IsSlicedBy(const std::string& input) const {
  return std::ranges::any_of(slice_columns_,
                             [&](const SliceColumn& column) { return std::ranges::count(column.inputs, input) > 0; });
}

absl::Status RunSchema::Check(const Batch& batch) const {
  RECMETER_RETURN_IF_ERROR(batch.defect());
  if (!batch.evaluation()) RECMETER_RETURN_IF_ERROR(CheckIds(batch.parts(), /*expected=*/false));
  const bool is_piece = batch.step_updates() == 0;
  if (is_piece && plan_.LimitsBatches()) {
    return absl::InvalidArgumentError(
        "the batch is a piece of an update that was too large to send whole, and the run has a metric that is defined "
        "per batch; send smaller updates, or raise buffer_bytes");
  }
  for (const BatchView& part : batch.parts()) {
    RECMETER_RETURN_IF_ERROR(CheckKeys(part));
    RECMETER_RETURN_IF_ERROR(CheckShape(plan_, part, task_names_));
    if (is_piece) RECMETER_RETURN_IF_ERROR(CheckQueriesCanBeCut(plan_, part));
  }
  RECMETER_RETURN_IF_ERROR(CheckBatchRows(plan_, batch.rows()));
  RECMETER_RETURN_IF_ERROR(CheckSessionsCanBeCut(plan_, batch.parts(), is_piece, batch.evaluation().has_value()));
  int64_t first_row = 0;
  for (const BatchView& part : batch.parts()) {
    if (part.rows == 0) continue;
    RECMETER_RETURN_IF_ERROR(CheckSegments(plan_, part, first_row));
    RECMETER_RETURN_IF_ERROR(CheckRounding(plan_, part, task_names_));
    if (config_.reject_invalid) RECMETER_RETURN_IF_ERROR(CheckRows(plan_, part, task_names_, first_row));
    first_row += part.rows;
  }
  return absl::OkStatus();
}

absl::Status RunSchema::CheckKeys(const BatchView& part) const {
  if (part.rows <= 0 || part.grouping_keys.has_value() == config_.grouping_keys) return absl::OkStatus();
  return absl::InvalidArgumentError(absl::StrCat(part.grouping_keys
                                                     ? "the batch has grouping keys, but none are expected"
                                                     : "the batch has no grouping keys, but they are expected",
                                                 "; every batch of a run or of an evaluation has them, or none does"));
}

absl::StatusOr<Depth> RunSchema::DepthFor(std::span<const std::string> wanted) const {
  const bool has_slices = !slice_columns_.empty();
  Depth depth = wanted.empty() && has_slices ? Depth::kFull : Depth::kStreaming;
  if (wanted.empty()) {
    for (const Selected& value : readable_) depth = std::max(depth, value.depth());
  }
  for (const std::string& name : wanted) {
    bool found = has_slices && name == kSlicesName;
    if (found) depth = Depth::kFull;
    for (const Selected& value : readable_) {
      if (!value.Matches(name)) continue;
      found = true;
      depth = std::max(depth, value.depth());
    }
    if (found) continue;
    std::set<std::string> names;
    for (const Selected& value : readable_) names.insert(value.stem);
    return absl::InvalidArgumentError(
        absl::StrCat("the run has no metric ", Quote(name), "; it has ", ListNames(names)));
  }
  return depth;
}

absl::StatusOr<uint32_t> RunSchema::FindRankedTask(const std::string& name) const {
  const auto found =
      name.empty() && task_names_.size() == 1 ? task_names_.begin() : std::ranges::find(task_names_, name);
  if (found == task_names_.end()) {
    return absl::InvalidArgumentError(
        absl::StrCat(name.empty() ? "no task is named" : "the run has no task " + Quote(name), "; its tasks are ",
                     ListNames(task_names_)));
  }
  const auto task = static_cast<uint32_t>(found - task_names_.begin());
  const TaskKind kind = plan_.tasks[task].kind;
  if ((kRanked & KindBit(kind)) != 0) return task;
  return absl::InvalidArgumentError(absl::StrCat("task ", Quote(*found), " is of the kind ",
                                                 std::string(KindName(kind)),
                                                 "; this needs the kind probability, logit or score"));
}

}  // namespace recmeter::server
