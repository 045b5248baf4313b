#pragma once

#include <algorithm>
#include <array>
#include <cstdint>

#include "metrics/batch.h"
#include "metrics/cpu/ring.h"
#include "metrics/plan.h"
#include "metrics/row.h"

namespace recmeter::cpu {

static_assert(kBlockRows <= kRowsAtOnce, "A RowBuffer holds a block");

// Writes `count` rows in the form that a ring keeps, and counts the invalid ones. No two arrays overlap.
InvalidRows ConvertRows(TaskKind kind, RowColumns rows, int64_t count, RowRoom out);

// Calls `visit(columns, count)` with a task's rows in that form, up to kBlockRows at a time.
template <typename Visit>
void ForEachConvertedBlock(const TaskPlan& plan, const TaskColumnsView& task, int64_t rows, const Visit& visit) {
  RowBuffer buffer;
  std::array<uint32_t, kBlockRows> rank_keys;
  std::array<Outcome, kBlockRows> outcomes;
  const RowColumns read = buffer.Columns();
  const RowRoom room = {rank_keys.data(), outcomes.data()};
  for (int64_t done = 0; done < rows; done += kBlockRows) {
    const int64_t count = std::min(kBlockRows, rows - done);
    ReadRows(plan, task, done, count, read);
    ConvertRows(plan.kind, read, count, room);
    visit(room.Columns(), count);
  }
}

}  // namespace recmeter::cpu
