#pragma once

#include <cstdint>

#include "metrics/cpu/pages.h"
#include "metrics/cpu/pair_levels.h"
#include "metrics/cpu/rank_order.h"
#include "metrics/cpu/ring.h"
#include "metrics/cpu/scratch.h"
#include "metrics/pairs.h"

namespace recmeter::cpu {

// What one task keeps from read to read for its AUCs. Levels make a read cheap, so that is what it keeps if it can.
// Groups need the rows in order, and so does a window whose levels do not fit. The two take turns in one memory.
class Ranking {
 public:
  // What a ring of `capacity` rows needs before any other call.
  Need Memory(int64_t capacity);
  static int64_t ScratchBytes(int64_t capacity, bool grouped, int threads);

  // It has nothing to do while the order is kept.
  PairLevels& levels() { return levels_; }
  const PairLevels& levels() const { return levels_; }

  // Keeps the order until the rows now in the ring have left.
  void KeepOrder(const Ring& ring);

  // The ring's rows have the mass `window`.
  PairSums Pairs(const Ring& ring, RingColumns columns, Mass window, Workspace workspace);

  // `grouping_keys` are by slot.
  GroupSums Groups(const Ring& ring, RingColumns columns, const uint64_t* grouping_keys, Workspace workspace);

  void Clear();

 private:
  Pages memory_;
  PairLevels levels_{memory_};
  RankOrder order_{memory_};
  int64_t ordered_until_row_ = 0;
};

}  // namespace recmeter::cpu
