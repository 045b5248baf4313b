#pragma once

// The entries of the catalogue, family by family.

#include <vector>

#include "metrics/metric.h"

namespace recmeter {

// Those that are formulas of TaskTotals, the defaults of a binary task among them.
std::vector<Metric> CoreMetrics();
std::vector<Metric> AdditiveMetrics();
std::vector<Metric> PerSegmentMetrics();
std::vector<Metric> PerBatchMetrics();
std::vector<Metric> SortedWindowMetrics();
std::vector<Metric> QueryMetrics();

}  // namespace recmeter
