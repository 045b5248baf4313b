#pragma once

// The values of the scope `interval`, and the names of its parts.

#include <string>
#include <string_view>
#include <vector>

#include "metrics/analysis.h"
#include "server/model/interval.h"
#include "server/model/run_progress.h"

namespace recmeter::server {

// As readers get the count: a grade is valid for a task that has a graded metric.
int64_t InvalidRowsIn(const TaskPlan& task, const RowSums& sums);

// Those that suit the task's kind.
std::vector<NamedValue> IntervalValues(const Plan& plan, size_t task, const RowSums& sums);

// The same with the worst step.
std::vector<NamedValue> IntervalValues(const Plan& plan, size_t task, const Interval& interval);

// The names of all that it can give.
std::vector<std::string_view> IntervalNames(const Plan& plan, size_t task);

// Whether a reader who asks for `wanted` ("ne" or "interval.ne") gets the value of that name.
bool MatchesInterval(std::string_view wanted, std::string_view name);

// False only for a part from a damaged history.
inline bool IsPartOf(const Part& part, const RunSchema& schema) {
  return part.column >= Part::kRanks && part.column < std::ssize(schema.slice_columns());
}

// Such as "rank=3", "rank=8-15" or "country=DE". A slice without a name goes by its value.
std::string NameOf(const Part& part, const RunProgress& run);

}  // namespace recmeter::server
