#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "metrics/plan.h"
#include "server/history/spike_finder.h"
#include "server/model/interval.h"
#include "server/model/step_observer.h"

namespace recmeter::server {

// Looks at each step of a run once it is over: for its NE, and for spikes.
class StepJudge {
 public:
  explicit StepJudge(Plan plan);

  // Adds rows to the step under way.
  void Add(const BatchPlace& place, const Interval& rows);

  // Where that is, if it has had rows.
  const std::optional<BatchPlace>& open() const { return open_; }

  // Ends it, and offers it to `point` as each task's worst.
  void End(Interval& point);

  // The spikes that have ended or may have grown since the last call.
  std::vector<Spike> TakeSpikes();

  // The steps that follow are not to be compared with those so far.
  void Restart();

  // How many spikes of a task have begun.
  int64_t SpikeCount(size_t task) const { return earlier_counts_[task] + finders_[task].count(); }

 private:
  void Keep(size_t task, Spike spike);

  const Plan plan_;
  std::optional<BatchPlace> open_;
  uint64_t attempt_ = 0;  // Of the steps that the finders have had.
  std::vector<Breakdown> step_;
  std::vector<SpikeFinder> finders_;
  std::vector<int64_t> earlier_counts_;
  std::vector<Spike> spikes_;
  bool has_news_ = false;
};

}  // namespace recmeter::server
