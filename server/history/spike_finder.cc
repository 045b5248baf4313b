#include "server/history/spike_finder.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "metrics/formulas.h"

namespace recmeter::server {
namespace {

constexpr double kRarerRowsPerSample = 20;
constexpr int kWarmUpSamples = 8;
constexpr int kLevelSamples = 32;
// The steps before a spike are between one and two times this many samples.
constexpr int kBeforeSamples = 25;
// A rise that lasts longer is the new level.
constexpr int kLongestRise = 200;

// In units of the noise. Independent normal samples reach the first about once in 50 million.
constexpr double kEvidenceOfSpike = 8;
constexpr double kEvidenceOfEnd = 4;
// With millions of rows in a step, any drift would be beyond noise.
constexpr double kLeastRise = 0.01;

}  // namespace

void SpikeFinder::Stretch::Take(Stretch& later) {
  if (later.samples == 0) return;
  if (samples == 0) return std::swap(*this, later);
  steps = steps.Spanning(later.steps);
  sums.Add(later.sums);
  samples += std::exchange(later.samples, 0);
  later.sums.Clear();
}

void SpikeFinder::Level::Add(double ne) {
  samples = std::min(samples + 1, kLevelSamples);
  const double deviation = ne - mean;
  mean += deviation / samples;
  variance += (deviation * (ne - mean) - variance) / samples;
}

std::optional<Spike> SpikeFinder::Add(int64_t step, const Breakdown& sums) {
  sample_.steps = {std::exchange(sample_.samples, 1) == 0 ? step : sample_.steps.first, step};
  sample_.sums.Add(sums);
  if (!SampleIsFull()) return std::nullopt;

  if (rise_.samples == 0) base_ = level_;
  const std::optional<double> ne = NeOf(sample_.sums.all);
  if (ne && !is_spike_) level_.Add(*ne);
  if (base_.samples < kWarmUpSamples) {
    Retire(sample_);
    return std::nullopt;
  }
  // Real steps differ by more than independent rows would, and a small step by more than the others.
  const double noise = std::max({ne ? NeNoise(sample_.sums.all.cell) : 0.0, std::sqrt(base_.variance), 1e-9});
  const double excess = ne.value_or(base_.mean) - base_.mean;
  if (is_spike_) return Follow(excess, noise);
  Suspect(excess, noise);
  return std::nullopt;
}

bool SpikeFinder::SampleIsFull() const {
  const CellSums& cell = sample_.sums.all.cell;
  const double weight = WeightOf(cell.sums);
  if (weight == 0.0) return false;
  // Going by the sample's own classes alone would end it at a lucky moment, and bias its NE.
  const Sums recent = older_.sums.all.cell.sums + newer_.sums.all.cell.sums + cell.sums;
  const double rarer_share = std::min(recent.term[kPositiveMass], recent.term[kNegativeMass]) / WeightOf(recent);
  const double equal_rows = weight * weight / cell.squares[kWeightByWeight];
  return equal_rows * rarer_share >= kRarerRowsPerSample;
}

void SpikeFinder::Suspect(double excess, double noise) {
  const double gain = (excess - std::max(noise, base_.mean * kLeastRise / 2)) / noise;
  // Chance may have raised the samples just before a spike a little. They are no part of it.
  if (rise_.samples > 0 && gain > evidence_ && excess > 2.5 * RiseExcess()) {
    Retire(rise_);
    evidence_ = 0;
  }
  rise_.Take(sample_);
  evidence_ += gain;
  if (evidence_ >= kEvidenceOfSpike) {
    const std::optional<double> before = NeOf(older_.sums.all + newer_.sums.all);
    is_spike_ = before && base_.mean + RiseExcess() >= (1 + kLeastRise) * std::max(*before, base_.mean);
  }
  if (is_spike_) {
    ++count_;
    level_ = base_;
    evidence_ = 0;
  } else if (evidence_ <= 0 || rise_.samples >= kLongestRise) {
    Retire(rise_);
    evidence_ = 0;
  }
}

// A spike ends once NE is clearly back below half of its rise.
std::optional<Spike> SpikeFinder::Follow(double excess, double noise) {
  evidence_ = std::max(evidence_ + (RiseExcess() / 2 - excess) / noise, 0.0);
  tail_.Take(sample_);
  if (evidence_ == 0) rise_.Take(tail_);
  const bool is_new_level = rise_.samples + tail_.samples >= kLongestRise;
  if (evidence_ < kEvidenceOfEnd && !is_new_level) return std::nullopt;

  std::optional<Spike> ended = Ongoing();
  if (ended) ended->ongoing = false;
  rise_ = {};
  is_spike_ = false;
  evidence_ = 0;
  if (is_new_level) {
    older_ = newer_ = {};
    level_ = {};
  }
  Retire(tail_);
  return ended;
}

void SpikeFinder::Retire(Stretch& stretch) {
  if (newer_.samples >= kBeforeSamples) older_ = std::exchange(newer_, {});
  newer_.Take(stretch);
}

std::optional<Spike> SpikeFinder::Ongoing() const {
  if (!is_spike_) return std::nullopt;
  Stretch before = older_;
  Stretch newer = newer_;
  before.Take(newer);
  return Spike{.steps = rise_.steps,
               .during = rise_.sums,
               .steps_before = before.steps,
               .before = std::move(before.sums),
               .ongoing = true};
}

}  // namespace recmeter::server
