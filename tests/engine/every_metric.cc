#include "tests/engine/every_metric.h"

#include <random>
#include <string>

#include "absl/strings/str_cat.h"
#include "metrics/families/catalogue.h"
#include "metrics/query_kinds.h"
#include "tests/engine/random_rows.h"

namespace recmeter::test {
namespace {

constexpr uint32_t kClasses = 3;

std::vector<std::string> Selections(TaskKind kind) {
  std::vector<std::string> selections;
  for (const Metric& metric : MetricsByName()) {
    if ((metric.kinds & KindBit(kind)) == 0) continue;
    std::string& selection = selections.emplace_back(metric.name);
    const bool segmented = metric.per == Per::kSegment;
    for (const std::string& argument : Words(metric.arguments)) {
      if (argument == "input") selection += segmented ? ":input=segment:num_groups=5" : ":input=price";
      if (argument == "k") selection += ":k=2";
    }
    if (!HasSessions(metric.recipe)) continue;
    const std::string plain = selection;
    for (const std::string ids : {"global", "per_batch"}) {
      selections.push_back(absl::StrCat(plain, ":session_ids=", ids, ":name=", std::string(metric.name), "_", ids));
    }
  }
  return selections;
}

template <typename T>
ColumnView Part(Dtype dtype, const std::vector<T>& values, int64_t begin, int64_t count) {
  return {dtype, std::as_bytes(std::span(values).subspan(begin, count))};
}

}  // namespace

EveryMetric::EveryMetric() {
  std::vector<TaskConfig> tasks;
  for (const TaskKind kind : {TaskKind::kProbability, TaskKind::kLogit, TaskKind::kRegression}) {
    tasks.push_back({std::string(KindName(kind)), kind, Selections(kind)});
  }
  tasks.push_back({"class", TaskKind::kMulticlass, {}, kClasses});
  const std::vector<SliceColumn> slice_columns = {{"segment", {"segment"}},
                                                  {"segment*session_id", {"segment", "session_id"}}};
  selection = Select(tasks, Keys::kPresent, slice_columns).value();
  selection.plan.window_rows = kWindowRows;

  rows_ = RandomRows({{{}, {.kind = TaskKind::kLogit}, {}}, kWindowRows}, {.rows = kRows,
                                                                           .scores = Scores::kBfloat16,
                                                                           .weights = Weights::kModerate,
                                                                           .ignored_share = 0.02,
                                                                           .groups = 300});
  std::mt19937 random(1);
  for (int64_t row = 0; row < kRows; ++row) {
    sessions_.push_back(row / 23);
    segments_.push_back(static_cast<int64_t>(random() % 5));
    classes_.push_back(static_cast<float>(random() % kClasses));
    for (uint32_t i = 0; i < kClasses; ++i) scores_.push_back(static_cast<float>(random() % 4));
  }
  for (const TaskRows& task : rows_.tasks) {
    std::vector<double>& wide = wide_predictions_.emplace_back();
    for (const float prediction : task.predictions) {
      wide.push_back(prediction * (1.0 - 1e-10 * static_cast<double>(random() % 8)));
    }
  }
}

BatchView EveryMetric::View(int64_t begin, int64_t count) const {
  BatchView view = rows_.View(begin, begin + count);
  for (size_t task = 0; count % 1000 == 0 && task < view.tasks.size(); ++task) {
    view.tasks[task].predictions = Part(Dtype::kFloat64, wide_predictions_[task], begin, count);
  }
  view.tasks.push_back({Part(Dtype::kFloat32, scores_, begin * kClasses, count * kClasses),
                        Part(Dtype::kFloat32, classes_, begin, count)});
  view.inputs = {{"session_id", Part(Dtype::kInt64, sessions_, begin, count)},
                 {"segment", Part(Dtype::kInt64, segments_, begin, count)},
                 {"price", Part(Dtype::kFloat32, scores_, begin, count)}};
  return view;
}

}  // namespace recmeter::test
