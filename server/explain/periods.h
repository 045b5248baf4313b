#pragma once

// Which of a history's sums an explanation compares.

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "server/model/interval.h"

namespace recmeter::server {

struct StepsToExplain {
  std::optional<Steps> steps;     // Unset means the task's worst spike.
  std::optional<Steps> baseline;  // Unset means as many steps just before, or those that the spike rose above.
};

// INVALID_ARGUMENT for a range that runs backwards.
absl::Status CheckSteps(const StepsToExplain& asked);

struct Period {
  Steps steps;
  Breakdown sums;
};

struct Periods {
  Period before;
  Period after;
  std::vector<const Breakdown*> earlier;  // As in Evidence. They point into the intervals.
  std::optional<uint64_t> left_attempt;   // That of `after`, if a later one has gone back to before its steps.
};

// Nothing if the task's worst spike is asked for and it has none. FAILED_PRECONDITION, saying what the history has, if
// that lacks the steps. The intervals are oldest first. Steps that several attempts made are those of the last of them.
absl::StatusOr<std::optional<Periods>> ChoosePeriods(const StepsToExplain& asked, uint32_t task,
                                                     std::span<const Interval> intervals,
                                                     std::span<const Spike> spikes);

}  // namespace recmeter::server
