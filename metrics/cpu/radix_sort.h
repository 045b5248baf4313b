#pragma once

#include <cstdint>

#include "metrics/row.h"

namespace recmeter::cpu {

struct RankedRow {
  uint32_t rank_key;
  // The low bits of its number in the stream, which is enough to tell its age.
  uint32_t row;
  Outcome outcome;

  uint64_t SortKey() const { return rank_key; }
};

struct GroupedRow {
  uint64_t grouping_key;
  uint32_t rank_key;
  Outcome outcome;

  uint64_t SortKey() const { return grouping_key; }
};

struct KeyedRow {
  uint64_t key;
  uint32_t row;

  uint64_t SortKey() const { return key; }
};

struct [[gnu::packed, gnu::aligned(4)]] KeyedMass {
  uint32_t rank_key;
  double mass;

  uint64_t SortKey() const { return rank_key; }
};

// Stable sorts by SortKey() of fewer than 2^32 rows. They leave the result in `to` and rubbish in `from`.
void RadixSort(RankedRow* from, RankedRow* to, int64_t rows, int threads);
void RadixSort(GroupedRow* from, GroupedRow* to, int64_t rows, int threads);
void RadixSort(KeyedRow* from, KeyedRow* to, int64_t rows, int threads);
void RadixSort(KeyedMass* from, KeyedMass* to, int64_t rows, int threads);

}  // namespace recmeter::cpu
