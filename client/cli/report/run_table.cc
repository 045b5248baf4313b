#include "client/cli/report/run_table.h"

#include <algorithm>
#include <charconv>
#include <map>
#include <set>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/time/time.h"
#include "client/cli/report/json.h"
#include "client/cli/report/table.h"
#include "client/cli/report/text_report.h"
#include "client/cli/report/words.h"
#include "client/core/kinds.h"
#include "client/core/trainer/text.h"

namespace recmeter::client {
namespace {

constexpr const char* kIncompleteMark = "*";

// Columns that only some of the runs have, in the order in which they first appear.
class SparseColumns {
 public:
  void Set(const std::string& heading, size_t row, std::string cell) {
    if (!cells_.contains(heading)) headings_.push_back(heading);
    cells_[heading][row] = std::move(cell);
  }

  // Keeps `most` columns, first those in which the `rows` differ. Returns how many it removed.
  size_t Trim(size_t most, size_t rows) {
    if (headings_.size() <= most) return 0;
    std::stable_partition(headings_.begin(), headings_.end(), [&](const std::string& heading) {
      const auto& column = cells_[heading];
      const auto differs = [&](const auto& cell) { return cell.second != column.begin()->second; };
      return column.size() < rows || std::ranges::any_of(column, differs);
    });
    const size_t removed = headings_.size() - most;
    headings_.resize(most);
    return removed;
  }

  bool Has(const std::string& heading) const { return cells_.contains(heading); }

  void AppendHeadings(std::vector<std::string>& out) const {
    out.insert(out.end(), headings_.begin(), headings_.end());
  }

  void AppendRow(size_t row, std::vector<std::string>& out) {
    for (const std::string& heading : headings_) out.push_back(cells_[heading].try_emplace(row, "-").first->second);
  }

