#pragma once

// Windows and evaluations of any plan. The host scores the tasks that have queries, and the engine gets a stand-in for
// each: a probability task without metrics, whose rows it counts as it does any others.

#include <memory>

#include "metrics/engine.h"

namespace recmeter {

// What the engine gets of a plan.
Plan EnginePlan(Plan plan);

// As Engine's functions, which they only call if no task has queries.
absl::StatusOr<std::unique_ptr<Window>> OpenWindowOn(Engine& engine, const Plan& plan);
absl::StatusOr<std::unique_ptr<Evaluation>> OpenEvaluationOn(Engine& engine, const Plan& plan);

}  // namespace recmeter
