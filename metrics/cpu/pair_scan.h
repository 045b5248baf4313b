#pragma once

// Pair sums from sorted rows.

#include <cstdint>
#include <span>

#include "metrics/cpu/radix_sort.h"
#include "metrics/pairs.h"

namespace recmeter::cpu {

// The rows of a stretch that have one score.
struct Tie {
  uint32_t rank_key;
  Mass mass;
};

// Some consecutive sorted rows, at least one. A tie may go on past either end. Summing by stretches lets threads share
// a scan, and keeps its rounding error from growing with the number of rows.
struct Stretch {
  PairSums pairs;
  Tie lowest;
  Tie highest;
};

Stretch ScanStretch(std::span<const RankedRow> rows);

// Each stretch follows the one before it.
PairSums SumStretches(std::span<const Stretch> stretches);

// The rows are in the order of their rank keys. Each piece of them is a stretch.
PairSums SumPairs(std::span<const RankedRow> rows, int threads);

// The rows of each grouping key lie together, in the order of their rank keys.
GroupSums SumGroups(std::span<const GroupedRow> rows, int threads);

}  // namespace recmeter::cpu
