#include "client/files/column_roles.h"

#include <algorithm>
#include <array>
#include <map>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "client/core/trainer/status_macros.h"
#include "client/core/trainer/text.h"
#include "client/files/cells.h"
#include "client/files/errors.h"

namespace recmeter::client {
namespace {

constexpr std::string_view kDefaultTask = "default";
constexpr std::array<std::string_view, 3> kRoles = {"prediction", "label", "weight"};
constexpr size_t kPrediction = 0;
constexpr size_t kLabel = 1;
constexpr size_t kWeight = 2;

using Names = std::vector<std::string>;

struct Meaning {
  std::string task;
  size_t role;
};

// One value of a flag. `task` is empty if it names none.
struct Choice {
  std::string task;
  size_t role;
  size_t column;
};

// Each role has the columns that may fill it.
struct FoundTask {
  std::string name;
  std::array<std::vector<size_t>, kRoles.size()> columns;
};

std::optional<Meaning> MeaningOf(std::string_view column) {
  std::string name = NormalName(column);
  if (name.ends_with('s')) name.pop_back();
  for (size_t role = 0; role < kRoles.size(); ++role) {
    if (!name.ends_with(kRoles[role])) continue;
    const std::string prefix = name.substr(0, name.size() - kRoles[role].size());
    if (prefix.empty()) return Meaning{std::string(kDefaultTask), role};
    const size_t last = prefix.find_last_not_of("_-.");
    if (last != std::string::npos && last + 1 < prefix.size()) return Meaning{prefix.substr(0, last + 1), role};
  }
  return std::nullopt;
}

// The predictions of a multiclass task are known by the column of class 0.
std::optional<Meaning> MeaningOf(std::string_view column, const ColumnChoices& flags) {
  const std::string name = NormalName(column);
  const bool first_class = name.ends_with("_0") || name.ends_with(".0");
  std::optional<Meaning> meaning = MeaningOf(first_class ? name.substr(0, name.size() - 2) : name);
  const bool has_classes = meaning && meaning->role == kPrediction && flags.classes_of(meaning->task);
  return first_class == has_classes ? meaning : std::nullopt;
}

absl::Status CheckSingle(const Names& columns, const std::vector<size_t>& found) {
  if (found.size() < 2) return absl::OkStatus();
  return Refusal("columns %d (%s) and %d (%s) name the same thing; rename one", found[0] + 1, Quoted(columns[found[0]]),
                 found[1] + 1, Quoted(columns[found[1]]));
}

// The exact spelling wins, so that a flag can choose between "Score" and "score".
absl::StatusOr<size_t> FindColumn(const Names& columns, std::string_view name, std::string_view purpose) {
  const bool exact = std::ranges::find(columns, name) != columns.end();
  const std::string normal = NormalName(name);
  std::vector<size_t> found;
  for (size_t column = 0; column < columns.size() && !normal.empty(); ++column) {
    if (exact ? columns[column] == name : NormalName(columns[column]) == normal) found.push_back(column);
  }
  if (found.empty())
    return Refusal("there is no column %s %s; the columns are %s", Quoted(name), purpose, Listed(columns));
  CLIENT_RETURN_IF_ERROR(CheckSingle(columns, found));
  return found[0];
}

absl::StatusOr<std::vector<Choice>> FindChoices(const Names& columns, const ColumnChoices& flags) {
  const std::array<const Names*, kRoles.size()> texts = {&flags.predictions, &flags.labels, &flags.weights};
  std::vector<Choice> choices;
  for (size_t role = 0; role < kRoles.size(); ++role) {
    std::set<std::string> tasks;
    for (const std::string& text : *texts[role]) {
      const size_t equals = std::ranges::find(columns, text) == columns.end() ? text.find('=') : std::string::npos;
      const bool has_task = equals != std::string::npos;
      std::string task = has_task ? text.substr(0, equals) : "";
      if (task.empty() && role == kPrediction) task = kDefaultTask;
      if (!tasks.insert(NormalName(task)).second) {
        return Refusal("--%s-column is given twice for one task; write each as TASK=COLUMN", kRoles[role]);
      }
      const std::string purpose = absl::StrFormat("for --%s-column", kRoles[role]);
      CLIENT_ASSIGN_OR_RETURN(column, FindColumn(columns, has_task ? text.substr(equals + 1) : text, purpose));
      choices.push_back({.task = task, .role = role, .column = column});
    }
  }
  return choices;
}

// The tasks that the columns' own names make, whole or not, in the order of their first columns.
std::vector<FoundTask> TasksByNames(const Names& columns, const std::set<size_t>& taken, const ColumnChoices& flags) {
  std::vector<FoundTask> tasks;
  std::map<std::string, size_t> places;
  for (size_t column = 0; column < columns.size(); ++column) {
    const std::optional<Meaning> meaning = MeaningOf(columns[column], flags);
    if (!meaning || taken.contains(column)) continue;
    const auto [place, added] = places.emplace(meaning->task, tasks.size());
    if (added) tasks.push_back({.name = meaning->task});
    tasks[place->second].columns[meaning->role].push_back(column);
  }
  return tasks;
}

auto FindTask(std::vector<FoundTask>& tasks, std::string_view name) {
  return std::ranges::find(tasks, NormalName(name), [](const FoundTask& task) { return NormalName(task.name); });
}

absl::StatusOr<std::vector<FoundTask>> ApplyChoices(std::vector<FoundTask> by_names, std::vector<Choice> choices,
                                                    const Names& columns) {
  std::vector<FoundTask> tasks;
  for (const Choice& choice : choices) {
    if (choice.role != kPrediction) continue;
    const auto namesake = FindTask(by_names, choice.task);
    tasks.push_back(namesake == by_names.end() ? FoundTask() : *namesake);
    tasks.back().name = choice.task;
  }
  if (tasks.empty()) {
    tasks = std::move(by_names);
    std::erase_if(tasks, [](const FoundTask& task) { return task.columns[kPrediction].empty(); });
  }
  if (tasks.empty()) return tasks;
  std::partition(choices.begin(), choices.end(), [](const Choice& choice) { return !choice.task.empty(); });
  std::set<std::pair<const FoundTask*, size_t>> chosen;
  for (const Choice& choice : choices) {
    if (!choice.task.empty()) {
      const auto task = FindTask(tasks, choice.task);
      if (task == tasks.end()) {
        return Refusal("--%s-column names the task %s, which has no prediction; add --prediction-column TASK=COLUMN",
                       kRoles[choice.role], Quoted(choice.task));
      }
      task->columns[choice.role] = {choice.column};
      chosen.emplace(&*task, choice.role);
      continue;
    }
    for (FoundTask& task : tasks) {
      if (chosen.contains({&task, choice.role})) continue;
      std::vector<size_t>& own = task.columns[choice.role];
      if (tasks.size() > 1 && !own.empty()) {
        return Refusal("--%s-column is for every task, but %s has its own column %s; write it as TASK=COLUMN",
                       kRoles[choice.role], Quoted(task.name), Quoted(columns[own[0]]));
      }
      own = {choice.column};
    }
  }
  return tasks;
}

// The others are named as `first` is, with their class in place of its final 0. `first` may be their list.
absl::StatusOr<std::vector<size_t>> FindClassScores(const Names& columns, size_t first, uint32_t classes) {
  first = FindColumn(columns, columns[first] + "_0", "").value_or(first);
  if (!columns[first].ends_with('0')) {
    return Refusal("a multiclass task has a column for each class; name that of class 0, such as score_0, not %s",
                   Quoted(columns[first]));
  }
  const std::string stem = columns[first].substr(0, columns[first].size() - 1);
  std::vector<size_t> found = {first};
  while (found.size() < classes) {
    const std::string purpose = absl::StrFormat("for class %d of %d", found.size(), classes);
    CLIENT_ASSIGN_OR_RETURN(column, FindColumn(columns, stem + std::to_string(found.size()), purpose));
    found.push_back(column);
  }
  const absl::StatusOr<size_t> surplus = FindColumn(columns, stem + std::to_string(classes), "");
  if (classes == 0 || !surplus.ok()) return found;
  return Refusal("column %s is one more than %d classes have; raise --classes", Quoted(columns[*surplus]), classes);
}

absl::StatusOr<TaskRoles> CheckTask(FoundTask task, const Names& columns, const ColumnChoices& flags) {
  if (task.columns[kLabel].empty() && flags.has_ranks(task.name)) task.columns[kLabel] = task.columns[kPrediction];
  const std::optional<uint32_t> classes = flags.classes_of(task.name);
  for (const std::vector<size_t>& found : task.columns) CLIENT_RETURN_IF_ERROR(CheckSingle(columns, found));
  for (const size_t role : {kPrediction, kLabel}) {
    if (!task.columns[role].empty()) continue;
    const size_t present = std::ranges::find_if_not(task.columns, &std::vector<size_t>::empty)->front();
    const std::string prefix = task.name == kDefaultTask ? "" : task.name + "_";
    const std::string wanted = prefix + std::string(kRoles[role]) + (classes && role == kPrediction ? "_0" : "");
    if (role == kPrediction && FindColumn(columns, wanted + "_0", "").ok()) {
      return Refusal("column %s looks like the score of a class; add --kind %smulticlass and --classes COUNT",
                     Quoted(wanted + "_0"), prefix.empty() ? "" : task.name + "=");
    }
    return Refusal(
        "column %s has no %s to go with it; say which columns to read with --prediction-column, --label-column and "
        "--weight-column. The columns are %s",
        Quoted(columns[present]), Quoted(wanted), Listed(columns));
  }
  if (!IsUtf8(task.name)) return Refusal("the task name %s is not UTF-8 text; %s", Quoted(task.name), kEncodingAdvice);
  TaskRoles roles{.name = task.name, .predictions = task.columns[kPrediction], .label = task.columns[kLabel][0]};
  if (!task.columns[kWeight].empty()) roles.weight = task.columns[kWeight][0];
  if (classes) {
    CLIENT_ASSIGN_OR_RETURN(scores, FindClassScores(columns, roles.predictions[0], *classes));
    roles.predictions = scores;
  }
  return roles;
}

absl::Status FindInputs(const ColumnChoices& flags, ColumnRoles& roles) {
  for (const InputChoice& input : flags.inputs) {
    const char* purpose = input.segment_by    ? "to segment by"
                          : input.example_ids ? "for the example ids"
                          : input.session     ? "for the sessions (METRIC:session=COLUMN selects another)"
                                              : "for a metric's input";
    CLIENT_ASSIGN_OR_RETURN(column, FindColumn(roles.columns, input.name, purpose));
    roles.inputs.push_back(column);
  }
  return absl::OkStatus();
}

absl::Status ChoosePositiveLabels(const Names& texts, std::vector<TaskRoles>& tasks) {
  std::string shared;
  for (const std::string& text : texts) {
    const size_t equals = text.find('=');
    const auto task = std::ranges::find_if(tasks, [&](const TaskRoles& one) {
      return equals != std::string::npos && NormalName(one.name) == NormalName(text.substr(0, equals));
    });
    std::string& label = task == tasks.end() ? shared : task->positive_label;
    if (!label.empty()) return Refusal("--positive-label is given twice for one task; write each as TASK=LABEL");
    label = Trimmed(std::string_view(text).substr(task == tasks.end() ? 0 : equals + 1));
    if (label.empty()) return Refusal("--positive-label names no label; an empty one is missing");
  }
  for (TaskRoles& task : tasks) {
    if (task.positive_label.empty()) task.positive_label = shared;
  }
  return absl::OkStatus();
}

// An input may be a task's own column, but one such as "age_label" does not start a task.
bool IsOnlyInputs(const FoundTask& task, const std::vector<size_t>& inputs) {
  if (!task.columns[kPrediction].empty() && !task.columns[kLabel].empty()) return false;
  return std::ranges::all_of(task.columns, [&](const std::vector<size_t>& found) {
    return found.empty() || std::ranges::count(inputs, found[0]) > 0;
  });
}

void FindUses(const ColumnChoices& flags, ColumnRoles& roles) {
  roles.uses.resize(roles.columns.size());
  const auto use = [&](size_t column, bool as_text = false) {
    roles.uses[column] = std::max(roles.uses[column], as_text ? Use::kText : Use::kNumber);
  };
  if (roles.key) use(*roles.key, /*as_text=*/true);
  for (size_t input = 0; input < roles.inputs.size(); ++input) use(roles.inputs[input], flags.inputs[input].integer);
  for (const TaskRoles& task : roles.tasks) {
    for (const size_t column : task.predictions) use(column);
    use(task.label, !task.positive_label.empty() && !FiniteNumber(task.positive_label));
    if (task.weight) use(*task.weight);
  }
  for (size_t column = 0; column < roles.columns.size(); ++column) {
    if (roles.uses[column] == Use::kNone && !roles.columns[column].empty())
      roles.unused.push_back(roles.columns[column]);
  }
}

}  // namespace

std::string NormalName(std::string_view name) {
  const std::string lower = absl::AsciiStrToLower(std::string(name));
  return absl::StrJoin(absl::StrSplit(lower, absl::ByAnyChar(" \t\r\n"), absl::SkipEmpty()), "_");
}

std::string Listed(const Names& names) {
  constexpr size_t kMostShown = 20;
  Names shown;
  for (size_t i = 0; i < std::min(names.size(), kMostShown); ++i) shown.push_back(Quoted(names[i]));
  if (names.size() > kMostShown) shown.emplace_back("...");
  const bool foreign = std::ranges::any_of(names, [](const std::string& name) { return !IsUtf8(name); });
  return absl::StrJoin(shown, ", ") + (foreign ? absl::StrFormat(" (not all UTF-8; %s)", kEncodingAdvice) : "");
}

bool NamesAnyRole(std::span<const std::string_view> cells) {
  return std::ranges::any_of(cells, [](std::string_view cell) { return MeaningOf(cell).has_value(); });
}

absl::StatusOr<ColumnRoles> ParseColumnRoles(std::span<const std::string_view> header, const ColumnChoices& flags) {
  ColumnRoles roles{.columns = {header.begin(), header.end()}};
  Names& columns = roles.columns;
  while (!columns.empty() && columns.back().empty()) columns.pop_back();
  roles.own_columns = columns.size();
  if (columns.empty()) return Refusal("it has no columns; expected prediction and label");
  for (const auto& [name, cell] : flags.partition) {
    if (std::ranges::count(columns, NormalName(name), NormalName) > 0) continue;
    columns.push_back(name);
    roles.partition_cells.push_back(cell);
  }
  CLIENT_ASSIGN_OR_RETURN(choices, FindChoices(columns, flags));
  // The name of a column that a flag takes, such as the key "age_label", means nothing.
  std::set<size_t> taken;
  for (const Choice& choice : choices) taken.insert(choice.column);
  const absl::StatusOr<size_t> key = FindColumn(columns, flags.key, "to group by");
  if (key.ok()) taken.insert(roles.key.emplace(*key));

  const absl::Status inputs = FindInputs(flags, roles);

  absl::StatusOr<std::vector<FoundTask>> tasks = TasksByNames(columns, taken, flags);
  if (choices.empty()) std::erase_if(*tasks, [&](const FoundTask& task) { return IsOnlyInputs(task, roles.inputs); });
  if (!choices.empty()) tasks = ApplyChoices(*std::move(tasks), choices, columns);
  if (!tasks.ok()) return tasks.status();
  if (tasks->empty()) {
    return Refusal(
        "expected a header with the columns prediction and label, or TASK_prediction and TASK_label, but found %s%s",
        Listed(columns), kColumnAdvice);
  }
  if (!flags.key.empty() && !key.ok()) return key.status();
  CLIENT_RETURN_IF_ERROR(inputs);
  for (const FoundTask& found : *tasks) {
    CLIENT_ASSIGN_OR_RETURN(task, CheckTask(found, columns, flags));
    roles.tasks.push_back(std::move(task));
  }
  CLIENT_RETURN_IF_ERROR(ChoosePositiveLabels(flags.positive_labels, roles.tasks));
  FindUses(flags, roles);
  return roles;
}

}  // namespace recmeter::client
