#include "server/model/config.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "metrics/families/arguments.h"
#include "metrics/families/catalogue.h"
#include "metrics/query_kinds.h"
#include "metrics/status_macros.h"
#include "metrics/validation.h"
#include "server/base/names.h"
#include "server/model/slice_names.h"

namespace recmeter::server {
namespace {

constexpr size_t kMaxSelections = 1024;  // Per task.
constexpr size_t kMaxCrossedInputs = 4;

absl::Status CheckMetrics(const TaskConfig& task, const Limits& limits) {
  if (task.metrics.size() > kMaxSelections) {
    return absl::InvalidArgumentError(
        absl::StrCat(task.metrics.size(), " metrics; a task names at most ", kMaxSelections));
  }
  if (task.positive_label && (kRanked & KindBit(task.kind)) == 0) {
    return absl::InvalidArgumentError(absl::StrCat("positive_label needs the kind probability, logit or score, not ",
                                                   std::string(KindName(task.kind))));
  }
  if (task.positive_label && !std::isfinite(*task.positive_label)) {
    return absl::InvalidArgumentError(absl::StrCat("positive_label is ", *task.positive_label, "; it is finite"));
  }
  std::set<std::string_view> seen;
  for (const std::string& metric : task.metrics) {
    RECMETER_RETURN_IF_ERROR(CheckName("a metric's name", metric, limits));
    if (!seen.insert(metric).second) return absl::InvalidArgumentError("metric " + Quote(metric) + " is listed twice");
  }
  return absl::OkStatus();
}

absl::Status CheckSliceColumns(const RunConfig& config, const Limits& limits) {
  if (!config.segment_by.empty() && !config.segment_columns.empty()) {
    return absl::InvalidArgumentError("segment_by and segment_columns are both set; list all in segment_columns");
  }
  const auto too_many = [](size_t count, const char* what) {
    return absl::InvalidArgumentError(
        absl::StrCat("segment_by has ", count, " ", what, "; a run is sliced by at most ", kMaxSliceColumns));
  };
  if (config.segment_columns.size() > kMaxSliceColumns) return too_many(config.segment_columns.size(), "columns");
  for (const std::string& name : config.segment_columns) {
    RECMETER_RETURN_IF_ERROR(CheckName("segment_by", name, limits));
  }
  if (!config.segment_by.empty()) return CheckName("segment_by", config.segment_by, limits);
  std::set<std::set<std::string>> columns;
  std::set<std::string> inputs;
  for (const SliceColumn& column : SliceColumnsOf(config)) {
    const std::set<std::string> own(column.inputs.begin(), column.inputs.end());
    if (own.contains("") || own.size() < column.inputs.size() || own.size() > kMaxCrossedInputs) {
      return absl::InvalidArgumentError(absl::StrCat("segment_by has ", Quote(column.name), "; a cross joins 2 to ",
                                                     kMaxCrossedInputs, " different inputs, as in \"country*device\""));
    }
    if (!columns.insert(own).second)
      return absl::InvalidArgumentError("segment_by has " + Quote(column.name) + " twice");
    inputs.insert(own.begin(), own.end());
  }
  return inputs.size() > kMaxSliceColumns ? too_many(inputs.size(), "inputs") : absl::OkStatus();
}

std::string SliceColumnNames(const RunConfig& config) {
  if (config.segment_columns.empty()) return Quote(config.segment_by);
  const auto quote = [](std::string* out, const std::string& name) { *out += Quote(name); };
  return absl::StrCat("[", absl::StrJoin(config.segment_columns, ", ", quote), "]");
}

// Whether an engine can compute what the tasks select.
absl::Status CheckSelection(const RunConfig& config) {
  std::vector<std::string> names;
  Plan bare = {.window_rows = config.window_rows};
  for (const TaskConfig& task : config.tasks) {
    names.push_back(task.name);
    bare.tasks.push_back({.kind = task.kind, .classes = task.classes});
  }
  RECMETER_RETURN_IF_ERROR(CheckPlan(bare, names));  // First, since a metric may have a value per class.
  const Keys keys = config.grouping_keys.value_or(true) ? Keys::kPresent : Keys::kAbsent;
  RECMETER_ASSIGN_OR_RETURN(Selection selection, Select(config.tasks, keys, SliceColumnsOf(config)));
  const auto is_slices = [](const Accumulator& one) { return one.recipe == Recipe::kSlices; };
  const bool wants_slices = !selection.plan.slice_columns.empty() && !config.spread;  // Or another part may have them.
  if (wants_slices && std::ranges::none_of(selection.plan.accumulators, is_slices)) {
    return absl::InvalidArgumentError("segment_by needs a task of the kind probability, logit or score");
  }
  selection.plan.window_rows = config.window_rows;
  return CheckPlan(selection.plan, names);
}

std::string WithOldDefaults(std::string selection) {
  const absl::StatusOr<Choice> choice = ParseChoice(selection);
  if (!choice.ok()) return selection;
  const auto add = [&](const std::string& key, const char* value) {
    if (!choice->arguments.contains(key)) absl::StrAppend(&selection, ":", key, "=", value);
  };
  const auto metric = std::ranges::find(Catalogue(), choice->name, &Metric::name);
  if (metric == Catalogue().end() || !HasSessions(metric->recipe)) return selection;
  add("session_ids", "per_batch");
  if (metric->recipe == Recipe::kNdcg) {
    add("decreasing", "true");
    add("bounded", "false");
  }
  return selection;
}

// The same for any order of the same metrics and of their arguments.
std::string MetricNames(const TaskConfig& task) {
  if (task.metrics.empty()) return "the defaults";
  std::set<std::string> selections;
  for (const std::string& metric : task.metrics) {
    std::vector<std::string> parts = absl::StrSplit(metric, ':');
    std::sort(parts.begin() + 1, parts.end());
    selections.insert(absl::StrJoin(parts, ":"));
  }
  return absl::StrJoin(selections, ",");
}

std::string PositiveLabel(const TaskConfig& task) {
  return task.positive_label ? absl::StrFormat("%.17g", *task.positive_label) : "unset";
}

const char* OnInvalid(const RunConfig& config) {
  return config.reject_invalid ? "reject" : config.void_invalid ? "void" : "ignore";
}

std::string Shown(const std::string& names) {
  const std::string quoted = Quote(names);
  return quoted.size() == names.size() + 2 ? names : quoted;
}

std::string PartName(const RunConfig& config) {
  if (!config.spread) return "all the tasks";
  return absl::StrCat("part ", config.spread->part + 1, " of ", uint64_t{std::ranges::max(config.spread->parts)} + 1);
}

// `config` with only its own tasks, once the whole has been completed.
absl::StatusOr<RunConfig> CompletePart(RunConfig config, Limits limits) {
  const Spread& spread = *config.spread;
  const size_t all = config.tasks.size() + spread.other_tasks.size();
  const std::set<uint32_t> parts(spread.parts.begin(), spread.parts.end());
  if (spread.parts.size() != all || std::ranges::count(spread.parts, spread.part) != std::ssize(config.tasks) ||
      *parts.rbegin() != parts.size() - 1) {
    return absl::InvalidArgumentError("spread.parts must give each task its part, and leave no part empty");
  }
  RunConfig whole = config;
  whole.tasks = AllTasks(config);
  whole.spread.reset();
  limits.tasks = kMaxTasks;  // That limit is on what this daemon holds.
  RECMETER_ASSIGN_OR_RETURN(whole, CompleteConfig(std::move(whole), limits));
  whole.tasks.resize(config.tasks.size());
  whole.spread = std::move(config.spread);
  return whole;
}

absl::Status CheckSameFields(const std::string& run, const RunConfig& existing, const RunConfig& wanted) {
  const auto differs = [&](const std::string& field, const absl::AlphaNum& has, const absl::AlphaNum& asked) {
    return absl::FailedPreconditionError(absl::StrCat("run ", Quote(run), " exists with another configuration: ", field,
                                                      " is ", has, ", not ", asked,
                                                      "; open it as it is, choose another name or delete it"));
  };
  if (PartName(existing) != PartName(wanted)) {
    return differs("what this daemon has of it", PartName(existing), PartName(wanted));
  }
  // Those of the other parts too, so that all the daemons of a spread run come to one verdict.
  const std::vector<TaskConfig> existing_tasks = AllTasks(existing);
  const std::vector<TaskConfig> wanted_tasks = AllTasks(wanted);
  if (existing.spread &&
      (existing.spread->parts != wanted.spread->parts ||
       !std::ranges::equal(existing_tasks, wanted_tasks, {}, &TaskConfig::name, &TaskConfig::name))) {
    return differs("the placement of its tasks", "that of its start", "the one asked for");
  }
  if (existing.tasks.size() != wanted.tasks.size()) {
    return differs("the number of tasks", existing.tasks.size(), wanted.tasks.size());
  }
  for (size_t i = 0; i < existing_tasks.size(); ++i) {
    const TaskConfig& has = existing_tasks[i];
    const TaskConfig& asked = wanted_tasks[i];
    const std::string task = "tasks[" + (existing.spread ? Quote(has.name) : absl::StrCat(i)) + "].";
    if (has.name != asked.name) return differs(task + "name", Quote(has.name), Quote(asked.name));
    if (has.kind != asked.kind) {
      return differs(task + "kind", std::string(KindName(has.kind)), std::string(KindName(asked.kind)));
    }
    if (has.classes != asked.classes) return differs(task + "classes", has.classes, asked.classes);
    if (has.positive_label != asked.positive_label) {
      return differs(task + "positive_label", PositiveLabel(has), PositiveLabel(asked));
    }
    if (MetricNames(has) != MetricNames(asked)) {
      return differs(task + "metrics", Shown(MetricNames(has)), Shown(MetricNames(asked)));
    }
  }
  if (existing.window_rows != wanted.window_rows) {
    return differs("window_rows", existing.window_rows, wanted.window_rows);
  }
  if (existing.grouping_keys && wanted.grouping_keys && existing.grouping_keys != wanted.grouping_keys) {
    return *existing.grouping_keys ? differs("grouping_keys", "true", "false")
                                   : differs("grouping_keys", "false", "true");
  }
  if (existing.segment_by != wanted.segment_by || existing.segment_columns != wanted.segment_columns) {
    return differs("segment_by", SliceColumnNames(existing), SliceColumnNames(wanted));
  }
  if (existing.reject_invalid != wanted.reject_invalid || existing.void_invalid != wanted.void_invalid) {
    return differs("on_invalid", OnInvalid(existing), OnInvalid(wanted));
  }
  return absl::OkStatus();
}

}  // namespace

std::vector<SliceColumn> SliceColumnsOf(const RunConfig& config) {
  if (!config.segment_by.empty()) return {{.name = config.segment_by, .inputs = {config.segment_by}}};
  std::vector<SliceColumn> columns;
  for (const std::string& name : config.segment_columns) {
    const std::vector<std::string> inputs = absl::StrSplit(name, '*');
    columns.push_back({.name = name, .inputs = inputs});
  }
  return columns;
}

std::vector<TaskConfig> AllTasks(const RunConfig& config) {
  std::vector<TaskConfig> tasks = config.tasks;
  if (config.spread) tasks.insert(tasks.end(), config.spread->other_tasks.begin(), config.spread->other_tasks.end());
  return tasks;
}

RunConfig SpellOutOldDefaults(RunConfig config) {
  if (config.current_defaults) return config;
  for (TaskConfig& task : config.tasks) std::ranges::transform(task.metrics, task.metrics.begin(), WithOldDefaults);
  return config;
}

absl::StatusOr<RunConfig> CompleteConfig(RunConfig config, const Limits& limits) {
  if (config.tasks.empty() || std::ssize(config.tasks) > kMaxTasks) {
    return absl::InvalidArgumentError(absl::StrCat(config.tasks.size(), " tasks; a run has 1 to ", kMaxTasks));
  }
  if (config.window_rows == 0) config.window_rows = kDefaultWindowRows;
  if (config.window_rows < 0 || config.window_rows > kMaxWindowRows) {
    return absl::InvalidArgumentError(
        absl::StrCat("window_rows is ", config.window_rows, "; a window holds 1 to ", kMaxWindowRows, " rows"));
  }
  if (std::ssize(config.tasks) > limits.tasks) {
    return LimitError(absl::StrCat("the run has ", config.tasks.size(), " tasks"), "tasks", limits.tasks);
  }
  if (config.spread) return CompletePart(std::move(config), limits);
  if (config.window_rows > limits.window_rows) {
    return LimitError(absl::StrCat("the window has ", config.window_rows, " rows"), "window_rows", limits.window_rows);
  }
  std::set<std::string_view> names;
  for (const TaskConfig& task : config.tasks) {
    RECMETER_RETURN_IF_ERROR(CheckName(absl::StrCat("the name of task ", names.size()), task.name, limits));
    if (!names.insert(task.name).second) {
      return absl::InvalidArgumentError("task " + Quote(task.name) + " is listed twice; task names must differ");
    }
    if (absl::Status status = CheckMetrics(task, limits); !status.ok()) {
      return absl::Status(status.code(), absl::StrCat("task ", Quote(task.name), ": ", status.message()));
    }
  }
  RECMETER_RETURN_IF_ERROR(CheckSliceColumns(config, limits));
  if (const auto columns = SliceColumnsOf(config); columns.size() == 1 && columns[0].inputs.size() == 1) {
    config.segment_by = columns[0].name;
    config.segment_columns.clear();
  }
  RECMETER_RETURN_IF_ERROR(CheckSelection(config));
  if (std::ranges::any_of(config.tasks, NamesGroupedMetric)) config.grouping_keys = true;
  config.current_defaults = true;
  return config;
}

absl::Status CheckSameConfig(const std::string& run, const RunConfig& existing, const RunConfig& wanted) {
  // The program that made an old run may go on with it, so what that leaves to the defaults has the run's meaning.
  RunConfig as_then = wanted;
  as_then.current_defaults = existing.current_defaults;
  as_then.void_invalid = wanted.void_invalid && existing.current_defaults;
  return CheckSameFields(run, SpellOutOldDefaults(existing), SpellOutOldDefaults(as_then));
}

}  // namespace recmeter::server
