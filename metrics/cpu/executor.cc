#include "metrics/cpu/executor.h"

#include "metrics/cpu/radix_sort.h"

namespace recmeter::cpu {

void Executor::Sort(uint64_t* keys, uint32_t* rows, uint32_t n, int /*bits*/) {
  const Frame frame(*this);
  auto* unsorted = Take<KeyedRow>(n);
  auto* sorted = Take<KeyedRow>(n);
  if (measuring()) return;
  ForEach(n, [&](uint32_t i) { unsorted[i] = {keys[i], rows[i]}; });
  RadixSort(unsorted, sorted, n, threads_);
  ForEach(n, [&](uint32_t i) {
    keys[i] = sorted[i].key;
    rows[i] = sorted[i].row;
  });
}

void Executor::RunningSums(const uint64_t* keys, int shift, Mass* values, uint32_t n) const {
  for (uint32_t i = 1; !measuring() && i < n; ++i) {
    if (keys == nullptr || keys[i - 1] >> shift == keys[i] >> shift) values[i] = values[i - 1] + values[i];
  }
}

CountedRows Executor::SortDown(CountedRows rows, uint32_t n) {
  auto* keys = Take<uint32_t>(n);
  auto* outcomes = Take<Outcome>(n);
  const Frame frame(*this);
  auto* unsorted = Take<RankedRow>(n);
  auto* sorted = Take<RankedRow>(n);
  if (measuring()) return {};
  ForEach(n, [&](uint32_t i) { unsorted[i] = {~rows.keys[i], i, rows.outcomes[i]}; });
  RadixSort(unsorted, sorted, n, threads_);
  ForEach(n, [&](uint32_t i) {
    keys[i] = ~sorted[i].rank_key;
    outcomes[i] = sorted[i].outcome;
  });
  return {rows.kind, keys, outcomes};
}

}  // namespace recmeter::cpu
