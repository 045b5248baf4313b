#pragma once

#include <cstdint>
#include <optional>

#include "server/model/interval.h"

namespace recmeter::server {

// The rule for what counts as a spike, for one task's steps in one attempt. docs/analysis.md says it in words.
//
// Steps are pooled into samples, each with enough rows of the rarer class for its NE to mean something. A cumulative
// sum of the samples' excess over their recent mean then finds a high short spike as well as a low long one.
class SpikeFinder {
 public:
  // Takes a step that is over. Returns the spike whose end it has made clear, if any.
  std::optional<Spike> Add(int64_t step, const Breakdown& sums);

  // Its task and attempt are left for the caller to fill in, as in the result of Add.
  std::optional<Spike> Ongoing() const;

  // How many spikes have begun.
  int64_t count() const { return count_; }

 private:
  // Consecutive samples.
  struct Stretch {
    Steps steps;
    Breakdown sums;
    int samples = 0;

    // Takes all that `later` has.
    void Take(Stretch& later);
  };

  // Of the NEs of recent samples.
  struct Level {
    double mean = 0;
    double variance = 0;
    int samples = 0;

    void Add(double ne);
  };

  bool SampleIsFull() const;
  // These two take the sample, whose NE lies `excess` above the level, give or take `noise`.
  void Suspect(double excess, double noise);
  std::optional<Spike> Follow(double excess, double noise);
  // Counts it among the ordinary steps.
  void Retire(Stretch& stretch);
  double RiseExcess() const { return NeOf(rise_.sums.all).value_or(0.0) - base_.mean; }

  Stretch sample_;
  Stretch older_;  // These two are the steps before a rise.
  Stretch newer_;
  Stretch rise_;
  Stretch tail_;  // After a spike, until it is clear whether that has ended.
  Level level_;
  Level base_;  // The level when the rise began.
  bool is_spike_ = false;
  double evidence_ = 0;  // That the rise is a spike and, once it is one, that it has ended.
  int64_t count_ = 0;
};

}  // namespace recmeter::server
