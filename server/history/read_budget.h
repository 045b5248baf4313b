#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>

#include "metrics/totals.h"
#include "server/base/clock.h"
#include "server/history/grid.h"

namespace recmeter::server {

// Picks the points at which a run's window is read. The rounder a step, the longer ago was the last one as round, and
// the dearer a read may be. So the points that are read are those that thinning keeps and that other runs have too.
class ReadBudget {
 public:
  explicit ReadBudget(Time now) { passed_.fill(now); }

  // At a point after which the run enters another cell of every level up to `level`. `values` is the rows so far times
  // the tasks, and `busy_runs` share the time.
  std::optional<Depth> Choose(int level, int64_t values, int64_t busy_runs, Time now) {
    const Duration allowed = (now - passed_[level]) / (kTimePerRead * std::max<int64_t>(busy_runs, 1));
    std::fill_n(passed_.begin(), level + 1, now);
    ++points_;
    const bool has_small_steps = points_ <= kFirstPoints && values <= points_ * kSmallStepValues;
    const int64_t roundness = has_small_steps ? SpacingOf(level) : 0;
    if ((points_ <= kFirstFullPoints && values <= kFirstFullValues) || roundness >= 100 || full_cost_ <= allowed) {
      return Depth::kFull;
    }
    if ((points_ <= kFirstPoints && values <= kFirstValues) || roundness >= 10 || streaming_cost_ <= allowed) {
      return Depth::kStreaming;
    }
    return std::nullopt;
  }

  void NoteRead(Depth depth, Duration cost) {
    if (depth == Depth::kFull) {
      full_cost_ = cost;
      streaming_cost_ = std::min(streaming_cost_, cost);
    } else {
      streaming_cost_ = cost;
      full_cost_ = std::max(full_cost_, cost);
    }
  }

 private:
  // Each depth gets 2% of the time.
  static constexpr int64_t kTimePerRead = 50;
  // While a run is this small its reads are cheap, and it gets them however fast it goes.
  static constexpr int64_t kFirstFullPoints = 100;
  static constexpr int64_t kFirstFullValues = 1 << 17;
  static constexpr int64_t kFirstPoints = 1000;
  static constexpr int64_t kFirstValues = 1 << 21;
  // A run with such steps then still gets them at the rounder ones of its first points.
  static constexpr int64_t kSmallStepValues = 1 << 14;

  std::array<Time, kTopLevel + 1> passed_;  // When the run last left a cell of each level.
  int64_t points_ = 0;
  Duration streaming_cost_{};  // These two are those of the latest reads.
  Duration full_cost_{};
};

}  // namespace recmeter::server
