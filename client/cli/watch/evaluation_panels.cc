#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "client/cli/watch/panels.h"
#include "client/core/trainer/text.h"

namespace recmeter::client {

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
