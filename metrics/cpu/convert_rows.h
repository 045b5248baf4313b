#pragma once

#include <cstdint>

#include "metrics/batch.h"
#include "metrics/census.h"
#include "metrics/row.h"
#include "metrics/sums.h"

namespace recmeter::cpu {

// What every row of a task adds to.
struct Tally {
  BlockTotals open_block;
  Sums lifetime_tail;  // Differs from `open_block` only just after a restore.
  InvalidRows invalid_rows;
  Census lifetime_census;
};

// Writes `count` rows in the form that a ring keeps, and adds them to `tally` one by one. No two arrays overlap.
void ConvertRows(TaskKind kind, RowColumns rows, int64_t count, uint32_t* rank_keys, Outcome* outcomes, Tally& tally);

}  // namespace recmeter::cpu
