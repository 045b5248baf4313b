#pragma once

#include <algorithm>
#include <cstdint>

#include "metrics/row.h"

namespace recmeter::cpu {

// Rows are stored and summed in blocks of this many slots, which fit the first-level cache.
inline constexpr int64_t kBlockRows = 1024;

// Which rows a ring holds, and where. Rows are numbered from the start of the stream.
struct Ring {
  int64_t capacity = 0;
  int64_t end_row = 0;

  int64_t Rows() const { return std::min(end_row, capacity); }
  int64_t FirstRow() const { return end_row - Rows(); }
  int64_t SlotOf(int64_t row) const { return row % capacity; }

  // From the low bits of its number: 1 for the newest row. The row must be less than 2^32 rows old.
  uint32_t AgeOf(uint32_t row) const { return static_cast<uint32_t>(end_row) - row; }
  bool Holds(uint32_t row) const { return AgeOf(row) <= static_cast<uint32_t>(capacity); }

  // Calls `visit(row, slot, count)` for each run of slots that the rows from `begin` up to `end` lie in.
  template <typename Visit>
  void ForEachRun(int64_t begin, int64_t end, const Visit& visit) const {
    while (begin < end) {
      const int64_t slot = SlotOf(begin);
      const int64_t count = std::min(end - begin, capacity - slot);
      visit(begin, slot, count);
      begin += count;
    }
  }

  // Calls `visit(row, slot)` for the rows from `begin` up to `end`.
  template <typename Visit>
  void ForEachRow(int64_t begin, int64_t end, const Visit& visit) const {
    ForEachRun(begin, end, [&](int64_t row, int64_t slot, int64_t count) {
      for (int64_t i = 0; i < count; ++i) visit(row + i, slot + i);
    });
  }
};

// One task's rows, by slot.
struct RingColumns {
  const uint32_t* rank_keys;
  const Outcome* outcomes;

  RingColumns From(int64_t slot) const { return {rank_keys + slot, outcomes + slot}; }
};

// Where rows can be written in the same form.
struct RowRoom {
  static constexpr int64_t kRowBytes = sizeof(uint32_t) + sizeof(Outcome);

  uint32_t* rank_keys;
  Outcome* outcomes;

  // In the `rows * kRowBytes` bytes at `memory`.
  static RowRoom At(void* memory, int64_t rows) {
    auto* outcomes = static_cast<Outcome*>(memory);
    return {reinterpret_cast<uint32_t*>(outcomes + rows), outcomes};
  }

  RowRoom From(int64_t slot) const { return {rank_keys + slot, outcomes + slot}; }
  RingColumns Columns() const { return {rank_keys, outcomes}; }
};

}  // namespace recmeter::cpu
