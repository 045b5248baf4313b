#pragma once

#include <cstdint>
#include <vector>

#include "metrics/batch.h"
#include "metrics/cpu/sum_rows.h"
#include "metrics/portions.h"
#include "metrics/slice_numbers.h"

namespace recmeter::cpu {

// Sums a window's marked batches by source and by slice, from the terms that the window's own sums need anyway.
class BatchPortions {
 public:
  // `plan` must outlive it.
  explicit BatchPortions(const Plan& plan) : plan_(plan), slices_(SliceNumbers::Of(plan)) {}

  // Begins a batch. Each of its rows must then be added for each task.
  void Begin(const BatchView& batch, uint64_t mark);

  // Adds the rows of `block`, which are the batch's from `first_row` on, and were sent as `sent`. Several threads may
  // do so at once, for different tasks.
  void Add(size_t task, int64_t first_row, const SummedBlock& block, RowColumns sent, const InvalidRows& invalid_rows);

  Portions Take();

  // Also makes room for other slices.
  void Clear();

 private:
  static constexpr uint16_t kNoPortion = SliceNumbers::kNone;

  const Plan& plan_;
  std::vector<SliceNumbers> slices_;
  Portions done_;
  // The batch's first portion is its source's. For each column in turn, how far after that each row's slice is.
  size_t first_portion_ = 0;
  int64_t batch_rows_ = 0;
  std::vector<uint16_t> offsets_;
};

// Where one task's rows go, if anywhere.
struct TaskPortions {
  BatchPortions* batch;
  int64_t task;
};

}  // namespace recmeter::cpu
