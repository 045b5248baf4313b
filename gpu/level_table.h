#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "gpu/runtime/layout.h"

namespace recmeter::gpu {

// The host's record of a window's levels. It decides for each replay between a delta and a rebuild, which levels to
// merge, and where each lies.
class LevelTable {
 public:
  // Between rebuilds. Each adds one rounding to the ordered pairs, whose other sums are trees or short chains. That
  // keeps them within kMaxPairRoundings of metrics/precision.h.
  static constexpr int kMaxDeltas = 1024;

  // Starts with an empty base.
  explicit LevelTable(uint32_t window_rows)
      : capacity_nodes_(CapacityNodes(window_rows)), max_delta_rows_(CapacityEntries(window_rows) / 2) {}

  // The entries that the levels may take together. With the ring, that is 36 bytes per window row.
  static uint32_t CapacityEntries(uint32_t window_rows) { return window_rows + window_rows / 8 * 5; }
  static uint32_t CapacityNodes(uint32_t window_rows) { return NodesFor(CapacityEntries(window_rows)); }

  // The most rows that a delta can ever have.
  uint32_t MaxDeltaRows() const { return max_delta_rows_; }

  // Plans a replay that adds a delta for `rows` entering rows. If it fails, Rebuild must follow.
  bool TryAddDelta(uint32_t rows);

  // Plans a replay that replaces every level by a base of `rows` rows.
  void Rebuild(uint32_t rows);

  // The merge that has to come before the last plan's replay, if any.
  const std::optional<LevelMerge>& merge() const { return merge_; }

  // Writes the last plan to its replay's header.
  void Describe(ReplayHeader& header) const;

 private:
  // Makes a level part of `earlier_`, unless it is empty.
  void Keep(Extent kept);
  // Merges the shortest levels of which there are kMergeWays of like size.
  void PlanMerge();
  // A place for `entries` that overlaps none of `earlier_`.
  std::optional<Extent> FindRoom(uint32_t entries) const;

  uint32_t capacity_nodes_;
  uint32_t max_delta_rows_;
  std::vector<Extent> earlier_;  // The longest first. None is empty.
  Extent newest_{};
  std::optional<LevelMerge> merge_;
  int deltas_ = 0;
};

}  // namespace recmeter::gpu
