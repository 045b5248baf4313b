#pragma once

// The table of metrics, and the kinds of task that they suit.

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "metrics/metric.h"

namespace recmeter {

// Snapshots list their values in this order.
std::span<const Metric> Catalogue();

// Whether `name` is the metric's own or one of its aliases.
bool Selects(std::string_view name, const Metric& metric);

// The first entry of each name that has a summary, with the kinds, scopes and arguments of the others added. The
// metrics of queries count as having names of their own.
std::vector<Metric> MetricsByName();

// The metric's name or, for one of queries, such as "recall@k".
std::string ListedName(const Metric& metric);

std::vector<TaskKind> ListKinds(Kinds kinds);
std::string_view FamilyName(Family family);

// The words of a text that has single spaces between them.
std::vector<std::string> Words(std::string_view text);

}  // namespace recmeter
