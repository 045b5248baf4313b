#include "client/cli/report/history_report.h"

#include <algorithm>
#include <cmath>
#include <set>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "client/cli/report/table.h"
#include "client/core/trainer/text.h"

namespace recmeter::client {
namespace {

// One of each scope and metric that the newest point has, with a metric's scopes side by side.
std::vector<const Value*> ValueColumns(const Readings& history) {
  std::vector<const Value*> columns;
  if (history.empty()) return columns;
  std::set<std::string> seen;
  for (const TaskReading& task : history.back()->tasks) {
    for (const std::string& metric : task.Metrics()) {
      for (const char* scope : {kWindow, kLifetime}) {
        const Value* value = task.Find(scope, metric);
        if (value != nullptr && seen.insert(value->Name()).second) columns.push_back(value);
      }
    }
  }
  return columns;
}

// Spreadsheets run a cell that starts like a formula, quoted or not, unless an apostrophe comes first.
std::string CsvCell(const std::string& name) {
  const std::string text = Printable(name);
  const std::string_view start = std::string_view(text).substr(std::min(text.find_first_not_of(' '), text.size()));
  constexpr std::string_view kFormulaStarts[] = {"=", "+", "-", "@", "＝", "＋", "－", "＠"};
  const bool formula =
      std::ranges::any_of(kFormulaStarts, [&](std::string_view sign) { return start.starts_with(sign); });
  return absl::StrCat(formula ? "\"'" : "\"", absl::StrReplaceAll(text, {{"\"", "\"\""}}), "\"");
}

}  // namespace

Plot CurvesOf(const Readings& history, const std::string& task, const std::string& metric, std::string_view scope,
              double share) {
  const bool by_step = IsByStep(history);
  const auto x_of = [by_step](const Reading& point) { return static_cast<double>(by_step ? *point.step : point.rows); };
  Plot plot{.title = Line(metric, Style::kBold), .x_name = by_step ? "step" : "rows", .whole_x = true};
  if (history.empty()) return plot;
  const double last_x = x_of(*history.back());
  const double first_x = share < 1 ? last_x - share * (last_x - x_of(*history.front())) : -INFINITY;

  for (const std::string name : {kWindow, kLifetime}) {
    const Value* newest = history.back()->Find(task, name, metric);
    if (newest == nullptr || (!scope.empty() && scope != name)) continue;
    if (!newest->number) plot.if_empty = absl::StrCat("undefined (", CauseOf(newest->undefined), ")");
    Series series{
        .name = name, .style = name == kWindow ? Style::kFirst : Style::kSecond, .dotted = !plot.series.empty()};
    for (const auto& reading : history) {
      if (x_of(*reading) < first_x) continue;
      const Value* value = reading->Find(task, name, metric);
      series.points.push_back({x_of(*reading), value == nullptr ? NAN : value->number.value_or(NAN)});
    }
    plot.series.push_back(std::move(series));
  }
  return plot;
}

std::string HistoryText(const Readings& history) {
  const std::vector<const Value*> columns = ValueColumns(history);
  std::vector<std::string> headings = {"task", "time", "step", "rows"};
  for (const Value* column : columns) headings.push_back(column->Name());
  Table table(headings, /*text_columns=*/2);
  for (const TaskReading& task : history.back()->tasks) {
    for (const auto& reading : history) {
      std::vector<std::string> row = {task.name,
                                      absl::FormatTime("%m-%d %H:%M:%S", reading->time, absl::LocalTimeZone()),
                                      reading->step ? WithCommas(*reading->step) : "-", WithCommas(reading->rows)};
      for (const Value* column : columns) {
        const Value* value = reading->Find(task.name, column->scope, column->metric);
        row.push_back(value == nullptr ? "" : value->number ? NumberText(*value) : "undefined");
      }
      table.AddRow(row);
    }
  }
  return table.Render();
}

std::string HistoryPlots(const Readings& history, Size terminal, const Appearance& appearance) {
  std::vector<Plot> plots;
  for (const TaskReading& task : history.back()->tasks) {
    for (const std::string& metric : task.Metrics()) {
      Plot& plot = plots.emplace_back(CurvesOf(history, task.name, metric));
      plot.title = Line(Abbreviated(task.name, terminal.width / 3) + " ").Add(plot.title);
    }
  }
  return Stacked(plots, terminal, appearance);
}

std::string HistoryCsv(const Readings& history) {
  const std::vector<const Value*> columns = ValueColumns(history);
  // The name comes first, where its quotes also hold for a spreadsheet that splits at semicolons.
  std::string text = "task,time,attempt,step,rows,invalid_rows,dropped_rows";
  for (const Value* column : columns) {
    const bool bare = std::ranges::all_of(column->metric, [](char c) { return absl::ascii_isalnum(c) || c == '_'; });
    absl::StrAppend(&text, ",", bare ? column->Name() : CsvCell(column->Name()));
  }
  text += "\n";
  for (const auto& reading : history) {
    for (const TaskReading& task : reading->tasks) {
      absl::StrAppend(&text, CsvCell(task.name), ",", TimeText(reading->time), ",", reading->attempt, ",",
                      reading->step ? absl::StrCat(*reading->step) : "", ",", reading->rows, ",", task.invalid_rows,
                      ",", reading->dropped_rows);
      for (const Value* column : columns) {
        const Value* value = task.Find(column->scope, column->metric);
        absl::StrAppend(&text, ",", value != nullptr && value->number ? ExactText(*value->number) : "");
      }
      text += "\n";
    }
  }
  return text;
}

}  // namespace recmeter::client
