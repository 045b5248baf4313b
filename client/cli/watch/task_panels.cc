#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "client/cli/draw/grid.h"
#include "client/cli/report/history_report.h"
#include "client/cli/report/words.h"
#include "client/cli/watch/panels.h"
#include "client/core/trainer/text.h"

namespace recmeter::client {
namespace {

using Kind = Grid::Kind;

constexpr int kValueWidth = 8;
constexpr int kPlotGap = 3;
// A larger screen gets more plots once each can have this much.
constexpr Size kRoomyPlot = {.width = 60, .height = 12};
constexpr int kLeastPlotWidth = 34;

// An undefined value shows its reason, but for a fault's, which is long and among the alerts.
Grid::Cell CellOf(const Value* value, Style style) {
  if (value == nullptr) return {};
  if (value->number) return {NumberText(*value), style};
  return IsFault(value->undefined) ? Grid::Cell{"undefined", Style::kBad} : Grid::Cell{value->undefined, Style::kDim};
}

}  // namespace

Lines TasksPanel(const Scene& scene, Size size) {
  Grid grid;
  grid.AddColumn({"task", Kind::kName});
  std::vector<const Value*> columns;
  for (const std::string& metric : scene.metrics) {
    if (std::ssize(columns) * kValueWidth > size.width) break;
    for (const char* scope : {kWindow, kLifetime}) {
      const Value* value = scene.task->Find(scope, metric);
      if (value == nullptr) continue;
      grid.AddColumn({scene.run->OnlyEvaluates() ? metric : value->Name(), Kind::kNumber,
                      2 * static_cast<int>(columns.size()), kValueWidth});
      columns.push_back(value);
    }
  }
  grid.AddColumn({"invalid", Kind::kNumber, 3});
  const std::vector<TaskReading>& tasks = scene.run->Shown()->tasks;
  for (const TaskReading& task : tasks) {
    const bool selected = &task == scene.task;
    std::vector<Grid::Cell> cells = {{task.name, selected ? Style::kBold : Style::kPlain}};
    for (const Value* column : columns) {
      const Style as_its_curve = column->scope == kWindow ? Style::kFirst : Style::kSecond;
      cells.push_back(CellOf(task.Find(column->scope, column->metric), selected ? as_its_curve : Style::kPlain));
    }
    cells.push_back({WithCommas(task.invalid_rows), task.invalid_rows > 0 ? Style::kWarning : Style::kDim});
    grid.AddRow(std::move(cells), selected);
  }
  return grid.Draw(size.width, size.height - 1, static_cast<int>(scene.task - tasks.data()));
}

Lines ValuesPanel(const Scene& scene, Size size) {
  Grid grid;
  grid.AddColumn({"metric", Kind::kText});
  for (const char* scope : {kWindow, kLifetime}) grid.AddColumn({scope, Kind::kNumber, 0, 10});
  int chosen = 0;
  const std::vector<std::string> metrics = scene.task->Metrics();
  for (const std::string& metric : metrics) {
    const bool selected = !scene.metrics.empty() && metric == scene.metrics[0];
    if (selected) chosen = static_cast<int>(&metric - metrics.data());
    grid.AddRow({{metric, selected ? Style::kBold : Style::kPlain},
                 CellOf(scene.task->Find(kWindow, metric), Style::kFirst),
                 CellOf(scene.task->Find(kLifetime, metric), Style::kSecond)},
                selected);
  }
  return grid.Draw(size.width, size.height - 1, chosen);
}

Lines CurvesPanel(const Scene& scene, Size size, std::string_view scope, double share) {
  const auto scopes = scope.empty() ? std::vector<std::string_view>{kWindow, kLifetime} : std::vector{scope};
  return PlotsPanel(scene, size, [&](const std::string& metric) {
    Plot plot = CurvesOf(scene.run->history, scene.run->spikes, scene.task->name, metric, scopes, share);
    if (scene.run->history.empty())
      plot.if_empty = scene.run->reading->rows == 0 ? "no rows yet" : "reading the history…";
    return plot;
  });
}

Lines PlotsPanel(const Scene& scene, Size size, const std::function<Plot(const std::string& metric)>& plot_of) {
  const int metrics = static_cast<int>(scene.metrics.size());
  if (metrics == 0) return {};
  const int least_across = size.width >= 2 * kLeastPlotWidth + kPlotGap ? 2 : 1;
  const int across = std::min(std::max(size.width / kRoomyPlot.width, least_across), metrics);
  const int down = std::clamp(size.height / kRoomyPlot.height, 1, (metrics + across - 1) / across);
  const Size each = {(size.width - (across - 1) * kPlotGap) / across, (size.height + 1) / down - 1};

  Lines lines(size.height);
  for (int index = 0; index < std::min(across * down, metrics); ++index) {
    int row = index / across * (each.height + 1);
    for (const Line& line : Draw(plot_of(scene.metrics[index]), each))
      lines[row++].Add(Repeated(" ", index % across > 0 ? kPlotGap : 0)).Add(line);
  }
  return lines;
}

Line EvaluationsSummary(const Scene& scene) {
  constexpr int kMostNameCells = 24;
  Line line("evals  ", Style::kDim);
  const char* separator = "";
  for (const auto& [name, readings] : scene.run->evaluations) {
    const Reading& latest = *readings.back();
    line.Add(std::exchange(separator, " · "), Style::kDim).Add(Abbreviated(name, kMostNameCells), Style::kBold);
    if (latest.step) line.Add(" at step " + WithCommas(*latest.step));
    for (size_t index = 0; index < std::min<size_t>(scene.metrics.size(), 2); ++index) {
      const Value* value = latest.Find(scene.task->name, kWindow, scene.metrics[index]);
      if (value == nullptr) continue;
      line.Add(absl::StrCat(" ", value->metric, " "), Style::kDim)
          .Add(value->number ? NumberText(*value, 4) : "undefined");
    }
    if (latest.incomplete) line.Add(" incomplete", Style::kBad);
  }
  return line;
}

Lines EvaluationsPanel(const Scene& scene, Size size) {
  return PlotsPanel(scene, size, [&](const std::string& metric) {
    Plot plot = EvaluationCurves(scene.run->evaluations, scene.task->name, metric);
    plot.title.Add(" evaluated", Style::kDim);
    if (scene.run->evaluations.empty()) plot.if_empty = "no evaluations yet";
    return plot;
  });
}

}  // namespace recmeter::client
