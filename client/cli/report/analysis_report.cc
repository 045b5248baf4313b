#include "client/cli/report/analysis_report.h"

#include <algorithm>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "client/cli/draw/plot.h"
#include "client/cli/report/json.h"
#include "client/cli/report/reading.h"
#include "client/cli/report/table.h"
#include "client/core/kinds.h"
#include "client/core/trainer/text.h"

namespace recmeter::client {
namespace {

// From TASK_KIND_PROBABILITY on.
constexpr std::string_view kKindLetters = "plsrcmqk";
static_assert(kKindLetters.size() == v1::TaskKind_MAX);

std::string KindLetters(const v1::MetricInfo& metric) {
  std::string letters;
  for (int kind = v1::TASK_KIND_PROBABILITY; kind <= v1::TaskKind_MAX; ++kind) {
    const auto has = [kind](const auto& kinds) { return std::count(kinds.begin(), kinds.end(), kind) > 0; };
    const char letter = kKindLetters[kind - 1];
    letters += has(metric.default_kinds()) ? absl::ascii_toupper(letter) : has(metric.kinds()) ? letter : '-';
  }
  return letters;
}

void AddMetric(const v1::MetricInfo& metric, Table& table) {
  const char* const scopes = !metric.window() ? kLifetime : metric.lifetime() ? "both" : kWindow;
  table.AddRow({metric.name(), KindLetters(metric), scopes, metric.summary()});
  const auto add_detail = [&](const std::string& text) { table.AddRow({"", "", "", "  " + text}); };
  for (const v1::ArgumentInfo& argument : metric.arguments()) {
    add_detail(":" + argument.name() + (argument.has_default_value() ? "=" + argument.default_value() : "=(required)"));
  }
  if (metric.needs_grouping_keys()) add_detail("needs grouping keys");
  if (!metric.selected_by().empty()) add_detail("also selected by " + absl::StrJoin(metric.selected_by(), ", "));
}

Plot PlotOf(const char* title, const char* y_name, const char* x_name, const char* if_empty) {
  return {.title = Line(title, Style::kBold).Add(absl::StrCat("  ", y_name), Style::kDim),
          .x_name = x_name,
          .series = {{}},
          .if_empty = if_empty};
}

// What a model without skill draws, or one that is calibrated.
void AddReference(Plot& plot, PlotPoint from, PlotPoint to) {
  plot.series.push_back({.points = {from, to}, .style = Style::kDim, .dotted = true});
}

std::vector<Plot> PlotsOf(const google::protobuf::RepeatedPtrField<v1::CurveBucket>& buckets) {
  const v1::CurveBucket& all = *buckets.rbegin();
  Plot roc = PlotOf("ROC", "true positive rate", "fpr", "undefined (one class)");
  if (all.has_true_positive_rate() && all.has_false_positive_rate()) {
    std::vector<PlotPoint>& points = roc.series[0].points = {{0, 0}};
    for (const auto& bucket : buckets) points.push_back({bucket.false_positive_rate(), bucket.true_positive_rate()});
    AddReference(roc, {0, 0}, {1, 1});
  }

  Plot precision = PlotOf("precision-recall", "precision", "recall", "undefined (no positives)");
  if (all.has_true_positive_rate()) {
    for (const auto& bucket : buckets) {
      precision.series[0].points.push_back({bucket.true_positive_rate(), bucket.precision()});
    }
    AddReference(precision, {0, all.precision()}, {1, all.precision()});
  }

  const bool has_means = all.has_mean_prediction();
  Plot calibration = PlotOf("calibration", "mean label", has_means ? "pred" : "score", "no finite score");
  std::vector<PlotPoint>& means = calibration.series[0].points;
  for (const auto& bucket : buckets) {
    means.push_back({has_means ? bucket.mean_prediction() : bucket.threshold(), bucket.mean_label()});
  }
  if (has_means) AddReference(calibration, {means.back().x, means.back().x}, {means[0].x, means[0].x});
  return {roc, precision, calibration};
}

// As many side by side as have room.
std::string Tiled(const std::vector<Plot>& plots, Size terminal, const Appearance& appearance) {
  constexpr int kGap = 3;
  constexpr int kLeastWidth = 34;
  const int count = static_cast<int>(plots.size());
  const int across = std::clamp((terminal.width + kGap) / (kLeastWidth + kGap), 1, count);
  const int width = std::clamp((terminal.width + kGap) / across - kGap, kLeastPlotSize.width, 60);
  // At these two heights, an axis from 0 to 1 has round steps and no row to spare.
  constexpr int kTall = 14;
  constexpr int kShort = 9;
  const int bands = (count + across - 1) / across;
  const int height = bands * (kTall + 1) + 2 <= terminal.height ? kTall : kShort;
  std::string text;
  for (int first = 0; first < count; first += across) {
    Lines lines(height);
    for (int index = first; index < std::min(first + across, count); ++index) {
      const Lines drawn = Draw(plots[index], {width, height});
      for (int row = 0; row < height; ++row) lines[row].Add(drawn[row]).Add(Repeated(" ", kGap));
    }
    text += "\n";
    for (const Line& line : lines) text += line.Render(appearance) + "\n";
  }
  return text;
}

Json MetricJson(const v1::MetricInfo& metric) {
  Json json = ObjectOf(metric, {"name", "summary", "family", {"scopes", Json::array()}});
  if (metric.window()) json["scopes"].push_back(kWindow);
  if (metric.lifetime()) json["scopes"].push_back(kLifetime);
  const auto kind_name = [](int kind) { return KindName(static_cast<v1::TaskKind>(kind)); };
  json["kinds"] = ArrayOf(metric.kinds(), kind_name);
  json["default_kinds"] = ArrayOf(metric.default_kinds(), kind_name);
  json["needs_grouping_keys"] = metric.needs_grouping_keys();
  json["arguments"] = ByName(metric.arguments(), [](const v1::ArgumentInfo& argument) {
    return argument.has_default_value() ? Json(argument.default_value()) : Json();
  });
  json["selected_by"] = ArrayOf(metric.selected_by());
  return json;
}

Json BucketJson(const v1::CurveBucket& bucket) {
  return ObjectOf(bucket, {"threshold", "weight", "mean_prediction", "mean_label", "true_positive_rate",
                           "false_positive_rate", "precision"});
}

}  // namespace

std::string CatalogueText(std::span<const v1::MetricInfo> catalogue) {
  Table table({"metric", "kinds", "scopes", "value, and arguments with their defaults"}, /*text_columns=*/4);
  for (const v1::MetricInfo& metric : catalogue) AddMetric(metric, table);
  std::vector<std::string> kinds;
  for (int kind = v1::TASK_KIND_PROBABILITY; kind <= v1::TaskKind_MAX; ++kind) {
    kinds.push_back(absl::StrFormat("%c %s", kKindLetters[kind - 1], KindName(static_cast<v1::TaskKind>(kind))));
  }
  return absl::StrCat(table.Render(), "\nkinds: ", absl::StrJoin(kinds, ", "),
                      "\nA capital marks a default. Select as in --metrics default,precision:threshold=0.75\n");
}

std::string CurvesPlots(std::span<const v1::GetCurvesResponse> tasks, const std::string& scope, Size terminal,
                        const Appearance& appearance) {
  std::string text;
  for (const v1::GetCurvesResponse& task : tasks) {
    if (!text.empty()) text += "\n";
    absl::StrAppendFormat(&text, "task %s: %s%s%s, %s\n", Quoted(task.task()), Counted(task.window_rows(), "row"),
                          scope,
                          task.sampled_rows() > 0 ? ", drawn from a sample of " + WithCommas(task.sampled_rows()) : "",
                          task.buckets().empty() ? "none that counts" : Counted(task.buckets_size(), "bucket"));
    if (!task.buckets().empty()) text += Tiled(PlotsOf(task.buckets()), terminal, appearance);
  }
  return text;
}

std::string CatalogueJson(std::span<const v1::MetricInfo> catalogue) {
  return JsonLine({{"metrics", ArrayOf(catalogue, MetricJson)}});
}

std::string CurvesJson(const std::string& run, std::span<const v1::GetCurvesResponse> tasks) {
  Json json = Json::object();
  for (const v1::GetCurvesResponse& task : tasks) {
    json[task.task()] = ObjectOf(task, {"sequence", "window_rows", {"buckets", ArrayOf(task.buckets(), BucketJson)}});
    if (task.sampled_rows() > 0) json[task.task()]["sampled_rows"] = task.sampled_rows();
  }
  return JsonLine({{"run", run}, {"tasks", json}});
}

}  // namespace recmeter::client
