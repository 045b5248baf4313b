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

// Some steps as one attempt made them.
struct Stint {
  uint64_t attempt = 0;
  Steps steps;

  bool IsLeftBehindBy(const Interval& later) const {
    return attempt < later.attempt && steps.last >= later.steps->first;
  }
};

Stint StintOf(const Interval* one) { return {one->attempt, *one->steps}; }
Stint StintOf(const Spike* one) { return {one->attempt, one->steps}; }

// One line of training, in which each step comes once. An attempt that goes back to an earlier step takes over from
// there.
struct Course {
  Intervals intervals;
  std::vector<const Spike*> spikes;
  bool was_left = false;
};

// The latest, or the latest that has `stint`.
Course CourseThrough(const std::optional<Stint>& stint, const Intervals& all, std::vector<const Spike*> spikes) {
  Course course{.spikes = std::move(spikes)};
  for (const Interval* one : all) {
    if (!course.intervals.empty() && StintOf(course.intervals.back()).IsLeftBehindBy(*one)) {
      course.was_left = stint && stint->IsLeftBehindBy(*one);
      if (course.was_left) {
        std::erase_if(course.spikes, [&](const Spike* spike) { return spike->attempt >= one->attempt; });
        break;
      }
      const auto is_left = [&](const auto* earlier) { return StintOf(earlier).IsLeftBehindBy(*one); };
      std::erase_if(course.intervals, is_left);
      std::erase_if(course.spikes, is_left);
    }
    course.intervals.push_back(one);
  }
  return course;
}

// A spike keeps its own sums, so it stands in for the steps once thinning has mixed them with many others.
const Spike* ChooseSpike(const std::optional<Steps>& asked, const std::optional<Period>& covering,
                         const std::vector<const Spike*>& spikes) {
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
  for (const Spike* spike : spikes) {
    if (fits(spike->steps) && (worst == nullptr || spike->Rise() > worst->Rise())) worst = spike;
  }
  return worst;
}

// Where the steps were last made or, without any, where the worst spike was.
std::optional<Stint> FindStint(const std::optional<Steps>& asked, const Intervals& all,
                               const std::vector<const Spike*>& spikes) {
  if (const Intervals covering = asked ? Covering(all, *asked) : Intervals(); !covering.empty()) {
    return StintOf(covering.back());
  }
  const Spike* const spike = ChooseSpike(asked, std::nullopt, spikes);
  return spike != nullptr ? std::optional(StintOf(spike)) : std::nullopt;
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
  Intervals own_intervals;
  for (const Interval& one : intervals) {
    if (one.steps && task < one.tasks.size()) own_intervals.push_back(&one);
  }
  std::vector<const Spike*> own_spikes;
  for (const Spike& one : spikes) {
    if (one.task == task) own_spikes.push_back(&one);
  }
  const std::optional<Stint> stint = FindStint(asked.steps, own_intervals, own_spikes);
  const Course course = CourseThrough(stint, own_intervals, std::move(own_spikes));
  const Intervals& all = course.intervals;
  std::optional<Period> after = asked.steps ? SumUp(Covering(all, *asked.steps), task) : std::nullopt;
  const Spike* const spike = ChooseSpike(asked.steps, after, course.spikes);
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
  if (stint && course.was_left) periods.left_attempt = stint->attempt;
  for (const Interval* one : std::span(earlier).last(std::min(earlier.size(), kEarlierIntervals))) {
    periods.earlier.push_back(&one->tasks[task].sums);
  }
  return std::optional(std::move(periods));
}

}  // namespace recmeter::server
