#pragma once

#include <vector>

#include "metrics/metric.h"

namespace recmeter {

// The catalogue's entries for the tasks that have queries.
std::vector<Metric> QueryMetrics();

}  // namespace recmeter
