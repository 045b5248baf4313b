#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "gpu/kernels/layout.h"

namespace recmeter::gpu {

// The host's record of a window's levels. It decides for each replay between a delta and a rebuild, which levels to
// merge, and where each lies.
class LevelTable {
 public:
  // Between rebuilds. Each adds one rounding to the ordered pairs.
  static constexpr int kMaxDeltas = 1024;

  // Starts with an empty base.
  explicit LevelTable(uint32_t window_rows) : capacity_(CapacityEntries(window_rows)) {}

  // The entries that the levels may take together. With the ring, that is 47.5 bytes per window row.
  static uint32_t CapacityEntries(uint32_t window_rows) { return window_rows + window_rows / 4 * 3; }

  // The most rows that a delta can ever have.
  uint32_t MaxDeltaRows() const { return capacity_ / 2; }

  // Plans a replay that adds a delta for `rows` entering rows. If it fails, Rebuild must follow.
  bool TryAddDelta(uint32_t rows);

  // Plans a replay that replaces every level by a base of `rows` rows.
  void Rebuild(uint32_t rows);

  // Writes the last plan to its replay's header.
  void Describe(ReplayHeader& header) const;

 private:
  // Makes what the last replay wrote part of `earlier_`.
  void SettleReplay();
  // Merges the shortest levels of which there are kMergeWays of like size.
  void PlanMerge();
  // A place for `entries` that overlaps neither `earlier_` nor `newest_`.
  std::optional<Extent> FindRoom(uint32_t entries) const;

  uint32_t capacity_;
  std::vector<Extent> earlier_;  // The longest first. None is empty.
  Extent newest_{};
  std::optional<LevelMerge> merge_;
  int deltas_ = 0;
};

// Whether rounding may have taken the state's window AUC further than 1e-10 from the truth. That happens when rows
// far heavier than the rest have left, and a rebuild cures it.
bool LostPrecision(const DeviceTask& state);

}  // namespace recmeter::gpu
