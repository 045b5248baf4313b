#pragma once

// When invalid rows are so many that a value of the others would mislead.

#include <optional>

#include "absl/status/status.h"
#include "metrics/analysis.h"
#include "metrics/metric.h"
#include "metrics/plan.h"

namespace recmeter {

// Why a task's values over a scope are void, in the form "cause; cure". If the value has an accumulator, the faults
// that cannot harm it are left out.
std::optional<Undefined> WhyVoid(const Plan& plan, size_t task, const Census& census,
                                 const Accumulator* accumulator = nullptr);

// FAILED_PRECONDITION if the window of a task that the question names is void.
absl::Status CheckNotVoid(const Plan& plan, const Question& question, const Totals& totals);

// Takes graded labels out of the invalid rows of a task whose every metric reads them.
void ExcuseGrades(const TaskPlan& plan, TaskTotals& totals);

}  // namespace recmeter
