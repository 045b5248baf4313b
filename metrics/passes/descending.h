#pragma once

// A task's rows from the highest score down, and their running mass.

#include "metrics/passes/executor.h"
#include "metrics/passes/search.h"

namespace recmeter {

// The running mass is kept only once per stride: at every row it would be larger than the rows themselves.
struct Descending {
  static constexpr uint32_t kStrideRows = 8;

  CountedRows rows;
  uint32_t n;
  const Mass* through_stride;

  uint32_t Strides() const { return DivideUp(n, kStrideRows); }

  // The mass of the first `count` rows.
  RECMETER_HOST_DEVICE Mass MassOfFirst(uint32_t count) const {
    const uint32_t strides = count / kStrideRows;
    Mass mass = strides == 0 ? Mass{} : through_stride[strides - 1];
    for (uint32_t i = strides * kStrideRows; i < count; ++i) mass = mass + MassOf(rows.outcomes[i]);
    return mass;
  }

  // The sum of term(mass before a tie, mass through it) over the ties that end in `stride`.
  template <typename Term>
  RECMETER_HOST_DEVICE double SumTies(uint32_t stride, Term term) const {
    const uint32_t first = stride * kStrideRows;
    Outcome outcomes[kStrideRows];
    bool ends_tie[kStrideRows];
    bool any_ends = false;
    // No load waits for another, so a device issues them together.
    for (uint32_t i = 0; i < kStrideRows; ++i) {
      const uint32_t row = Least(first + i, n - 1);
      outcomes[i] = rows.outcomes[row];
      ends_tie[i] = (rows.keys[row] != rows.keys[Least(row + 1, n - 1)]) | (first + i == n - 1);
      any_ends |= ends_tie[i];
    }
    if (!any_ends) return 0.0;
    Mass through = MassOfFirst(first);
    Mass before = MassOfFirst(RunBegin(rows.keys, first));
    double sum = 0.0;
    for (uint32_t i = 0; i < kStrideRows; ++i) {
      through = through + MassOf(outcomes[i]);
      if (!ends_tie[i]) continue;
      sum += term(before, through);
      before = through;
    }
    return sum;
  }
};

template <typename X>
Descending Descend(X& x, CountedRows rows, uint32_t n) {
  const CountedRows sorted = x.SortDown(rows, n);
  const uint32_t strides = DivideUp(n, Descending::kStrideRows);
  Mass* running = x.template Take<Mass>(strides);
  x.ForEach(strides, [=] RECMETER_HOST_DEVICE(uint32_t stride) {
    Mass mass{};
    for (uint32_t i = 0; i < Descending::kStrideRows; ++i) {
      const uint32_t row = stride * Descending::kStrideRows + i;
      mass = mass + MassOf(row < n ? sorted.outcomes[row] : Outcome{});
    }
    running[stride] = mass;
  });
  x.RunningSums(nullptr, 0, running, strides);
  return {sorted, n, running};
}

}  // namespace recmeter
