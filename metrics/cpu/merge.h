#pragma once

// Brings a sorted window up to date in place, and sums its pairs while its rows are in cache.

#include <cstdint>
#include <span>

#include "metrics/cpu/radix_sort.h"
#include "metrics/cpu/ring.h"
#include "metrics/pairs.h"

namespace recmeter::cpu {

struct Merged {
  int64_t rows;
  PairSums pairs;  // To the last bit what SumPairs gives for those rows.
};

// The room that Merge needs at `spare` for a ring of up to `rows` rows.
int64_t MergeSpareRows(int64_t rows, int threads);

// Drops the rows of `old` that have left `ring`, and takes in `entering`, which go last in a tie. Both are sorted. The
// result starts where `old` does, and may be longer.
Merged Merge(const Ring& ring, std::span<RankedRow> old, std::span<const RankedRow> entering, RankedRow* spare,
             int most_threads);

}  // namespace recmeter::cpu
