#pragma once

// AUC and the default sums for each value of a column.

#include "metrics/accumulator.h"
#include "metrics/passes/order.h"

namespace recmeter {

// Writes the number of values, and then two Sums for each of the kMaxSlices with the most rows, largest first: the
// terms of sums.h; and the ordered pairs, the rows, and the value's upper and lower half.
template <typename X>
void SumSlices(X& x, CountedRows rows, const uint64_t* values, uint32_t n, Sums* out) {
  const Ranking ranking = RankCounted(x, n, NumberGroups(x, values, n), rows);
  const Order order = ranking.order;
  const Mass* pairs_and_rows = SumUp(x, order, kByGroup, [=] RECMETER_HOST_DEVICE(uint32_t i) {
    return Mass{ranking.OrderedPairs(i), order.Present(i) ? 1.0 : 0.0};
  });
  const Mass* predicted_and_loss = SumUp(x, order, kByGroup, [=] RECMETER_HOST_DEVICE(uint32_t i) {
    const Sums terms = order.Present(i) ? rows.Terms(order.rows[i]) : Sums{};
    return Mass{terms.term[kPredictedMass], terms.term[kLoss]};
  });
  // A slice is known by its last place. Every other place ranks as absent.
  const Order largest = Rank(x, n, nullptr, [=] RECMETER_HOST_DEVICE(uint32_t i) {
    return order.EndsGroup(i) ? ~static_cast<uint32_t>(pairs_and_rows[i].negative) : kIgnoredKey;
  });
  Total(x, n, [=] RECMETER_HOST_DEVICE(uint32_t i) { return Sums{{largest.Present(i) ? 1.0 : 0.0}}; }, out);
  x.ForEach(kMaxSlices, [=] RECMETER_HOST_DEVICE(uint32_t slice) {
    Sums* own = out + 1 + 2 * slice;
    own[0] = own[1] = {};
    if (slice >= n || !largest.Present(slice)) return;
    const uint32_t i = largest.rows[slice];
    const uint64_t value = values[order.rows[i]];
    own[0] = {{ranking.running[i].positive, ranking.running[i].negative, predicted_and_loss[i].positive,
               predicted_and_loss[i].negative}};
    own[1] = {{pairs_and_rows[i].positive, pairs_and_rows[i].negative, static_cast<double>(value >> 32),
               static_cast<double>(value & 0xFFFFFFFF)}};
  });
}

}  // namespace recmeter
