#pragma once

#include <cstdint>

#include "metrics/census.h"
#include "metrics/cpu/ring.h"

namespace recmeter::cpu {

// Of up to kBlockRows rows of a ring.
BlockTotals SumRows(TaskKind kind, RingColumns rows, int64_t count);

}  // namespace recmeter::cpu
