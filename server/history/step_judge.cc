#include "server/history/step_judge.h"

#include <utility>

#include "metrics/voiding.h"

namespace recmeter::server {
namespace {

// For each task, while the store takes none.
constexpr size_t kMostWaitingSpikes = 64;

}  // namespace

StepJudge::StepJudge(Plan plan)
    : plan_(std::move(plan)),
      step_(plan_.tasks.size()),
      finders_(plan_.tasks.size()),
      earlier_counts_(plan_.tasks.size()) {}

void StepJudge::Add(const BatchPlace& place, const Interval& rows) {
  open_ = place;
  for (size_t task = 0; task < step_.size(); ++task) step_[task].Add(rows.tasks[task].sums);
}

void StepJudge::End(Interval& point) {
  const BatchPlace place = std::exchange(open_, std::nullopt).value_or(BatchPlace());
  if (place.attempt != attempt_) Restart();
  attempt_ = place.attempt;
  has_news_ = true;
  point.tasks.resize(step_.size());
  for (size_t task = 0; task < step_.size(); ++task) {
    Breakdown& sums = step_[task];
    if (place.step && (kBinary & KindBit(plan_.tasks[task].kind)) != 0 && !WhyVoid(plan_, task, sums.all.census)) {
      std::optional<WorstStep>& worst = point.tasks[task].worst;
      if (const std::optional<double> ne = NeOf(sums.all); ne && (!worst || *ne > worst->ne)) {
        worst = {*place.step, *ne};
      }
      if (std::optional<Spike> ended = finders_[task].Add(*place.step, sums)) Keep(task, *std::move(ended));
    }
    sums.Clear();
  }
}

void StepJudge::Keep(size_t task, Spike spike) {
  if (spikes_.size() >= kMostWaitingSpikes * finders_.size()) return;
  spike.task = static_cast<uint32_t>(task);
  spike.attempt = attempt_;
  spikes_.push_back(std::move(spike));
}

std::vector<Spike> StepJudge::TakeSpikes() {
  for (size_t task = 0; has_news_ && task < finders_.size(); ++task) {
    if (std::optional<Spike> ongoing = finders_[task].Ongoing()) Keep(task, *std::move(ongoing));
  }
  has_news_ = false;
  return std::exchange(spikes_, {});
}

void StepJudge::Restart() {
  for (size_t task = 0; task < finders_.size(); ++task) {
    if (std::optional<Spike> ongoing = finders_[task].Ongoing()) Keep(task, *std::move(ongoing));
    earlier_counts_[task] += std::exchange(finders_[task], {}).count();
  }
}

}  // namespace recmeter::server
