#include "client/cli/report/history_report.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "client/cli/report/table.h"
#include "client/cli/report/words.h"
#include "client/core/trainer/text.h"

namespace recmeter::client {
namespace {

// One of each scope and metric that the newest point has, with a metric's window and lifetime side by side. Those of
// the interval come last.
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
  for (const TaskReading& task : history.back()->tasks) {
    for (const Value& value : task.values()) {
      if (seen.insert(value.Name()).second) columns.push_back(&value);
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

Plot CurvesOf(const Readings& history, std::span<const TaskSpike> spikes, const std::string& task,
              const std::string& metric, const std::vector<std::string_view>& scopes, double share) {
  const bool by_step = IsByStep(history);
  const auto x_of = [by_step](const Reading& point) { return static_cast<double>(by_step ? *point.step : point.rows); };
  Plot plot{.title = Line(metric, Style::kBold), .x_name = by_step ? "step" : "rows", .whole_x = true};
  if (history.empty()) return plot;
  const double last_x = x_of(*history.back());
  const double first_x = share < 1 ? last_x - share * (last_x - x_of(*history.front())) : -INFINITY;

  for (const std::string_view name : scopes) {
    const Style style = name == kWindow ? Style::kFirst : name == kLifetime ? Style::kSecond : Style::kPlain;
    Series series{.name = std::string(name), .style = style, .dotted = name == kLifetime && !plot.series.empty()};
    for (const auto& reading : history) {
      const Value* value = reading->Find(task, name, metric);
      if (value == nullptr || value->unread || x_of(*reading) < first_x) continue;
      series.points.push_back({x_of(*reading), value->number.value_or(NAN)});
      if (!value->number) plot.if_empty = absl::StrCat("undefined (", CauseOf(value->undefined), ")");
    }
    if (!series.points.empty()) plot.series.push_back(std::move(series));
  }
  for (const auto& [its_task, spike] : spikes) {
    if (!by_step || its_task != task) continue;
    plot.flags.push_back({static_cast<double>(spike.first_step()), static_cast<double>(spike.last_step())});
  }
  return plot;
}

std::string HistoryText(const Readings& history) {
  const std::vector<const Value*> columns = ValueColumns(history);
  std::vector<std::string> headings = {"task", "time", "step", "rows"};
  for (const Value* column : columns) headings.push_back(column->Name());
  Table table(headings, /*text_columns=*/2);
  // Task by task, in the order in which they first come.
  std::map<std::string_view, size_t> places;
  std::vector<std::vector<std::pair<const Reading*, const TaskReading*>>> curves;
  for (const auto& reading : history) {
    for (const TaskReading& task : reading->tasks) {
      const auto [place, is_new] = places.try_emplace(task.name, curves.size());
      (is_new ? curves.emplace_back() : curves[place->second]).emplace_back(reading.get(), &task);
    }
  }
  for (const auto& curve : curves) {
    for (const auto& [reading, task] : curve) {
      std::vector<std::string> row = {task->name,
                                      absl::FormatTime("%m-%d %H:%M:%S", reading->time, absl::LocalTimeZone()),
                                      reading->step ? WithCommas(*reading->step) : "-", WithCommas(reading->rows)};
      for (const Value* column : columns) {
        const Value* value = task->Find(column->scope, column->metric);
        row.push_back(value == nullptr || value->unread ? "" : value->number ? NumberText(*value) : "undefined");
      }
      table.AddRow(row);
    }
  }
  return table.Render();
}

std::string HistoryPlots(const Readings& history, std::span<const TaskSpike> spikes, Size terminal,
                         const Appearance& appearance) {
  std::vector<Plot> plots;
  for (const TaskReading& task : history.back()->tasks) {
    for (const std::string& metric : task.Metrics()) {
      if (metric == "worst_step") continue;
      Plot& plot = plots.emplace_back(CurvesOf(history, spikes, task.name, metric, {kWindow, kLifetime, kInterval}));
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

std::string SpikesText(std::span<const TaskSpike> spikes) {
  if (spikes.empty()) return "";
  Table table({"spike of", "steps", "ne before", "ne"}, /*text_columns=*/2);
  for (const TaskSpike& one : spikes) {
    table.AddRow({one.task, one.Steps() + (one.spike.ongoing() ? " so far" : ""),
                  NumberText({.number = one.spike.ne_before()}), NumberText({.number = one.spike.ne()})});
  }
  return absl::StrCat("\n", table.Render(), "`recmeter explain RUN --steps A:B` looks for the cause of one.\n");
}

Readings PartsAsTasks(std::span<const v1::HistoryPoint> points) {
  Readings readings;
  for (const v1::HistoryPoint& point : points) {
    Reading reading = FromProto(point);
    reading.tasks.clear();
    for (const v1::TaskSnapshot& task : point.snapshot().tasks()) {
      const int64_t invalid_rows = FromProto(task).invalid_rows;
      for (const v1::IntervalPart& part : task.interval_parts()) {
        std::vector<Value> values;
        for (const v1::MetricValue& value : part.interval()) values.push_back(FromProto(value, kInterval));
        reading.tasks.emplace_back(task.name() + " " + part.name(), std::move(values), invalid_rows);
      }
    }
    readings.push_back(std::make_shared<Reading>(std::move(reading)));
  }
  return readings;
}

}  // namespace recmeter::client
