#pragma once

// From the metrics that a run names to what its engine computes and its readers get.

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "metrics/metric.h"
#include "metrics/plan.h"

namespace recmeter {

struct TaskConfig {
  std::string name;
  TaskKind kind = TaskKind::kProbability;
  std::vector<std::string> metrics;  // Empty means the defaults.
  uint32_t classes = 0;
  std::optional<double> positive_label;
};

// What a run is sliced by: one integer input, or a cross of several.
struct SliceColumn {
  std::string name;  // Such as "country*device".
  std::vector<std::string> inputs;
};

// One value of a task's snapshots.
struct Selected {
  const Metric* metric;
  Scope scope;
  std::string stem;  // The name, less any number of a class or a segment.
  std::string name;
  int32_t accumulator = -1;  // Of the plan, if the metric has one.
  uint32_t bin = 0;
  bool has_window = true;  // Whether the task has a window value of this name.

  Depth depth() const;

  // Whether a reader who asks for `wanted` ("auc", "window.auc" or "lifetime.auc") gets it.
  bool Matches(std::string_view wanted) const;
  // An empty list wants everything.
  bool MatchesAny(std::span<const std::string> wanted) const;

  // The totals are of `plan`, and at least as deep as depth().
  Value Evaluate(const Plan& plan, const Totals& totals, size_t task) const;
};

enum class Keys : uint8_t {
  kPresent,
  kAbsent,      // Naming a metric that needs them is an error.
  kNotThisTime  // Such a metric is left out.
};

struct Selection {
  Plan plan;                                 // Without its window_rows.
  std::vector<std::vector<Selected>> tasks;  // In the catalogue's order.
};

// INVALID_ARGUMENT, naming the task, for a metric that is unknown, has wrong arguments or does not suit it.
absl::StatusOr<Selection> Select(std::span<const TaskConfig> tasks, Keys keys,
                                 const std::vector<SliceColumn>& slice_columns = {});

// Whether the task names a metric that needs grouping keys.
bool NamesGroupedMetric(const TaskConfig& task);

}  // namespace recmeter
