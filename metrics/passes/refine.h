#pragma once

// Ranking float64 predictions with passes that know only float32: each is replaced by its place among them all.

#include "metrics/passes/order.h"

namespace recmeter {

// Writes rank keys that order and tie as the 64 bits of key_at(i) do.
template <typename X, typename KeyAt>
void Narrow(X& x, uint32_t n, KeyAt key_at, uint32_t* ranks) {
  const Carver::Frame frame(x);
  uint64_t* keys = x.template Take<uint64_t>(n);
  uint32_t* rows = x.template Take<uint32_t>(n);
  x.ForEach(n, [=] RECMETER_HOST_DEVICE(uint32_t i) {
    keys[i] = key_at(i);
    rows[i] = i;
  });
  x.Sort(keys, rows, n, 64);
  // From the least normal float32 up, so that even the last row of the largest evaluation stays below 1.
  x.ForEach(n, [=] RECMETER_HOST_DEVICE(uint32_t i) { ranks[rows[i]] = RankKey(FLT_MIN) + RunBegin(keys, i); });
}

// `wide` has each row's WideKey, or 0 if float32 holds its prediction. `sent` is the accumulator set's ring of the
// task, or null.
template <typename X>
void Refine(X& x, CountedRows rows, const Row* sent, const uint64_t* wide, uint32_t n, Refined out) {
  Narrow(
      x, n,
      [=] RECMETER_HOST_DEVICE(uint32_t i) {
        if (wide[i] != 0) return wide[i];
        return WideKey(ValueOfPrediction(rows.kind, sent == nullptr ? rows.At(i).prediction : sent[i].prediction));
      },
      out.ranks);
  x.ForEach(n, [=] RECMETER_HOST_DEVICE(uint32_t i) {
    out.keys[i] = rows.keys[i] == kIgnoredKey ? kIgnoredKey : out.ranks[i];
  });
}

}  // namespace recmeter
