#include "client/cli/report/text_report.h"

#include <algorithm>
#include <set>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/time/time.h"
#include "client/cli/report/table.h"
#include "client/cli/report/words.h"
#include "client/core/trainer/text.h"

namespace recmeter::client {
namespace {

std::string CellText(const Value* value) {
  if (value == nullptr) return "";
  if (value->number) return NumberText(*value);
  return IsFault(value->undefined) ? "undefined" : absl::StrCat("undefined (", value->undefined, ")");
}

// The daemon's order, except that a value's errors follow it.
std::vector<std::string> MetricNames(const TaskReading& task, bool exact) {
  std::vector<std::string> names = task.Metrics();
  if (exact) std::erase(names, "auc_error_bound");
  constexpr std::pair<const char*, const char*> kErrors[] = {
      {"auc", "auc_error_bound"}, {"auc", "auc_standard_error"}, {"ne", "ne_standard_error"}};
  for (const auto& [value, error] : kErrors) {
    if (std::ranges::count(names, value) > 0 && std::erase(names, error) > 0) {
      names.insert(std::ranges::find(names, value) + 1, error);
    }
  }
  return names;
}

// With a blank line after it, if there are any.
std::string ValuesText(const v1::Snapshot& snapshot) {
  // An evaluation has the same values in both scopes.
  const bool one_scope = snapshot.has_evaluation();
  Table table(one_scope ? std::vector<std::string>{"task", "metric", "value"}
                        : std::vector<std::string>{"task", "metric", "window", "lifetime"},
              /*text_columns=*/2);
  for (const TaskReading& task : FromProto(snapshot).tasks) {
    if (task.part && task.part->is_missing) {
      table.AddRow(one_scope ? std::vector<std::string>{task.name, "-", "missing"}
                             : std::vector<std::string>{task.name, "-", "missing", "missing"});
    }
    for (const std::string& name : MetricNames(task, one_scope)) {
      std::vector<std::string> row = {task.name, name, CellText(task.Find(kWindow, name)),
                                      CellText(task.Find(kLifetime, name))};
      if (one_scope) row.erase(row.begin() + (row[2].empty() ? 2 : 3));
      table.AddRow(row);
    }
  }
  return table.empty() ? "" : table.Render() + "\n";
}

// Likewise.
std::string SlicesText(const v1::Snapshot& snapshot) {
  const std::vector<std::string> headings = {"task", "segment", "rows", "auc", "ne", "calibration"};
  Table table(headings, /*text_columns=*/2);
  std::string omitted;
  for (const v1::TaskSnapshot& task : snapshot.tasks()) {
    for (const v1::Slice& slice : task.slices()) {
      std::vector<std::string> row = {task.name(), slice.name().empty() ? absl::StrCat(slice.value()) : slice.name(),
                                      WithCommas(slice.rows())};
      row.resize(headings.size());
      for (const v1::MetricValue& value : slice.window()) {
        const auto column = std::ranges::find(headings, value.name());
        if (column != headings.end()) row[column - headings.begin()] = ValueText(value);
      }
      table.AddRow(row);
    }
    if (task.omitted_slices() == 0) continue;
    absl::StrAppend(&omitted, "not shown: ", Counted(task.omitted_slices(), "further segment"), " of task ",
                    Quoted(task.name()), "\n");
  }
  return table.empty() ? "" : table.Render() + omitted + "\n";
}

std::string GapsText(const Reading& reading) {
  const std::string gaps = Gaps(reading, kLifetime);
  const std::string rest = reading.tasks_elsewhere > 0 ? Elsewhere(reading) + "\n" : "";
  if (gaps.empty()) return rest;
  return absl::StrCat(rest, "incomplete", Gaps(reading, kWindow).empty() ? " lifetime values" : "", ": ", gaps, "\n");
}

std::string WithFlags(const std::string& reason) {
  return absl::StrReplaceAll(
      reason,
      {{"kind=\"", "--kind "}, {"on_invalid=\"", "--on-invalid "}, {"\"", ""}, {"positive_label", "--positive-label"}});
}

std::string RanksText(const v1::Snapshot& snapshot) {
  Table table({"rank", "state", "step", "rows", "dropped", "idle"}, /*text_columns=*/2);
  for (const v1::RankState& rank : snapshot.ranks()) {
    const char* state = rank.connected() ? "connected" : "disconnected";
    table.AddRow({absl::StrCat(rank.rank()), rank.closed() ? "closed" : state,
                  rank.has_step() ? WithCommas(rank.step()) : "-", WithCommas(rank.rows()),
                  WithCommas(rank.dropped_rows()), DurationText(rank.idle())});
  }
  return absl::StrFormat("\nattempt %d: %d of %s joined\n%s", snapshot.attempt(), snapshot.ranks_size(),
                         Counted(snapshot.world_size(), "rank"), table.Render());
}

}  // namespace

std::string ValueText(const v1::MetricValue& value) {
  const Value plain = FromProto(value, /*scope=*/"");
  return CellText(&plain);
}

std::string LossesText(const v1::Snapshot& snapshot) {
  std::string text;
  for (const v1::TaskSnapshot& task : snapshot.tasks()) {
    const v1::InvalidRows& invalid = task.invalid_rows();
    const int64_t total = invalid.weight() + invalid.prediction() + invalid.label();
    if (total == 0) continue;
    absl::StrAppendFormat(&text, "invalid rows: %s in task %s (weight %s, prediction %s, label %s)\n",
                          WithCommas(total), Quoted(task.name()), WithCommas(invalid.weight()),
                          WithCommas(invalid.prediction()), WithCommas(invalid.label()));
  }
  if (text.empty()) text = "invalid rows: 0\n";
  absl::StrAppend(&text, "dropped rows: ", WithCommas(snapshot.dropped_rows()), "\n");
  if (snapshot.refused_batches() > 0)
    absl::StrAppend(&text, "refused rows: ", WithCommas(snapshot.refused_rows()), "\n");
  if (snapshot.late_rows() > 0) absl::StrAppend(&text, "late rows: ", WithCommas(snapshot.late_rows()), "\n");
  if (snapshot.has_example_ids()) {
    const int64_t conflicts = snapshot.conflicting_rows();
    absl::StrAppend(
        &text, "repeated ids: ", Counted(snapshot.repeated_rows(), "row"), " left out",
        conflicts == 0 ? "" : ", " + WithCommas(conflicts) + " with another label; do the ids tell examples apart?",
        "\n");
  }
  return text;
}

std::string EvaluationTitle(const std::string& run, const v1::Snapshot& result) {
  const v1::EvaluationId& id = result.evaluation();
  return absl::StrFormat("run %s, evaluation %s%s (attempt %d, ordinal %d)", Quoted(run), Quoted(id.name()),
                         result.has_step() ? " at step " + WithCommas(result.step()) : "", id.attempt(), id.ordinal());
}

std::string FaultsText(const v1::Snapshot& snapshot, Spelling spelling) {
  std::string text;
  for (const TaskReading& task : FromProto(snapshot).tasks) {
    std::set<std::string> reasons;
    for (const Value& value : task.values()) {
      if (!IsFault(value.undefined) || !reasons.insert(value.undefined).second) continue;
      absl::StrAppend(&text, "undefined in task ", Quoted(task.name), ": ",
                      Printable(spelling == Spelling::kFlags ? WithFlags(value.undefined) : value.undefined), "\n");
    }
  }
  return text;
}

std::string SnapshotText(const v1::Snapshot& snapshot, std::string_view subject, Spelling spelling) {
  std::string text = absl::StrFormat("%s: %s", subject, Counted(snapshot.rows(), "row"));
  if (!snapshot.has_evaluation()) absl::StrAppend(&text, ", ", WithCommas(snapshot.window_rows()), " in the window");
  absl::StrAppend(&text, ", ", Printable(snapshot.backend()), " backend");
  if (snapshot.age().seconds() > 0 || snapshot.age().nanos() >= 1'000'000) {
    absl::StrAppend(&text, ", up to ", DurationText(snapshot.age()), " behind");
  }
  absl::StrAppend(&text, "\n\n", ValuesText(snapshot), SlicesText(snapshot), FaultsText(snapshot, spelling),
                  LossesText(snapshot), GapsText(FromProto(snapshot)));
  if (!snapshot.has_evaluation() && !snapshot.ranks().empty()) text += RanksText(snapshot);
  return text;
}

std::string EvaluationsText(const v1::RunInfo& run) {
  if (run.evaluations().empty()) return "";
  std::set<std::string> names;
  for (const v1::EvaluationId& evaluation : run.evaluations()) names.insert(Quoted(evaluation.name()));
  return absl::StrCat("\nevaluations: ", absl::StrJoin(names, ", "), "; add --evaluation NAME to read one\n");
}

}  // namespace recmeter::client
