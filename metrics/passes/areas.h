#pragma once

// Areas under curves, and the curves themselves.

#include "metrics/passes/descending.h"
#include "metrics/passes/order.h"

namespace recmeter {

// What a tie adds to its average precision, before dividing by the positive mass.
RECMETER_HOST_DEVICE inline double PrecisionTerm(Mass before, Mass through) {
  if (through.positive <= 0.0) return 0.0;
  return (through.positive - before.positive) * (through.positive / (through.positive + through.negative));
}

// Sets `*out` to the positive mass, the negative mass and the sum of the precision terms.
template <typename X>
void SumPrecision(X& x, CountedRows rows, uint32_t n, Sums* out) {
  const Descending sorted = Descend(x, rows, n);
  Total(
      x, sorted.Strides(),
      [=] RECMETER_HOST_DEVICE(uint32_t stride) {
        const Mass all = stride == 0 ? sorted.MassOfFirst(n) : Mass{};
        const auto term = [](Mass before, Mass through) { return PrecisionTerm(before, through); };
        return Sums{{all.positive, all.negative, sorted.SumTies(stride, term)}};
      },
      out);
}

// Sets `*out` to the sum of the groups' average precisions, and their number.
template <typename X>
void SumGroupedPrecision(X& x, CountedRows rows, const uint32_t* groups, uint32_t n, Sums* out) {
  const Ranking ranking = RankCounted(x, n, groups, rows);
  const Order order = ranking.order;
  const Mass* terms = SumUp(x, order, kByGroup, [=] RECMETER_HOST_DEVICE(uint32_t i) {
    return Mass{order.EndsTie(i) ? PrecisionTerm(order.BeforeTie(ranking.running, i), ranking.running[i]) : 0.0, 0.0};
  });
  Total(
      x, n,
      [=] RECMETER_HOST_DEVICE(uint32_t i) {
        const Mass all = ranking.running[i];
        if (!order.EndsGroup(i) || all.positive + all.negative == 0.0) return Sums{};
        return Sums{{all.positive > 0.0 ? terms[i].positive / all.positive : 0.0, 1.0}};
      },
      out);
}

// Sets `*out` to the PairSums of the rows, with each label turned into whether it reaches `threshold`.
template <typename X>
void SumBinarizedPairs(X& x, CountedRows rows, float threshold, uint32_t n, Sums* out) {
  const Ranking ranking = RankByScore(x, n, nullptr, [=] RECMETER_HOST_DEVICE(uint32_t i) {
    const Row row = rows.At(i);
    return Row{row.prediction, row.label >= threshold ? 1.0F : 0.0F, row.weight};
  });
  SumPairs(x, ranking, out);
}

// Cuts the rows into `cuts` buckets of about equal weight, keeping ties together. For each it writes the positive,
// negative and predicted mass from the highest score through that bucket, and its lowest score. Cuts may repeat.
template <typename X>
void CutCurve(X& x, CountedRows rows, uint32_t n, uint32_t cuts, Sums* out) {
  const Descending sorted = Descend(x, rows, n);
  Mass* predicted = x.template Take<Mass>(n);
  x.ForEach(n, [=] RECMETER_HOST_DEVICE(uint32_t i) {
    const Row row = sorted.rows.At(i);
    predicted[i] = {row.weight > 0.0F ? RowTerms(rows.kind, row).term[kPredictedMass] : 0.0, 0.0};
  });
  x.RunningSums(nullptr, 0, predicted, n);
  x.ForEach(cuts, [=] RECMETER_HOST_DEVICE(uint32_t cut) {
    const auto weight_through = [&](uint32_t i) {
      const Mass mass = sorted.MassOfFirst(i + 1);
      return mass.positive + mass.negative;
    };
    const double wanted = weight_through(n - 1) * (cut + 1) / cuts;
    uint32_t last = n - 1;
    if (cut + 1 < cuts) last = PartitionPoint(0, last, [&](uint32_t i) { return weight_through(i) < wanted; });
    last = RunEnd(sorted.rows.keys, last, n) - 1;
    const Mass through = sorted.MassOfFirst(last + 1);
    const double lowest = ValueOfPrediction(rows.kind, sorted.rows.At(last).prediction);
    out[cut] = {{through.positive, through.negative, predicted[last].positive, lowest}};
  });
}

}  // namespace recmeter
