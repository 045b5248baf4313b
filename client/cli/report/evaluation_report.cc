#include "client/cli/report/evaluation_report.h"

#include <algorithm>
#include <cmath>
#include <memory>
#include <set>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "client/cli/report/table.h"
#include "client/cli/report/words.h"
#include "client/core/trainer/text.h"

namespace recmeter::client {
namespace {

// Each task and metric that the latest evaluation of any name has.
std::vector<std::pair<std::string, std::string>> EvaluatedValues(const EvaluationSeries& series) {
  std::vector<std::pair<std::string, std::string>> values;
  std::set<std::pair<std::string, std::string>> seen;
  for (const auto& [name, readings] : series) {
    for (const TaskReading& task : readings.back()->tasks) {
      for (const std::string& metric : task.Metrics()) {
        if (seen.emplace(task.name, metric).second) values.emplace_back(task.name, metric);
      }
    }
  }
  return values;
}

}  // namespace

EvaluationSeries SeriesOf(std::span<const v1::Snapshot> results) {
  EvaluationSeries series;
  for (const v1::Snapshot& result : results) {
    auto reading = std::make_shared<Reading>(FromProto(result));
    reading->step = result.has_step() ? std::optional(result.step()) : std::nullopt;
    series[result.evaluation().name()].push_back(std::move(reading));
  }
  return series;
}

Plot EvaluationCurves(const EvaluationSeries& series, const std::string& task, const std::string& metric) {
  const bool by_step = std::ranges::any_of(series, [](const auto& one) {
    return std::ranges::any_of(one.second, [](const auto& reading) { return reading->step.has_value(); });
  });
  Plot plot{.title = Line(metric, Style::kBold), .x_name = by_step ? "step" : "count", .whole_x = true};
  constexpr Style kStyles[] = {Style::kFirst, Style::kSecond, Style::kPlain};
  for (const auto& [name, readings] : series) {
    const size_t index = plot.series.size();
    Series line{.name = name, .style = kStyles[index % std::size(kStyles)], .dotted = index % 2 == 1};
    for (const auto& reading : readings) {
      const Value* value = reading->Find(task, kWindow, metric);
      // Among steps, only a first one can do without: it is taken to precede the training.
      if (by_step && !reading->step && reading != readings.front()) continue;
      const int64_t x = by_step ? reading->step.value_or(0) : std::ssize(line.points) + 1;
      line.points.push_back({static_cast<double>(x), value == nullptr ? NAN : value->number.value_or(NAN)});
    }
    std::ranges::stable_sort(line.points, {}, &PlotPoint::x);
    plot.series.push_back(std::move(line));
  }
  return plot;
}

std::string EvaluationTable(const EvaluationSeries& series) {
  std::vector<std::string> headings = {"evaluation", "task", "time", "step", "rows"};
  const ptrdiff_t first_metric = std::ssize(headings);
  std::set<std::string> metrics;
  for (const auto& [task, metric] : EvaluatedValues(series)) {
    if (metrics.insert(metric).second) headings.push_back(metric);
  }
  headings.emplace_back();
  Table table(headings, /*text_columns=*/3);
  for (const auto& [name, readings] : series) {
    for (const TaskReading& task : readings.back()->tasks) {
      for (const auto& reading : readings) {
        std::vector<std::string> row = {name, task.name,
                                        absl::FormatTime("%m-%d %H:%M:%S", reading->time, absl::LocalTimeZone()),
                                        reading->step ? WithCommas(*reading->step) : "-", WithCommas(reading->rows)};
        for (auto metric = headings.begin() + first_metric; metric + 1 != headings.end(); ++metric) {
          const Value* value = reading->Find(task.name, kWindow, *metric);
          row.push_back(value == nullptr ? "" : value->number ? NumberText(*value) : "undefined");
        }
        row.emplace_back(reading->incomplete ? "incomplete" : "");
        table.AddRow(row);
      }
    }
  }
  return table.Render();
}

std::string EvaluationPlots(const EvaluationSeries& series, Size terminal, const Appearance& appearance) {
  std::vector<Plot> plots;
  for (const auto& [task, metric] : EvaluatedValues(series)) {
    Plot& plot = plots.emplace_back(EvaluationCurves(series, task, metric));
    plot.title = Line(Abbreviated(task, terminal.width / 3) + " evaluated ").Add(plot.title);
  }
  return Stacked(plots, terminal, appearance);
}

}  // namespace recmeter::client
