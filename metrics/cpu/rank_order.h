#pragma once

#include <cstdint>

#include "metrics/cpu/pages.h"
#include "metrics/cpu/radix_sort.h"
#include "metrics/cpu/ring.h"
#include "metrics/cpu/scratch.h"
#include "metrics/pairs.h"

namespace recmeter::cpu {

// The rows of a window that count, kept in the order of their scores from one read to the next.
class RankOrder {
 public:
  // `memory` must outlive it, and hold MemoryBytes for the ring before any other call.
  explicit RankOrder(const Pages& memory) : sorted_(memory) {}

  static int64_t MemoryBytes(int64_t capacity) { return capacity * int64_t{sizeof(RankedRow)}; }
  static int64_t ScratchBytes(int64_t capacity, bool grouped, int threads);

  // Catches up with the ring. If few of its rows are new, only those are sorted.
  void Update(const Ring& ring, RingColumns columns, Workspace workspace);

  PairSums Pairs() const { return pairs_; }

  // `ring` is that of the last Update, and `grouping_keys` are by slot.
  GroupSums Groups(const Ring& ring, const uint64_t* grouping_keys, Workspace workspace) const;

  void Clear();

 private:
  const Pages& sorted_;
  int64_t rows_ = 0;
  PairSums pairs_{};
  int64_t end_row_ = 0;  // Of the ring at the last Update.
};

}  // namespace recmeter::cpu
