#include "client/cli/commands/condition.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "client/cli/report/words.h"
#include "client/core/trainer/text.h"
#include "client/files/column_roles.h"

namespace recmeter::client {
namespace {

constexpr const char* kSigns = "<>=!";
constexpr const char* kInvalidRows = "invalid_rows";

const std::map<std::string, int64_t Reading::*> kRunCounts = {{"rows", &Reading::rows},
                                                              {"window_rows", &Reading::window_rows},
                                                              {"dropped_rows", &Reading::dropped_rows},
                                                              {"refused_rows", &Reading::refused_rows},
                                                              {"late_rows", &Reading::late_rows}};

const std::set<std::string> kDifferenceParts = {"a", "b", "difference", "standard_error", "low", "high"};
const std::map<std::string, std::set<std::string>> kComparedValues = {
    {"auc", kDifferenceParts}, {"ne", kDifferenceParts}, {"ids", {"shared", "only_a", "only_b", "differing"}}};

Value Count(int64_t count) { return {.number = static_cast<double>(count), .is_count = true}; }

std::string Trimmed(const std::string& text) { return std::string(absl::StripAsciiWhitespace(text)); }

Subject SubjectOf(const Reading& reading, const TaskReading& task, const Value& value) {
  Subject subject{.name = task.name + "." + value.Name(), .value = value, .task = task.name, .part = task.part};
  const Value* bound = task.Find(value.scope, value.metric + "_error_bound");
  if (bound == nullptr || bound->number.value_or(0) == 0) return subject;
  // While the window holds every row, it has the same value without the histogram's error.
  const Reading& covered = reading.Covering(task);
  const Value* exact = covered.rows == covered.window_rows ? task.Find(kWindow, value.metric) : nullptr;
  if (exact != nullptr && exact->number) {
    subject.value.number = exact->number;
  } else {
    subject.error = *bound->number;
  }
  return subject;
}

}  // namespace

absl::StatusOr<Condition> Condition::Parse(const std::string& text) {
  const auto mistake = [&](const std::string& problem) {
    return absl::InvalidArgumentError(absl::StrCat("the condition ", Quoted(text), " ", problem));
  };
  const size_t last_sign = text.find_last_of(kSigns);
  if (last_sign == std::string::npos) {
    return mistake("has no comparison; put it in quotes for the shell, as in 'click.window.auc >= 0.72'");
  }
  const size_t first_sign = text.find_last_not_of(kSigns, last_sign) + 1;
  Condition condition;
  condition.comparison_ = text.substr(first_sign, last_sign + 1 - first_sign);
  if (!std::set<std::string>{"<", "<=", ">", ">=", "==", "!="}.contains(condition.comparison_)) {
    return mistake("compares with " + Quoted(condition.comparison_) + "; use <, <=, >, >=, == or !=");
  }
  const std::string bound = absl::StrReplaceAll(text.substr(last_sign + 1), {{"_", ""}});
  if (!absl::SimpleAtod(bound, &condition.bound_) || !std::isfinite(condition.bound_)) {
    return mistake("must end in a number, such as 0.72 or 1e6");
  }
  if (!condition.ParseName(text.substr(0, first_sign))) {
    return mistake(
        "must start with TASK.window.METRIC, TASK.lifetime.METRIC, TASK.invalid_rows, rows, window_rows, dropped_rows, "
        "refused_rows or late_rows, or for --baseline with such as TASK.auc.low");
  }
  return condition;
}

bool Condition::ParseName(const std::string& name) {
  const std::string dotted = "." + Trimmed(name);
  metric_ = Trimmed(name);
  if (kRunCounts.contains(metric_)) return true;
  size_t task_end = std::string::npos;
  const size_t last_dot = dotted.rfind('.');
  const size_t dot_before = last_dot == 0 ? 0 : dotted.rfind('.', last_dot - 1);
  const auto compared = kComparedValues.find(dotted.substr(dot_before + 1, last_dot - dot_before - 1));
  if (last_dot > 0 && compared != kComparedValues.end() && compared->second.contains(dotted.substr(last_dot + 1))) {
    task_end = dot_before;
    scope_ = compared->first;
    metric_ = dotted.substr(last_dot + 1);
  } else if (dotted.ends_with(std::string(".") + kInvalidRows)) {
    task_end = last_dot;
    metric_ = kInvalidRows;
  } else {
    // Tasks and metrics may both have dots, so the last scope divides them.
    for (const std::string scope : {kWindow, kLifetime}) {
      const size_t found = dotted.rfind("." + scope + ".");
      if (found == std::string::npos || (!scope_.empty() && found < task_end)) continue;
      task_end = found;
      scope_ = scope;
      metric_ = dotted.substr(found + scope.size() + 2);
    }
  }
  if (task_end == std::string::npos) return false;
  if (task_end > 0) task_ = name.substr(0, name.find(dotted[1]) + task_end - 1);  // With its leading spaces.
  return true;
}

absl::StatusOr<std::vector<Subject>> Condition::SubjectsIn(const Reading& reading) const {
  if (scope_.empty() && metric_ != kInvalidRows) {
    const auto missing = std::ranges::find_if(reading.parts, &Reading::is_missing);
    const Value count =
        missing == reading.parts.end() ? Count(reading.*kRunCounts.at(metric_)) : Value{.undefined = (*missing)->fault};
    return std::vector<Subject>{{metric_, count}};
  }
  const TaskReading* named = reading.Find(task_);
  if (named == nullptr) named = reading.Find(Trimmed(task_));
  if (named == nullptr && !task_.empty()) {
    std::vector<std::string> names;
    for (const TaskReading& task : reading.tasks) names.push_back(task.name);
    if (reading.tasks_elsewhere > 0)
      return absl::NotFoundError(absl::StrCat("this daemon has no task ", Quoted(task_), ", but ", Elsewhere(reading)));
    return absl::NotFoundError(absl::StrCat("the run has no task ", Quoted(task_), "; it has ", Listed(names)));
  }
  const std::string asked = scope_.empty() ? metric_ : scope_ + "." + metric_;
  std::vector<Subject> subjects;
  std::set<std::string> known;
  for (const TaskReading& task : reading.tasks) {
    if (named != nullptr && named != &task) continue;
    if (task.part && task.part->is_missing) {
      subjects.push_back({task.name + "." + asked, {.undefined = task.part->fault}});
      continue;
    }
    if (scope_.empty())
      subjects.push_back({.name = task.name + "." + asked, .value = Count(task.invalid_rows), .part = task.part});
    if (const Value* value = task.Find(scope_, metric_)) {
      subjects.push_back(SubjectOf(reading, task, *value));
    }
    for (const Value& value : task.values()) known.insert(value.Name());
  }
  if (named == nullptr && reading.tasks_elsewhere > 0) subjects.push_back({asked, {.undefined = Elsewhere(reading)}});
  if (!subjects.empty()) return subjects;
  constexpr size_t kMostNamed = 100;
  const bool more = known.size() > kMostNamed;
  if (more) known.erase(std::next(known.begin(), kMostNamed), known.end());
  return absl::NotFoundError(absl::StrCat(named == nullptr ? "the run" : "task " + Quoted(named->name), " has no ",
                                          Quoted(asked), "; it has ", absl::StrJoin(known, ", "), more ? ", ..." : ""));
}

bool Condition::NeedsBaseline() const { return kComparedValues.contains(scope_); }

bool Condition::HoldsFor(double number) const {
  if (number < bound_) return comparison_[0] == '<' || comparison_ == "!=";
  if (number > bound_) return comparison_[0] == '>' || comparison_ == "!=";
  return number == bound_ && comparison_.ends_with('=') && comparison_ != "!=";
}

bool Condition::HoldsAround(double number, double error) const {
  const double low = number - error;
  const double high = number + error;
  return HoldsFor(low) && HoldsFor(high) && HoldsFor(std::clamp(bound_, low, high));
}

std::string Condition::Requirement() const { return absl::StrCat(comparison_, " ", ExactText(bound_)); }

}  // namespace recmeter::client
