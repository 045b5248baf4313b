#include "client/cli/commands/task_choices.h"

#include <algorithm>
#include <set>

#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "client/core/kinds.h"
#include "client/core/trainer/status_macros.h"
#include "client/core/trainer/text.h"
#include "client/files/cells.h"
#include "client/files/errors.h"

namespace recmeter::client {
namespace {

bool HasClasses(const v1::TaskConfig& task) {
  return task.kind() == v1::TASK_KIND_MULTICLASS || task.kind() == v1::TASK_KIND_MULTILABEL;
}

template <typename T>
const T* ChoiceFor(const std::map<std::string, T>& choices, const v1::TaskConfig& task) {
  auto found = choices.find(NormalName(task.name()));
  if (found == choices.end()) found = choices.find("");
  return found == choices.end() ? nullptr : &found->second;
}

template <typename T>
absl::Status CheckNames(const char* flag, const std::map<std::string, T>& choices, const v1::RunConfig& config) {
  const std::vector<std::string> names = TaskNames(config);
  for (const auto& [name, choice] : choices) {
    if (name.empty() || std::ranges::count(names, name, NormalName) > 0) continue;
    return Refusal("%s names the task %s, but the file's tasks are %s", flag, Quoted(name), Listed(names));
  }
  return absl::OkStatus();
}

std::map<std::string, std::string> GroupsByTask(const std::vector<std::string>& together) {
  std::map<std::string, std::string> groups;
  for (size_t group = 0; group < together.size(); ++group) {
    for (const absl::string_view task : absl::StrSplit(together[group], ',', absl::SkipEmpty())) {
      groups.try_emplace(NormalName(std::string(task)), std::to_string(group));
    }
  }
  return groups;
}

// `parts` are those of a selection, between its colons.
std::string ValueOf(const v1::ArgumentInfo& argument, const std::vector<std::string>& parts) {
  for (const std::string& part : parts) {
    if (part.starts_with(argument.name() + "=")) return PercentDecoded(part.substr(argument.name().size() + 1));
  }
  return argument.default_value();
}

bool Selects(const std::string& selection, const v1::MetricInfo& metric) {
  const std::string name = selection.substr(0, selection.find_first_of("@:"));
  return metric.name() == name || std::count(metric.selected_by().begin(), metric.selected_by().end(), name) > 0;
}

void AddInputs(const std::string& selection, std::span<const v1::MetricInfo> catalogue,
               std::map<std::string, InputChoice>& inputs) {
  const std::vector<std::string> parts = absl::StrSplit(selection, ':');
  for (const v1::MetricInfo& metric : catalogue) {
    if (!Selects(parts[0], metric)) continue;
    for (const v1::ArgumentInfo& argument : metric.arguments()) {
      const bool session = argument.name() == "session";
      const std::string name = ValueOf(argument, parts);
      if ((!session && argument.name() != "input") || name.empty()) continue;
      InputChoice& input = inputs[name];
      input.session |= session;
      input.integer |= session || metric.family() == "per segment";
    }
  }
}

// What the flags make of each task that they name, and of any other.
std::vector<v1::TaskConfig> ChosenTasks(const TaskChoices& choices) {
  std::set<std::string> names = {""};
  for (const auto& [name, kind] : choices.kinds) names.insert(name);
  for (const auto& [name, selections] : choices.metrics) names.insert(name);
  std::vector<v1::TaskConfig> tasks;
  for (const std::string& name : names) {
    tasks.emplace_back().set_name(name);
    choices.ApplyTo(tasks.back());
  }
  return tasks;
}

}  // namespace

void TaskChoices::AddMetrics(const std::string& text) {
  std::string task;
  for (std::string selection : std::vector<std::string>(absl::StrSplit(text, ',', absl::SkipEmpty()))) {
    if (const size_t equals = selection.find('='); equals < selection.find(':')) {
      task = NormalName(selection.substr(0, equals));
      selection.erase(0, equals + 1);
    }
    metrics[task].push_back(selection);
  }
}

void TaskChoices::SelectGlobalSessions(std::span<const v1::MetricInfo> catalogue) {
  global_sessions = true;
  for (auto& [task, selections] : metrics) {
    for (std::string& selection : selections) {
      const auto has_sessions = [&](const v1::MetricInfo& metric) {
        return Selects(selection, metric) &&
               std::any_of(metric.arguments().begin(), metric.arguments().end(),
                           [](const v1::ArgumentInfo& argument) { return argument.name() == "session_ids"; });
      };
      if (std::ranges::none_of(catalogue, has_sessions) && !absl::StrContains(selection, ":session_ids=")) continue;
      if (!absl::StrContains(selection, ":session_ids=")) selection += ":session_ids=global";
      global_sessions = global_sessions && absl::StrContains(selection, ":session_ids=global");
    }
  }
}

void TaskChoices::ApplyTo(v1::TaskConfig& task) const {
  if (const auto groups = GroupsByTask(together); const auto* group = ChoiceFor(groups, task))
    task.set_together(*group);
  if (const auto* kind = ChoiceFor(kinds, task)) task.set_kind(*kind);
  if (const auto* count = ChoiceFor(classes, task)) {
    if (HasClasses(task) || classes.contains(NormalName(task.name()))) task.set_classes(*count);
  }
  if (const auto* selections = ChoiceFor(metrics, task)) {
    task.clear_metrics();
    for (const std::string& selection : *selections) task.add_metrics()->set_name(selection);
  }
}

absl::Status TaskChoices::Check(const v1::RunConfig& config) const {
  CLIENT_RETURN_IF_ERROR(CheckNames("--together", GroupsByTask(together), config));
  CLIENT_RETURN_IF_ERROR(CheckNames("--kind", kinds, config));
  CLIENT_RETURN_IF_ERROR(CheckNames("--classes", classes, config));
  CLIENT_RETURN_IF_ERROR(CheckNames("--metrics", metrics, config));
  for (const v1::TaskConfig& task : config.tasks()) {
    if (!HasClasses(task) || task.classes() > 0) continue;
    return Refusal("task %s is %s; say how many classes it has with --classes COUNT", Quoted(task.name()),
                   KindName(task.kind()));
  }
  if (!classes.empty() && std::none_of(config.tasks().begin(), config.tasks().end(), HasClasses)) {
    return Refusal("no task has classes; add --kind multiclass or multilabel, or leave out --classes");
  }
  return absl::OkStatus();
}

std::vector<InputChoice> TaskChoices::Inputs(std::span<const v1::MetricInfo> catalogue) const {
  std::map<std::string, InputChoice> by_name;
  for (const std::string& column : segment_by) {
    for (const auto name : absl::StrSplit(column, '*', absl::SkipEmpty())) {
      by_name[std::string(name)] = {.integer = true, .segment_by = true};
    }
  }
  v1::ArgumentInfo session;
  session.set_name("session");
  session.set_default_value("session_id");
  for (const v1::TaskConfig& task : ChosenTasks(*this)) {
    if (task.kind() == v1::TASK_KIND_RETRIEVAL) {
      const std::string first = task.metrics().empty() ? "" : task.metrics(0).name();
      InputChoice& input = by_name[ValueOf(session, absl::StrSplit(first, ':'))];
      input.session = input.integer = true;
    } else if (task.kind() != v1::TASK_KIND_RANK) {
      for (const v1::MetricConfig& metric : task.metrics()) AddInputs(metric.name(), catalogue, by_name);
    }
  }
  std::vector<InputChoice> inputs;
  for (auto& [name, input] : by_name) inputs.emplace_back(input).name = name;
  return inputs;
}

std::vector<std::string> TaskNames(const v1::RunConfig& config) {
  std::vector<std::string> names;
  for (const v1::TaskConfig& task : config.tasks()) names.push_back(task.name());
  return names;
}

std::vector<InputChoice> InputsOf(const v1::RunInfo& run) {
  std::vector<InputChoice> inputs;
  for (const v1::InputInfo& input : run.inputs()) {
    inputs.push_back(
        {.name = input.name(), .integer = input.integer(), .session = input.session(), .segment_by = input.segment()});
  }
  return inputs;
}

}  // namespace recmeter::client