 private:
  std::vector<std::string> headings_;
  std::map<std::string, std::map<size_t, std::string>> cells_;
};

std::string TagText(const v1::Tag& tag) {
  if (tag.has_integer()) return absl::StrCat(tag.integer());
  if (tag.has_flag()) return tag.flag() ? "true" : "false";
  if (!tag.has_number()) return tag.has_text() ? tag.text() : "-";
  char digits[32];
  return {digits, std::to_chars(std::begin(digits), std::end(digits), tag.number(), std::chars_format::general).ptr};
}

std::string ListedText(const v1::Tag& value, bool incomplete) {
  std::string text = TagText(value);
  if (value.name() == "created") {
    text = absl::FormatTime("%F %T", absl::UnixEpoch() + absl::Seconds(value.number()), absl::LocalTimeZone());
  } else if (!value.name().starts_with("tags.")) {
    if (value.has_number()) text = absl::StrFormat("%.6f", value.number());
    if (value.has_integer()) text = WithCommas(value.integer());
  }
  return incomplete ? text + kIncompleteMark : text;
}

std::string SummaryText(const v1::EvaluationSummary& evaluation, bool names_task) {
  std::string text;
  if (!evaluation.values().empty()) {
    const v1::Tag& first = evaluation.values(0);
    text = absl::StrCat(first.name().substr(names_task ? 0 : first.name().rfind('.') + 1), " ",
                        ListedText(first, evaluation.incomplete()));
  }
  return evaluation.has_step() ? absl::StrCat(text, " at step ", WithCommas(evaluation.step())) : text;
}

std::vector<std::string> RunCells(const v1::RunInfo& run) {
  if (!run.damage().empty()) return {run.name(), "(out of service)", "-", "-", "-", "-", "-"};
  constexpr int kMostTasksShown = 4;
  const auto& tasks = run.config().tasks();
  const auto name = [](std::string* out, const v1::TaskConfig& task) { *out += task.name(); };
  return {run.name(),
          tasks.size() > kMostTasksShown ? Counted(tasks.size(), "task") : absl::StrJoin(tasks, ",", name),
          BackendName(run),
          WithCommas(run.rows()),
          WithCommas(run.config().window_rows()),
          run.world_size() > 0 ? WithCommas(run.world_size()) : "-",
          run.has_idle() ? DurationText(run.idle()) : "-"};
}

// Null, one input or a list.
Json SegmentByJson(const v1::RunConfig& config) {
  if (!config.segment_by().empty()) return config.segment_by();
  return config.segment_columns().empty() ? Json() : ArrayOf(config.segment_columns());
}

Json TagJson(const v1::Tag& tag) {
  if (tag.has_text()) return tag.text();
  if (tag.has_number()) return tag.number();
  if (tag.has_integer()) return tag.integer();
  return tag.has_flag() ? Json(tag.flag()) : Json();
}

Json TaskConfigJson(const v1::TaskConfig& task) {
  const auto name = [](const v1::MetricConfig& metric) { return metric.name(); };
  Json json = {{"kind", KindName(task.kind())}, {"metrics", ArrayOf(task.metrics(), name)}};
  if (task.classes() > 0) json["classes"] = task.classes();
  if (task.has_positive_label()) json["positive_label"] = task.positive_label();
  return json;
}

Json SummaryJson(const v1::EvaluationSummary& summary) {
  return ObjectOf(summary, {"step", "rows", "incomplete", {"values", ByName(summary.values(), TagJson)}});
}

Json RunJson(const ServedRun& served) {
  const v1::RunInfo& run = *served.run;
  const v1::RunConfig& config = run.config();
  Json json =
      ObjectOf(run, {{"run", run.name()}, "run_id", "rows", {"window", config.window_rows()}, "backend", "device"});
  json["tasks"] = ByName(config.tasks(), TaskConfigJson);
  json["inputs"] = ArrayOf(run.inputs(), [](const v1::InputInfo& input) { return input.name(); });
  json["segment_by"] = SegmentByJson(config);
  json.update(ObjectOf(run, {"attempt", "world_size", "create_time"}));
  json["idle_seconds"] = run.has_idle() ? Json(SecondsOf(run.idle())) : Json();
  json["damage"] = NullIfEmpty(run.damage());
  json["server"] = *served.server;
  json["tags"] = ByName(config.tags(), TagJson);
  json["values"] = Json::object();
  for (const v1::ListedValue& one : run.values()) json["values"][one.value().name()] = TagJson(one.value());
  json["incomplete"] = std::ranges::any_of(run.values(), &v1::ListedValue::incomplete);
  json["evaluations"] = ByName(run.latest_evaluations(), SummaryJson);
  return json;
}

}  // namespace

std::string RunsText(std::span<const ServedRun> runs, bool with_servers) {
  constexpr size_t kMostUnaskedColumns = 4;  // Of tags, and of evaluations.
  static const std::set<std::string> kAlwaysShown = {"name", "rows", "idle"};
  SparseColumns tags;
  SparseColumns evaluations;
  SparseColumns asked;
  bool any_incomplete = false;
  for (size_t row = 0; row < runs.size(); ++row) {
    for (const v1::ListedValue& listed : runs[row].run->values()) {
      if (kAlwaysShown.contains(listed.value().name())) continue;
      asked.Set(listed.value().name(), row, ListedText(listed.value(), listed.incomplete()));
      any_incomplete = any_incomplete || listed.incomplete();
    }
  }
  std::string notes;
  for (size_t row = 0; row < runs.size(); ++row) {
    const v1::RunInfo& run = *runs[row].run;
    for (const v1::Tag& tag : run.config().tags()) {
      if (!asked.Has("tags." + tag.name())) tags.Set(tag.name(), row, TagText(tag));
    }
    for (const v1::EvaluationSummary& evaluation : run.latest_evaluations()) {
      evaluations.Set(evaluation.name(), row, SummaryText(evaluation, run.config().tasks_size() > 1));
      any_incomplete = any_incomplete || evaluation.incomplete();
    }
    if (!run.damage().empty()) absl::StrAppend(&notes, Printable(run.damage()), "\n");
  }
  if (any_incomplete) absl::StrAppend(&notes, kIncompleteMark, " lacks some rows; `recmeter get RUN` says which\n");
  for (const auto& [columns, noun] : {std::pair(&tags, "more tag"), std::pair(&evaluations, "more evaluation")}) {
    if (const size_t removed = columns->Trim(kMostUnaskedColumns, runs.size()); removed > 0) {
      absl::StrAppend(&notes, Counted(static_cast<int64_t>(removed), noun), "; see --show and --json\n");
    }
  }

  std::vector<std::string> cells = {"run", "tasks", "backend", "rows", "window", "ranks", "idle"};
  if (with_servers) cells.insert(cells.begin() + 1, "server");
  for (const SparseColumns* columns : {&tags, &evaluations, &asked}) columns->AppendHeadings(cells);
  Table table(cells, /*text_columns=*/with_servers ? 4 : 3);
  for (size_t row = 0; row < runs.size(); ++row) {
    cells = RunCells(*runs[row].run);
    if (with_servers) cells.insert(cells.begin() + 1, *runs[row].server);
    for (SparseColumns* columns : {&tags, &evaluations, &asked}) columns->AppendRow(row, cells);
    table.AddRow(cells);
  }
  return notes.empty() ? table.Render() : table.Render() + "\n" + notes;
}

std::string RunsJson(std::span<const ServedRun> runs, std::span<const Listing> listings) {
  Json json = {{"runs", ArrayOf(runs, RunJson)}};
  if (listings.size() <= 1) return JsonLine(json);
  Json& failed = json["failed_servers"] = Json::array();
  for (const Listing& listing : listings) {
    if (listing.status.ok()) continue;
    failed.push_back({{"server", listing.server}, {"error", std::string(listing.status.message())}});
  }
  return JsonLine(json);
}

}  // namespace recmeter::client
