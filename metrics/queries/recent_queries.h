#pragma once

#include <cstdint>
#include <deque>
#include <span>
#include <vector>

#include "metrics/queries/query.h"

namespace recmeter {

class Archive;

// The queries of a window, each at the number of a row. Their sums are kept by blocks of rows, so nothing is ever
// subtracted. For when the window begins within its block, a query also leaves 8 bytes and the smaller of two things:
// 12 bytes for each relevant candidate, or 8 for each accumulator.
class RecentQueries {
 public:
  // The accumulators must outlive it.
  RecentQueries(std::span<const Accumulator> accumulators, int64_t window_rows);

  // What a query of a task of that kind leaves at most.
  static int64_t MostQueryBytes(TaskKind kind, size_t accumulators);

  int64_t first_row() const { return first_row_; }
  int64_t bytes() const { return bytes_; }

  // Does nothing for a row that has left. `terms` are the query's, for each accumulator.
  void Add(int64_t row, const Query& query, std::span<const Sums> terms);

  // The rows before that one leave.
  void AdvanceTo(int64_t first_row);

  std::vector<Sums> Sum() const;

  void Transfer(Archive& archive);

 private:
  static constexpr uint16_t kHasValues = UINT16_MAX;

  struct Entry {
    uint16_t row;    // In its block.
    uint16_t items;  // How many, or kHasValues.
    float weight;
  };

  struct Item {
    float higher;
    float tied;
    float relevance;
  };

  struct Block {
    int64_t Bytes() const;

    std::vector<Sums> sums;
    std::vector<Entry> entries;
    std::vector<Item> items;
    std::vector<double> values;  // The first term of each accumulator.
  };

  void AddBlock();
  // Of the first block, from `first_row_` on.
  std::vector<Sums> SumRest() const;

  std::span<const Accumulator> accumulators_;
  int64_t block_rows_;
  int64_t first_row_ = 0;
  std::deque<Block> blocks_;  // From that of `first_row_` on.
  int64_t bytes_ = 0;
};

}  // namespace recmeter
