#pragma once

// Invalid rows count for no metric, so a fault that makes them, such as a rank that predicts NaN, moves none.

#include <optional>

#include "metrics/plan.h"
#include "server/model/interval.h"

namespace recmeter::server {

struct InvalidRise {
  // Of the rows that are not masked.
  double share_before = 0;
  double share_after = 0;
  std::optional<Part> part;  // The rank or slice that has most of the rise, if one stands out.
};

// Nothing unless the share of invalid rows at least doubled, and rose by more than noise.
std::optional<InvalidRise> FindInvalidRise(const TaskPlan& task, const Breakdown& before, const Breakdown& after);

}  // namespace recmeter::server
