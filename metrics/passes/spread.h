#pragma once

// The sums behind the standard errors of AUC and NE.
//
// To first order, each is its true value plus a sum of one term per row, that row's influence. For AUC those are
// DeLong's. The influences are added up within each independent unit, and the units' squares estimate the variance. The
// influence on a difference of two tasks is the difference of their influences.

#include "metrics/accumulator.h"
#include "metrics/pairs.h"
#include "metrics/passes/order.h"

namespace recmeter {

// By row.
struct Influence {
  Mass* auc;  // Through its positive mass, and through its negative mass.
  double* ne;
};

// Adds `sign` times the task's influences, and writes its PairSums and the terms of sums.h to `out`.
template <typename X>
void AddInfluence(X& x, CountedRows rows, uint32_t n, double sign, Influence influence, Sums* out) {
  const Carver::Frame frame(x);
  const Ranking ranking = RankCounted(x, n, nullptr, rows);
  const Order order = ranking.order;
  SumPairs(x, ranking, out);
  Total(
      x, n, [=] RECMETER_HOST_DEVICE(uint32_t i) { return rows.keys[i] == kIgnoredKey ? Sums{} : rows.Terms(i); }, out,
      1);
  x.ForEach(n, [=] RECMETER_HOST_DEVICE(uint32_t i) {
    const PairSums all = {out[0].term[0], out[0].term[1], out[0].term[2]};
    if (!order.Present(i) || !HasBothClasses(all)) return;
    const uint32_t place = order.rows[i];
    const Sums own = rows.Terms(place);
    const double positive = own.term[kPositiveMass];
    const double negative = own.term[kNegativeMass];

    // Twice the mass above the row, with half of the mass that ties.
    const Mass above = order.BeforeTie(ranking.running, i) + ranking.running[RunEnd(order.keys, i, n) - 1];
    const double beats = 1.0 - 0.5 * above.negative / all.negative;
    const double beaten = 0.5 * above.positive / all.positive;
    influence.auc[place] = influence.auc[place] + Mass{sign * positive / all.positive * (beats - AucOf(all)),
                                                       sign * negative / all.negative * (beaten - AucOf(all))};

    // The loss per unit of each class when predicting the base rate.
    const double positive_loss = log1p(all.negative / all.positive);
    const double negative_loss = log1p(all.positive / all.negative);
    const double base_loss = all.positive * positive_loss + all.negative * negative_loss;
    const double ne = out[1].term[kLoss] / base_loss;
    influence.ne[place] +=
        sign * (own.term[kLoss] - ne * (positive * positive_loss + negative * negative_loss)) / base_loss;
  });
}

// Writes kSpreadSums, of `b` less `a` if it is `paired` and otherwise of `a`. Units are the groups of `ids`, or the
// rows if there are none.
//
//   0     over the units: the squares of AUC's two influences, their product, and the square of NE's
//   1     the units of `a` with positive mass, with negative mass and with any; the rows in which the tasks differ
//   2, 3  what AddInfluence writes for `a`
//   4, 5  the same for `b`
template <typename X>
void SumSpread(X& x, CountedRows a, CountedRows b, bool paired, const uint64_t* ids, bool clustered, uint32_t n,
               Sums* out) {
  const Influence influence = {x.template Take<Mass>(n), x.template Take<double>(n)};
  x.ForEach(n, [=] RECMETER_HOST_DEVICE(uint32_t i) {
    influence.auc[i] = {};
    influence.ne[i] = 0.0;
  });
  AddInfluence(x, a, n, -1.0, influence, x.measuring() ? out : out + 2);
  if (paired) AddInfluence(x, b, n, 1.0, influence, x.measuring() ? out : out + 4);

  const Order units = clustered ? SortIds(x, ids, n) : Order{};
  Mass* auc = x.template Take<Mass>(n);
  Mass* ne_and_differing = x.template Take<Mass>(n);
  Mass* mass = x.template Take<Mass>(n);
  x.ForEach(n, [=] RECMETER_HOST_DEVICE(uint32_t i) {
    const uint32_t row = clustered ? units.rows[i] : i;
    const Outcome outcome = a.outcomes[row];
    const Outcome other = paired ? b.outcomes[row] : outcome;
    const bool differs = outcome.weight != other.weight || (outcome.weight > 0.0F && outcome.label != other.label);
    auc[i] = influence.auc[row];
    ne_and_differing[i] = {influence.ne[row], differs ? 1.0 : 0.0};
    mass[i] = MassOf(outcome);
  });
  for (Mass* values : {auc, ne_and_differing, mass}) {
    if (clustered) x.RunningSums(units.keys, 0, values, n);
  }
  const auto ends_unit = [=] RECMETER_HOST_DEVICE(uint32_t i) {
    return !clustered || i + 1 == n || units.keys[i + 1] != units.keys[i];
  };
  Total(
      x, n,
      [=] RECMETER_HOST_DEVICE(uint32_t i) {
        if (!ends_unit(i)) return Sums{};
        const Mass own = auc[i];
        const double ne = ne_and_differing[i].positive;
        return Sums{{own.positive * own.positive, own.negative * own.negative, own.positive * own.negative, ne * ne}};
      },
      out);
  Total(
      x, n,
      [=] RECMETER_HOST_DEVICE(uint32_t i) {
        if (!ends_unit(i)) return Sums{};
        const double positive = mass[i].positive > 0.0 ? 1.0 : 0.0;
        const double negative = mass[i].negative > 0.0 ? 1.0 : 0.0;
        return Sums{{positive, negative, fmax(positive, negative), ne_and_differing[i].negative}};
      },
      out, 1);
}

}  // namespace recmeter
