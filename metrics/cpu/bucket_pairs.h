#pragma once

// Pair sums of rows in any order, for a reader that has no use for the order afterwards.

#include <cstdint>

#include "metrics/cpu/ring.h"
#include "metrics/cpu/scratch.h"
#include "metrics/pairs.h"

namespace recmeter::cpu {

// What SumPairsByBucket needs for up to `rows` rows.
int64_t BucketScratchBytes(int64_t rows, int threads);

// Of the first `rows` slots. The result does not depend on the number of threads.
PairSums SumPairsByBucket(RingColumns columns, int64_t rows, Workspace workspace);

}  // namespace recmeter::cpu
