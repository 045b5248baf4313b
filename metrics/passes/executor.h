#pragma once

// The passes in this folder are written once, for both engines, as calls on an executor `X`: cpu::Executor does each at
// once, and gpu::Executor puts it on a stream. So a pass never reads a result, and its sizes never depend on the rows:
// it is given room for `n`, and places that hold no row count for nothing.
//
// An executor is a Carver of scratch memory. One without memory does nothing, and so measures what a pass needs. It
// has:
//
//   ForEach(n, f)                  f(i), in any order.
//   Reduce(groups, items, f, g)    g(group, the sum of f(group, item)). The order of additions is fixed.
//   AddToBins(n, f, bins, count)   adds the BinnedTerms f(i) to `bins`.
//   Sort(keys, rows, n, bits)      stable, in place, by the low `bits` of the uint64_t keys; moves `rows` along.
//   RunningSums(keys, shift, v, n) turns each Mass of `v` into the sum through it, starting afresh where key >> shift
//                                  changes. Without keys it never does.
//   SortDown(rows, n)              returns a copy of CountedRows from the highest key down, the ignored ones first.

#include <cstdint>
#include <vector>

#include "metrics/carver.h"
#include "metrics/row.h"
#include "metrics/sums.h"

namespace recmeter {

// An engine's own ring of one task. Ignored rows and unused places have kIgnoredKey and no weight.
struct CountedRows {
  TaskKind kind;
  const uint32_t* keys;
  const Outcome* outcomes;
  // Both null unless the rows are refined. Then `keys` and At give only their order, and these are the ring's keys.
  const uint32_t* value_keys;
  const uint32_t* ranks;

  RECMETER_HOST_DEVICE Row At(uint32_t i) const {
    return {PredictionOfKey(keys[i]), outcomes[i].label, outcomes[i].weight};
  }

  // Of a row that counts.
  RECMETER_HOST_DEVICE Sums Terms(uint32_t i) const {
    const uint32_t key = value_keys == nullptr ? keys[i] : value_keys[i];
    return RowTerms(kind, {PredictionOfKey(key), outcomes[i].label, outcomes[i].weight});
  }
};

// Rank keys that stand in for float64 predictions, by place in a ring. See refine.h.
struct Refined {
  uint32_t* keys;   // Null if the ring's own keys serve.
  uint32_t* ranks;  // The same for ignored rows too, since some metrics see them.

  CountedRows Of(CountedRows rows) const {
    return keys == nullptr ? rows : CountedRows{rows.kind, keys, rows.outcomes, rows.keys, ranks};
  }
};

// An engine's own rings. An accumulator set has each row in the same place.
struct WindowRows {
  std::vector<CountedRows> tasks;
  bool has_keys;
  const uint64_t* keys;
  uint32_t places;  // At least 1.
};

// Sets `out[place]` to the sum of f(i).
template <typename X, typename F>
void Total(X& x, uint32_t n, F f, Sums* out, uint32_t place = 0) {
  constexpr uint32_t kChunk = 4096;
  const Carver::Frame frame(x);
  const uint32_t chunks = DivideUp(n, kChunk);
  Sums* partial = x.template Take<Sums>(chunks);
  x.Reduce(
      chunks, kChunk,
      [=] RECMETER_HOST_DEVICE(uint32_t chunk, uint32_t item) {
        const uint32_t i = chunk * kChunk + item;
        return i < n ? f(i) : Sums{};
      },
      [=] RECMETER_HOST_DEVICE(uint32_t chunk, const Sums& sum) { partial[chunk] = sum; });
  x.Reduce(
      1, chunks, [=] RECMETER_HOST_DEVICE(uint32_t /*group*/, uint32_t chunk) { return partial[chunk]; },
      [=] RECMETER_HOST_DEVICE(uint32_t /*group*/, const Sums& sum) { out[place] = sum; });
}

}  // namespace recmeter
