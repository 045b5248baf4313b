#pragma once

// The sums of parts of the stream of rows, from which the history makes its intervals. See Window::Mark.

#include <cstdint>
#include <vector>

#include "metrics/cell_sums.h"
#include "metrics/census.h"
#include "metrics/host_device.h"

namespace recmeter {

// Of some rows of one task.
struct RowSums {
  CellSums cell;
  Census census;
  InvalidRows invalid_rows;
};

RECMETER_HOST_DEVICE inline RowSums operator+(const RowSums& a, const RowSums& b) {
  return {a.cell + b.cell, a.census + b.census, a.invalid_rows + b.invalid_rows};
}

RECMETER_HOST_DEVICE inline RowSums SumsOfRow(TaskKind kind, Row row) {
  RowSums sums{};
  const RowState state = Classify(kind, row);
  if (state == RowState::kCounts) sums.cell = CellTerms(RowTerms(kind, row));
  sums.census.Add(StandingOf(kind, row));
  sums.invalid_rows.Count(state);
  return sums;
}

// Rows that were appended under one mark: those of one source, or those of any source that are in one slice.
struct Portion {
  static constexpr int32_t kSource = -1;

  uint64_t mark = 0;
  int32_t column = kSource;  // Otherwise of Plan::slice_columns.
  int64_t value = 0;         // BatchView::source, or the slice's value.
  int64_t rows = 0;
};

// Marks never decrease. Several portions may differ only in their rows, and then add up.
struct Portions {
  std::vector<Portion> list;
  std::vector<RowSums> sums;  // For each portion, every task's.
};

}  // namespace recmeter
