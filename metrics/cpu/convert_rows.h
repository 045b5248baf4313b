#pragma once

#include <cstdint>

#include "metrics/batch.h"
#include "metrics/cpu/ring.h"
#include "metrics/row.h"

namespace recmeter::cpu {

// Writes `count` rows in the form that a ring keeps, and counts the invalid ones. No two arrays overlap.
InvalidRows ConvertRows(TaskKind kind, RowColumns rows, int64_t count, RowRoom out);

}  // namespace recmeter::cpu
