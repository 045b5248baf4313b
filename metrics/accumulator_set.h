#pragma once

// How a plan's accumulators lie in an engine's memory. The engine owns the arrays, and the passes work on them.

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "metrics/plan.h"

namespace recmeter {

// An additive accumulator keeps its window's sums per block of the ring, so that it never subtracts.
inline constexpr uint32_t kAccumulatorBlockRows = 1024;

// The rows of one task, or the values of one input. The other pair of pointers is null, and so is a ring that nothing
// needs.
struct Feed {
  uint32_t source;  // The task or the input.
  uint32_t scores;  // Of a multiclass task, and of all those before it.
  uint32_t earlier_scores;
  Row* batch_rows;
  Row* ring_rows;
  uint64_t* batch_values;
  uint64_t* ring_values;
};

// Where an accumulator's values are among the results. One that is per batch has only the latest batch's, as `window`.
struct Place {
  uint32_t window;
  uint32_t lifetime;
};

// One accumulator with all that it reads and writes.
struct Account {
  Accumulator accumulator;
  Feed task;
  Feed input;
  Sums* blocks;
  Sums* window;
  Sums* lifetime;
};

struct AccumulatorState {
  uint32_t batch_rows;  // The engine sets it when it has filled the feeds' batches.
  uint32_t ring_position;
  uint32_t ring_rows;
};

// The results that every replay updates come first.
struct ResultLayout {
  explicit ResultLayout(const Plan& plan);

  std::vector<Place> places;
  uint32_t streaming_count = 0;
  uint32_t count = 0;
};

template <typename T>
std::span<std::byte> BytesOf(T* array, size_t count) {
  return std::as_writable_bytes(std::span(array, array == nullptr ? 0 : count));
}

struct AccumulatorScratch {
  size_t update_bytes;
  size_t deepen_bytes;
};

struct AccumulatorSet {
  // The size of each array. All start as zeros. When the capacity grows, each keeps its beginning.
  static std::vector<size_t> ArrayBytes(const Plan& plan, uint32_t capacity);

  // The engine then copies `feeds` and `accounts` to `feed_table` and `account_table`.
  static AccumulatorSet In(const Plan& plan, uint32_t capacity, std::span<std::byte* const> arrays);

  // The memory that holds a window of `rows` rows, the results apart. Empty without accumulators.
  std::vector<std::span<std::byte>> FilledParts(uint32_t rows) const;

  // Null if no accumulator needs one.
  const Row* RingOf(uint32_t task) const;

  uint32_t capacity = 0;
  uint32_t additive_count = 0;  // Of the accounts, which have the additive ones first.
  std::vector<Feed> feeds;
  std::vector<Account> accounts;
  Feed* feed_table = nullptr;
  Account* account_table = nullptr;
  AccumulatorState* state = nullptr;
  Sums* results = nullptr;
};

}  // namespace recmeter
