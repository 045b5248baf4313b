#include "client/cli/report/comparison_report.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "client/cli/report/json.h"
#include "client/cli/report/table.h"
#include "client/cli/report/text_report.h"
#include "client/cli/report/words.h"
#include "client/core/trainer/text.h"
#include "client/files/column_roles.h"

namespace recmeter::client {
namespace {

std::string Verdict(const v1::Difference& difference) {
  if (!difference.has_low()) return "";
  if (difference.low() <= 0 && difference.high() >= 0) return "unclear";
  const bool lower_is_better = difference.name() == "ne";
  return (difference.high() < 0) == lower_is_better ? "B" : "A";
}

// `headings` are those of the text columns before the metric.
Table DifferenceTable(std::vector<std::string> headings) {
  const size_t text_columns = headings.size() + 1;
  headings.insert(headings.end(), {"metric", "A", "B", "B - A", "95% interval", "better"});
  return {headings, text_columns};
}

void AddDifferences(const std::vector<std::string>& start,
                    const google::protobuf::RepeatedPtrField<v1::Difference>& differences, bool judge, Table& table) {
  for (const v1::Difference& one : differences) {
    const bool defined = one.difference().result_case() == v1::MetricValue::kValue;
    std::string interval = defined ? ValueText(one.standard_error()) : "";
    if (one.has_low()) interval = absl::StrCat(SignedText(one.low()), " to ", SignedText(one.high()));
    std::vector<std::string> row = start;
    row.insert(row.end(), {one.name(), ValueText(one.a()), ValueText(one.b()),
                           defined ? SignedText(one.difference().value()) : "", interval, judge ? Verdict(one) : ""});
    table.AddRow(row);
  }
}

std::string SideText(const std::string& run, const v1::Snapshot& side) {
  return absl::StrCat("run ", Quoted(run), side.has_step() ? " at step " + WithCommas(side.step()) : "");
}

std::string IdsText(const v1::ExampleIds& ids, const std::string& what) {
  constexpr int kMostShown = 3;
  const auto first = ids.examples().begin();
  return absl::StrCat(Counted(ids.count(), "id"), " ", what, ids.count() > kMostShown ? " (such as " : " (",
                      absl::StrJoin(first, first + std::min(ids.examples_size(), kMostShown), ", "), ")");
}

// With a `task`, only as far as they concern that one.
std::vector<std::string> UnmatchedIds(const v1::CompareEvaluationsResponse& join, const std::string* task) {
  std::vector<std::string> gaps;
  if (join.only_a().count() > 0) gaps.push_back(IdsText(join.only_a(), "only in A"));
  if (join.only_b().count() > 0) gaps.push_back(IdsText(join.only_b(), "only in B"));
  for (const v1::TaskComparison& one : join.tasks()) {
    if (one.differing().count() == 0 || (task != nullptr && *task != one.name())) continue;
    gaps.push_back(IdsText(one.differing(), "whose label, weight or validity differs in task " + Quoted(one.name())));
  }
  return gaps;
}

std::vector<std::string> SideGaps(const v1::CompareEvaluationsResponse& join) {
  std::vector<std::string> gaps;
  for (const auto& [name, side] : {std::pair("A", &join.a()), std::pair("B", &join.b())}) {
    if (const std::string own = Gaps(FromProto(*side), kWindow); !own.empty())
      gaps.push_back(absl::StrCat("in ", name, ": ", own));
  }
  return gaps;
}

Json DifferencesJson(const google::protobuf::RepeatedPtrField<v1::Difference>& differences) {
  return ByName(differences, [](const v1::Difference& one) {
    return ObjectOf(one, {"a", "b", "difference", "standard_error", "low", "high", "undefined"});
  });
}

Json IdsJson(const v1::ExampleIds& ids) { return ObjectOf(ids, {"count", {"examples", ArrayOf(ids.examples())}}); }

Json SliceComparisonJson(const v1::SliceComparison& slice) {
  Json json = ObjectOf(slice, {"column", "value", {"name", NullIfEmpty(slice.name())}, "rows", "units"});
  json["metrics"] = DifferencesJson(slice.differences());
  return json;
}

Json TaskComparisonJson(const v1::TaskComparison& task) {
  return {{"rows", task.rows()},
          {"units", task.units()},
          {"differing", IdsJson(task.differing())},
          {"metrics", DifferencesJson(task.differences())},
          {"slices", ArrayOf(task.slices(), SliceComparisonJson)},
          {"omitted_slices", task.omitted_slices()}};
}

}  // namespace

std::string ComparisonText(const std::string& subject, const std::string& scope, const std::string& task_a,
                           const std::string& task_b, const v1::CompareTasksResponse& comparison) {
  Table table = DifferenceTable({});
  AddDifferences({}, comparison.differences(), comparison.differing_rows() == 0, table);
  return absl::StrFormat("%s: %s%s; A is task %s, B is task %s\n\n%s\nThe intervals take %s as independent.\n", subject,
                         Counted(comparison.window_rows(), "row"), scope, Quoted(task_a), Quoted(task_b),
                         table.Render(), Counted(comparison.units(), comparison.clustered() ? "group" : "row"));
}

std::string JoinGaps(const v1::CompareEvaluationsResponse& join, const std::string& task) {
  std::vector<std::string> gaps = UnmatchedIds(join, &task);
  std::ranges::move(SideGaps(join), std::back_inserter(gaps));
  return absl::StrJoin(gaps, "; ");
}

std::vector<std::string> JoinNotes(const v1::CompareEvaluationsResponse& join) {
  std::vector<std::string> notes;
  for (const std::string& tasks : UnmatchedTasks(join)) notes.push_back("left out: " + tasks);
  for (const std::string& ids : UnmatchedIds(join, nullptr)) notes.push_back("left out: " + ids);
  for (const std::string& gap : SideGaps(join)) notes.push_back("incomplete: " + gap);
  return notes;
}

std::vector<std::string> UnmatchedTasks(const v1::CompareEvaluationsResponse& join) {
  std::vector<std::string> sides;
  for (const auto& [name, tasks] : {std::pair("A", &join.tasks_only_a()), std::pair("B", &join.tasks_only_b())}) {
    if (tasks->empty()) continue;
    sides.push_back(absl::StrFormat("%s only in %s (%s)", Counted(tasks->size(), "task"), name,
                                    Listed(std::vector(tasks->begin(), tasks->end()))));
  }
  return sides;
}

std::string JoinText(const std::string& run_a, const std::string& run_b, const v1::CompareEvaluationsResponse& join) {
  Table tasks = DifferenceTable({"task"});
  Table slices = DifferenceTable({"task", "segment", "rows"});
  std::string notes;
  int64_t units = 0;
  for (const v1::TaskComparison& task : join.tasks()) {
    units = std::max(units, task.units());
    AddDifferences({task.name()}, task.differences(), /*judge=*/true, tasks);
    for (const v1::SliceComparison& slice : task.slices()) {
      const std::string name = slice.name().empty() ? absl::StrCat(slice.value()) : slice.name();
      AddDifferences({task.name(), name, WithCommas(slice.rows())}, slice.differences(), /*judge=*/true, slices);
    }
    if (task.omitted_slices() > 0) {
      absl::StrAppend(&notes, "not shown: ", Counted(task.omitted_slices(), "further segment"), " of task ",
                      Quoted(task.name()), "\n");
    }
    if (task.differences().empty() || !IsFault(task.differences(0).difference().undefined())) continue;
    absl::StrAppend(&notes, "undefined in task ", Quoted(task.name()), ": ",
                    Printable(task.differences(0).difference().undefined()), "\n");
  }
  for (const std::string& note : JoinNotes(join)) absl::StrAppend(&notes, note, "\n");
  return absl::StrFormat(
      "evaluation %s: %s in both; A is %s, B is %s\n\n%s%s\n%sThe intervals take %s as independent.\n",
      Quoted(join.b().evaluation().name()), Counted(join.shared_ids(), "id"), SideText(run_a, join.a()),
      SideText(run_b, join.b()), tasks.Render(), slices.empty() ? "" : "\n" + slices.Render(), notes,
      Counted(units, join.clustered() ? "group" : "row"));
}

std::string ComparisonJson(const std::string& run, const std::string& task_a, const std::string& task_b,
                           const v1::CompareTasksResponse& comparison) {
  Json json = {{"run", run}, {"task_a", task_a}, {"task_b", task_b}};
  json.update(ObjectOf(comparison, {"sequence", "window_rows", "clustered", "units", "differing_rows"}));
  json["metrics"] = DifferencesJson(comparison.differences());
  return JsonLine(json);
}

std::string JoinJson(const std::string& run_a, const std::string& run_b, const v1::CompareEvaluationsResponse& join) {
  return JsonLine({{"run_a", run_a},
                   {"run_b", run_b},
                   {"a", EvaluationFacts(join.a())},
                   {"b", EvaluationFacts(join.b())},
                   {"shared_ids", join.shared_ids()},
                   {"only_a", IdsJson(join.only_a())},
                   {"only_b", IdsJson(join.only_b())},
                   {"tasks_only_a", ArrayOf(join.tasks_only_a())},
                   {"tasks_only_b", ArrayOf(join.tasks_only_b())},
                   {"clustered", join.clustered()},
                   {"tasks", ByName(join.tasks(), TaskComparisonJson)}});
}

}  // namespace recmeter::client
