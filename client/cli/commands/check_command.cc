#include <algorithm>
#include <memory>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/time/clock.h"
#include "client/cli/commands/commands.h"
#include "client/cli/report/comparison_report.h"
#include "client/cli/report/words.h"
#include "client/core/trainer/status_macros.h"
#include "client/core/trainer/text.h"

namespace recmeter::client {
namespace {

struct Evidence {
  Reading reading;
  // Why it is too old, if so.
  std::string staleness;
  // With a baseline.
  v1::CompareEvaluationsResponse join;
  Reading compared;
};

// The join's values under the names that conditions have for them.
Reading ComparedValues(const v1::CompareEvaluationsResponse& join) {
  Reading reading;
  for (const v1::TaskComparison& task : join.tasks()) {
    std::vector<Value> values;
    for (const v1::Difference& one : task.differences()) {
      const auto add = [&](const char* part, const v1::MetricValue& value) -> Value& {
        values.push_back(FromProto(value, one.name().c_str()));
        values.back().metric = part;
        return values.back();
      };
      add("a", one.a());
      add("b", one.b());
      add("difference", one.difference());
      add("standard_error", one.standard_error());
      add("low", one.standard_error()).number = one.has_low() ? std::optional(one.low()) : std::nullopt;
      add("high", one.standard_error()).number = one.has_high() ? std::optional(one.high()) : std::nullopt;
    }
    for (const auto& [name, count] :
         {std::pair("shared", join.shared_ids()), std::pair("only_a", join.only_a().count()),
          std::pair("only_b", join.only_b().count()), std::pair("differing", task.differing().count())}) {
      values.push_back({.scope = "ids", .metric = name, .number = static_cast<double>(count), .is_count = true});
    }
    reading.tasks.emplace_back(task.name(), std::move(values), 0);
  }
  return reading;
}

// Such a task fails every condition that is about it.
void AddUnmatched(const google::protobuf::RepeatedPtrField<std::string>& tasks, const std::string& run, Reading& to) {
  const auto part = std::make_shared<const Reading>(Reading{
      .fault = "only run " + Quoted(run) + " has this task; to do without it, name the others, as in TASK.auc.low",
      .is_missing = true});
  for (const std::string& task : tasks) to.tasks.emplace_back(task, std::vector<Value>(), 0).part = part;
}

std::string Staleness(const char* event, absl::Duration idle, absl::Duration max_idle) {
  if (idle <= max_idle) return "";
  return absl::StrFormat("stale: %s %s ago, and --max-idle is %s", event, RoughDuration(idle),
                         absl::FormatDuration(max_idle));
}

absl::StatusOr<Evidence> Gather(const Arguments& arguments) {
  CLIENT_ASSIGN_OR_RETURN(client, Client::Create(arguments.connection));
  if (arguments.evaluation) {
    CLIENT_ASSIGN_OR_RETURN(result, client.GetEvaluation(arguments.run, {.name = *arguments.evaluation}));
    Evidence evidence{.reading = FromProto(result)};
    evidence.staleness =
        Staleness("the evaluation was sealed", absl::Now() - evidence.reading.time, arguments.max_idle);
    if (!arguments.baseline) return evidence;
    // The tasks of a spread run's missing daemon fail by themselves.
    Arguments present = arguments;
    std::vector<TaskReading> missing;
    for (const TaskReading& task : evidence.reading.tasks) {
      if (evidence.reading.Covering(task).is_missing) missing.push_back(task);
      if (task.Find(kWindow, "auc") != nullptr || task.Find(kWindow, "ne") != nullptr)
        present.tasks.push_back(task.name);
    }
    CLIENT_ASSIGN_OR_RETURN(join, JoinEvaluations(client, missing.empty() ? arguments : present, *arguments.baseline,
                                                  arguments.run, /*with_slices=*/false));
    evidence.compared = ComparedValues(join);
    evidence.compared.tasks.insert(evidence.compared.tasks.end(), missing.begin(), missing.end());
    evidence.compared.tasks_elsewhere = static_cast<uint32_t>(
        std::max<int64_t>(evidence.reading.tasks_elsewhere, join.shared_tasks() - std::ssize(evidence.compared.tasks)));
    AddUnmatched(join.tasks_only_a(), *arguments.baseline, evidence.compared);
    AddUnmatched(join.tasks_only_b(), arguments.run, evidence.compared);
    evidence.join = std::move(join);
    return evidence;
  }
  CLIENT_ASSIGN_OR_RETURN(run, FindRun(client, arguments.run));
  CLIENT_ASSIGN_OR_RETURN(snapshot, client.GetSnapshot(arguments.run, {.run_id = run.run_id()}));
  return Evidence{FromProto(snapshot), run.has_idle()
                                           ? Staleness("the last batch came", FromProto(run.idle()), arguments.max_idle)
                                           : "stale: the run has had no batch"};
}

// Why the number of `subject` settles nothing, if so.
std::string Doubt(const Arguments& arguments, const Evidence& evidence, const Condition& condition,
                  const Subject& subject, double number) {
  if (!evidence.staleness.empty()) return evidence.staleness;
  // A run's counts are right whatever it has lost, and are how a script puts a limit on that.
  if (!arguments.allow_incomplete && (!subject.value.scope.empty() || evidence.reading.is_evaluation)) {
    std::string gaps;
    if (!condition.NeedsBaseline()) {
      gaps = Gaps(subject.part ? *subject.part : evidence.reading, subject.value.scope);
    } else if (!subject.value.is_count) {
      gaps = JoinGaps(evidence.join, subject.task);
    }
    if (!gaps.empty()) return absl::StrCat("incomplete: ", gaps, "; --allow-incomplete judges it anyway");
  }
  if (!condition.HoldsFor(number) || condition.HoldsAround(number, subject.error)) return "";
  return absl::StrCat("too close: it may be off by ", ExactText(subject.error));
}

}  // namespace

absl::StatusOr<ExitCode> Check(const Arguments& arguments) {
  if (std::ranges::any_of(arguments.conditions, &Condition::NeedsBaseline) != arguments.baseline.has_value()) {
    Note(arguments.baseline ? "no condition is about the baseline; add one such as 'auc.low > -0.001'"
                            : "a condition such as 'auc.low > -0.001' needs --baseline RUN and --evaluation NAME");
    return kExitUsage;
  }
  if (arguments.baseline == arguments.run) {
    Note("run " + Quoted(arguments.run) + " never differs from itself; give --baseline another run");
    return kExitUsage;
  }
  CLIENT_ASSIGN_OR_RETURN(evidence, Gather(arguments));
  std::string report;
  bool any_false = false;
  bool any_unknown = false;
  for (const Condition& condition : arguments.conditions) {
    CLIENT_ASSIGN_OR_RETURN(subjects,
                            condition.SubjectsIn(condition.NeedsBaseline() ? evidence.compared : evidence.reading));
    for (const Subject& subject : subjects) {
      const Value& value = subject.value;
      const std::string doubt = value.number ? Doubt(arguments, evidence, condition, subject, *value.number) : "";
      const bool known = value.number && doubt.empty();
      const bool holds = known && condition.HoldsFor(*value.number);
      any_unknown = any_unknown || !known;
      any_false = any_false || (known && !holds);
      // Every digit, since rounding could make a failure look like a pass.
      std::string found = value.number ? ExactText(*value.number) : absl::StrCat("undefined (", value.undefined, ")");
      if (!doubt.empty()) absl::StrAppend(&found, " (", doubt, ")");
      absl::StrAppend(&report, holds ? "ok    " : "FAIL  ",
                      Printable(absl::StrCat(subject.name, " ", condition.Requirement(), ": it is ", found)), "\n");
    }
  }
  CLIENT_RETURN_IF_ERROR(Print(report));
  return any_false ? kExitConditionFalse : any_unknown ? kExitUndefined : kExitOk;
}

}  // namespace recmeter::client
