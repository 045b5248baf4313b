#include "server/explain/periods.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"

namespace recmeter::server {
namespace {

constexpr size_t kEarlierIntervals = 16;

using Intervals = std::vector<const Interval*>;

// Steps may be any int64, so these are not integers.
double Length(Steps steps) { return static_cast<double>(steps.last) - static_cast<double>(steps.first) + 1; }
double Overlap(Steps a, Steps b) {
  const Steps both{std::max(a.first, b.first), std::min(a.last, b.last)};
  return both.first <= both.last ? std::max(Length(both), 1.0) : 0;
}

std::string Spelled(Steps steps) { return absl::StrCat(steps.first, ":", steps.last); }

// Without one at an end that only touches the range, since it would dilute the others.
Intervals Covering(Intervals intervals, Steps range) {
  std::erase_if(intervals, [&](const Interval* one) {
    return 4 * Overlap(*one->steps, range) < std::min(Length(*one->steps), Length(range));
  });
  return intervals;
}

std::optional<Period> SumUp(const Intervals& intervals, uint32_t task) {
  if (intervals.empty()) return std::nullopt;
  Period period{.steps = *intervals.front()->steps};
  for (const Interval* one : intervals) {
    period.steps = period.steps.Spanning(*one->steps);
    period.sums.Add(one->tasks[task].sums);
  }
  return period;
}

// A spike keeps its own sums, so it stands in for the steps once thinning has mixed them with many others.
const Spike* ChooseSpike(const std::optional<Steps>& asked, const std::optional<Period>& covering, uint32_t task,
                         std::span<const Spike> spikes) {
  if (asked && covering && Length(covering->steps) < 2 * Length(*asked)) return nullptr;
  // One of the two lies mostly in the other, and the spike comes closer to the steps than the intervals do.
  const auto fits = [&](Steps steps) {
    if (!asked) return true;
    const double overlap = Overlap(steps, *asked);
    const double least_likeness = covering ? Length(*asked) / Length(covering->steps) : 0.5;
    return 2 * overlap >= std::min(Length(steps), Length(*asked)) &&
           overlap >= least_likeness * std::max(Length(steps), Length(*asked));
  };
  const Spike* worst = nullptr;
  for (const Spike& spike : spikes) {
    if (spike.task == task && fits(spike.steps) && (worst == nullptr || spike.Rise() > worst->Rise())) worst = &spike;
  }
  return worst;
}

absl::Status Lacks(const std::string& what, const Intervals& all) {
  if (all.empty()) {
    return absl::FailedPreconditionError(
        "the run's history has no sums by step; it gets them from a job's training rows, not from files or "
        "evaluations, and not with --history-interval-ms 0");
  }
  return absl::FailedPreconditionError(absl::StrCat("the run's history has no ", what, "; it has the steps ",
                                                    Spelled({all.front()->steps->first, all.back()->steps->last})));
}

}  // namespace

absl::Status CheckSteps(const StepsToExplain& asked) {
  for (const std::optional<Steps>& range : {asked.steps, asked.baseline}) {
    if (!range || range->first <= range->last) continue;
    return absl::InvalidArgumentError(absl::StrCat("the steps ", Spelled(*range), " end before they begin"));
  }
  return absl::OkStatus();
}

absl::StatusOr<std::optional<Periods>> ChoosePeriods(const StepsToExplain& asked, uint32_t task,
                                                     std::span<const Interval> intervals,
                                                     std::span<const Spike> spikes) {
  Intervals all;
  for (const Interval& one : intervals) {
    if (one.steps && task < one.tasks.size()) all.push_back(&one);
  }
  std::optional<Period> after = asked.steps ? SumUp(Covering(all, *asked.steps), task) : std::nullopt;
  const Spike* const spike = ChooseSpike(asked.steps, after, task, spikes);
  if (spike != nullptr) after = Period{spike->steps, spike->during};
  if (!after && !asked.steps && !all.empty()) return std::optional<Periods>();
  if (!after) return Lacks(asked.steps ? "steps " + Spelled(*asked.steps) : "steps", all);

  const Steps steps = after->steps;
  const int64_t first = std::min(steps.first, asked.steps.value_or(steps).first);
  Intervals earlier = all;
  std::erase_if(earlier, [&](const Interval* one) { return one->steps->last >= first; });
  std::optional<Period> before;
  if (asked.baseline) {
    Intervals apart = Covering(all, *asked.baseline);
    std::erase_if(apart, [&](const Interval* one) { return Overlap(*one->steps, steps) > 0; });
    before = SumUp(apart, task);
    if (!before) return Lacks(absl::StrCat("steps ", Spelled(*asked.baseline), " apart from ", Spelled(steps)), all);
  } else if (spike != nullptr) {
    before = Period{spike->steps_before, spike->before};
  } else {
    auto begin = earlier.end();
    for (double length = 0; begin != earlier.begin() && length < Length(steps);) length += Length(*(*--begin)->steps);
    before = SumUp({begin, earlier.end()}, task);
    if (!before) return Lacks(absl::StrCat("steps before ", Spelled(steps), " to serve as the baseline"), all);
  }
  Periods periods{.before = *std::move(before), .after = *std::move(after)};
  for (const Interval* one : std::span(earlier).last(std::min(earlier.size(), kEarlierIntervals))) {
    periods.earlier.push_back(&one->tasks[task].sums);
  }
  return std::optional(std::move(periods));
}

}  // namespace recmeter::server
