#pragma once

// Pair sums of rows in any order, without sorting them as a whole.
//
// Both passes take the first `rows` slots of `columns`, and leave those rows, rearranged, in `room`. That may be the
// columns themselves. No result depends on the number of threads, or on such a rearrangement of the first rows.

#include <cstdint>
#include <vector>

#include "metrics/cpu/ring.h"
#include "metrics/cpu/scratch.h"
#include "metrics/pairs.h"

namespace recmeter::cpu {

// Bounds the relative error in the mass of the rows that share a score.
inline constexpr double kTieError = 9.1e-12;

int64_t BucketScratchBytes(int64_t rows, int threads);

PairSums SumPairsByBucket(RingColumns columns, int64_t rows, RowRoom room, Workspace workspace);

struct [[gnu::packed, gnu::aligned(4)]] PackedTie {
  uint32_t rank_key;
  double positive;
  double negative;
};

// The rows of a range of scores.
struct TieBucket {
  const PackedTie* ties;  // In order. They lie in the workspace.
  PairSums pairs;
  // How many have mass in each class.
  int64_t positive_ties;
  int64_t negative_ties;
};

int64_t TieScratchBytes(int64_t rows, int threads);

// The buckets are in order.
std::vector<TieBucket> ListTies(RingColumns columns, int64_t rows, RowRoom room, Workspace workspace);

}  // namespace recmeter::cpu
