#pragma once

// The metrics that rank the rows of one batch, most of them within its sessions.

#include "metrics/accumulator.h"
#include "metrics/census.h"
#include "metrics/example.h"
#include "metrics/pairs.h"
#include "metrics/passes/concordance.h"
#include "metrics/passes/order.h"

namespace recmeter {

// Rows as they were sent. Only the first `*count` places hold any.
struct SentRows {
  TaskKind kind;
  const Row* rows;
  const uint32_t* count;
  const uint32_t* ranks;  // If set, these rank keys stand in for the predictions.
  bool graded;            // Any finite label counts.
  // If set, the two sessions at `borders` are left out.
  const uint64_t* ids;
  const uint64_t* borders;

  RECMETER_HOST_DEVICE bool Present(uint32_t i) const {
    return i < *count && StandingOf(kind, rows[i]) != Standing::kAbsent;
  }

  // All zero unless the row counts.
  RECMETER_HOST_DEVICE Row Counted(uint32_t i) const {
    if (i >= *count) return {};
    const Standing standing = StandingOf(kind, rows[i]);
    if (standing != Standing::kCounts && !(graded && standing == Standing::kGradedLabel)) return {};
    if (borders != nullptr && (ids[i] == borders[0] || ids[i] == borders[1])) return {};
    return {Score(i), rows[i].label, rows[i].weight};
  }

  // The same whatever its weight, which becomes 1.
  RECMETER_HOST_DEVICE Row Unweighted(uint32_t i) const {
    if (i >= *count || Classify(kind, {rows[i].prediction, rows[i].label, 1.0F}) != RowState::kCounts) return {};
    return {Score(i), rows[i].label, 1.0F};
  }

  RECMETER_HOST_DEVICE float Score(uint32_t i) const {
    return ranks == nullptr ? rows[i].prediction : PredictionOfKey(ranks[i]);
  }
};

// The ids of the first and the last row that is present, if any is. Those sessions may reach into other batches, so
// they are left to host_sessions.h.
template <typename X>
const uint64_t* FindBorders(X& x, SentRows batch, const uint64_t* ids, uint32_t n) {
  uint64_t* borders = x.template Take<uint64_t>(2);
  const Carver::Frame frame(x);
  const Mass* present = SumUp(x, {nullptr, nullptr, n}, 0,
                              [=] RECMETER_HOST_DEVICE(uint32_t i) { return Mass{batch.Present(i) ? 1.0 : 0.0, 0.0}; });
  x.ForEach(n, [=] RECMETER_HOST_DEVICE(uint32_t i) {
    if (!batch.Present(i)) return;
    if (present[i].positive == 1.0) borders[0] = ids[i];
    if (present[i].positive == present[n - 1].positive) borders[1] = ids[i];
  });
  return borders;
}

// Sets `*out` to the sum of the AUCs of the sessions that count, and their number.
template <typename X>
void SumSessionAuc(X& x, SentRows batch, const uint32_t* sessions, uint32_t n, Sums* out) {
  const Ranking ranking =
      RankByScore(x, n, sessions, [=] RECMETER_HOST_DEVICE(uint32_t i) { return batch.Counted(i); });
  const Order order = ranking.order;
  const Mass* pairs_and_ties = SumUp(x, order, kByGroup, [=] RECMETER_HOST_DEVICE(uint32_t i) {
    return Mass{ranking.OrderedPairs(i), order.EndsTie(i) ? 1.0 : 0.0};
  });
  Total(
      x, n,
      [=] RECMETER_HOST_DEVICE(uint32_t i) {
        const PairSums pairs = {ranking.running[i].positive, ranking.running[i].negative, pairs_and_ties[i].positive};
        const bool counts = order.EndsGroup(i) && HasBothClasses(pairs) && pairs_and_ties[i].negative > 1.0;
        return counts ? Sums{{AucOf(pairs), 1.0}} : Sums{};
      },
      out);
}

// The rows as NDCG ranks them.
struct GradedRows {
  SentRows batch;
  uint32_t flags;
  int32_t cut;

  // A prediction or a label as the flags make it.
  RECMETER_HOST_DEVICE double Grade(double value, double weight) const {
    return ((flags & kNegative) != 0 ? 1.0 - value : value) * ((flags & kScaleByWeights) != 0 ? weight : 1.0);
  }

  // A float32 in the order of the grades of a field of this `kind`. Only a product has to be rounded.
  RECMETER_HOST_DEVICE float RankOf(TaskKind kind, float value, float weight) const {
    if ((flags & kScaleByWeights) != 0) return static_cast<float>(Grade(ValueOfPrediction(kind, value), weight));
    return (flags & kNegative) != 0 ? -value : value;
  }

  RECMETER_HOST_DEVICE double LabelGrade(const Order& order, uint32_t i) const {
    const Row row = batch.Counted(order.rows[i]);
    return Grade(row.label, row.weight);
  }

  // `ideal` has the same rows, from the highest label down.
  RECMETER_HOST_DEVICE double Gain(const Order& order, const Order& ideal, uint32_t i) const {
    constexpr double kLn2 = 0.6931471805599453;
    if (!order.Present(i)) return 0.0;
    const double label = LabelGrade(order, i);
    const bool exponential = (flags & kExponentialGain) != 0;
    if ((flags & kBounded) == 0) return exponential ? exp2(label) - 1.0 : label;
    if (label <= 0.0) return 0.0;
    // Over 2 to the session's highest label, which cancels in the ratio and leaves nothing to overflow.
    return exponential ? exp2(fmin(label - LabelGrade(ideal, order.GroupBegin(i)), 0.0)) * -expm1(-label * kLn2)
                       : label;
  }

  RECMETER_HOST_DEVICE double Discount(const Order& order, uint32_t i) const {
    const uint32_t place = i - order.GroupBegin(i);
    return cut > 0 && place >= static_cast<uint32_t>(cut) ? 0.0 : 1.0 / log2(place + 2.0);
  }
};

enum class Field : uint8_t { kPrediction, kLabel, kWeight };

// From the highest value of that field down.
template <typename X>
Order RankBy(X& x, Field field, GradedRows rows, const uint32_t* sessions, uint32_t n) {
  return Rank(x, n, sessions, [=] RECMETER_HOST_DEVICE(uint32_t i) {
    const Row row = rows.batch.Counted(i);
    if (row.weight == 0.0F) return kIgnoredKey;
    if (field == Field::kWeight) return Reversed(RankKey(row.weight));
    if (field == Field::kLabel) return Reversed(RankKey(rows.RankOf(TaskKind::kRegression, row.label, row.weight)));
    return Reversed(RankKey(rows.RankOf(rows.batch.kind, row.prediction, row.weight)));
  });
}

// Sets `*out` to the weighted sum of the sessions' values, and their weight if it is kBounded, or else their number.
template <typename X>
void SumNdcg(X& x, GradedRows rows, const uint32_t* sessions, uint32_t n, Sums* out) {
  const Order order = RankBy(x, Field::kPrediction, rows, sessions, n);
  const Order ideal = RankBy(x, Field::kLabel, rows, sessions, n);
  const Mass* tie = SumUp(x, order, kByTie, [=] RECMETER_HOST_DEVICE(uint32_t i) {
    return Mass{rows.Gain(order, ideal, i), rows.Discount(order, i)};
  });
  const Mass* gain_and_length = SumUp(x, order, kByGroup, [=] RECMETER_HOST_DEVICE(uint32_t i) {
    if (!order.EndsTie(i)) return Mass{};
    const double length = i + 1 - RunBegin(order.keys, i);
    return Mass{tie[i].positive * tie[i].negative / length, length};
  });
  const Mass* ideal_gain = SumUp(x, ideal, kByGroup, [=] RECMETER_HOST_DEVICE(uint32_t i) {
    return Mass{rows.Gain(ideal, ideal, i) * rows.Discount(ideal, i), 0.0};
  });
  const Order heaviest = RankBy(x, Field::kWeight, rows, sessions, n);
  Total(
      x, n,
      [=] RECMETER_HOST_DEVICE(uint32_t i) {
        const double least_length = (rows.flags & kNoSingleSessions) != 0 ? 2.0 : 1.0;
        if (!order.EndsGroup(i) || gain_and_length[i].negative < least_length) return Sums{};
        double value = ideal_gain[i].positive == 0.0 ? 0.0 : gain_and_length[i].positive / ideal_gain[i].positive;
        const bool bounded = (rows.flags & kBounded) != 0;
        if (bounded) value = fmin(value, 1.0);
        if ((rows.flags & kDecreasing) != 0) value = 1.0 - value;
        const double weight =
            (rows.flags & kScaleByWeights) != 0 ? 1.0 : rows.batch.Counted(heaviest.rows[order.GroupBegin(i)]).weight;
        // A gain that is not bounded can overflow.
        return IsFinite(value * weight) ? Sums{{value * weight, bounded ? weight : 1.0}} : Sums{};
      },
      out);
}

// Sets `*out` to the weight that is relevant and selected, that is relevant, and that is selected.
template <typename X>
void SumSessionTop(X& x, SentRows batch, uint32_t places, bool ranks_labels, const uint32_t* sessions, uint32_t n,
                   Sums* out) {
  const GradedRows rows = {batch, 0, 0};
  float* top_labels = x.template Take<float>(n);
  if (ranks_labels) {
    const Order by_label = RankBy(x, Field::kLabel, rows, sessions, n);
    x.ForEach(n, [=] RECMETER_HOST_DEVICE(uint32_t i) {
      top_labels[by_label.rows[i]] = RunBegin(by_label.keys, i) - by_label.GroupBegin(i) < places ? 1.0F : 0.0F;
    });
  }
  const Order order = RankBy(x, Field::kPrediction, rows, sessions, n);
  Total(
      x, n,
      [=] RECMETER_HOST_DEVICE(uint32_t i) {
        if (!order.Present(i)) return Sums{};
        const Row row = batch.Counted(order.rows[i]);
        const uint32_t begin = RunBegin(order.keys, i);
        const double share = ShareOfPlaces(places, begin - order.GroupBegin(i), RunEnd(order.keys, i, n) - begin);
        const double relevant = double{row.weight} * (ranks_labels ? top_labels[order.rows[i]] : row.label);
        return Sums{{relevant * share, relevant, row.weight * share}};
      },
      out);
}

// Sets `*out` to what these rows add to an accumulator that HasSessions, or to one of kXauc, which needs no `ids`.
template <typename X>
void SumRankedBatch(X& x, const Accumulator& own, SentRows batch, const uint64_t* ids, uint32_t n, Sums* out) {
  if (own.recipe == Recipe::kXauc) {
    const auto row_at = [=] RECMETER_HOST_DEVICE(uint32_t i) { return batch.Counted(i); };
    return SumConcordance(x, n, nullptr, row_at, {true, 1.0, 1.0}, out);
  }
  SentRows rows = batch;
  rows.graded = (own.flags & kBounded) != 0;
  if ((own.flags & kScaleByWeights) != 0) rows.ranks = nullptr;  // A product needs the value itself.
  if ((own.flags & kJoinsBatches) != 0) {
    rows.ids = ids;
    rows.borders = FindBorders(x, batch, ids, n);
  }
  const uint32_t* sessions = NumberGroups(x, ids, n);
  if (own.recipe == Recipe::kSessionAuc) return SumSessionAuc(x, rows, sessions, n, out);
  if (own.recipe == Recipe::kNdcg) return SumNdcg(x, {rows, own.flags, own.count}, sessions, n, out);
  SumSessionTop(x, rows, own.count, (own.flags & kRankLabels) != 0, sessions, n, out);
}

}  // namespace recmeter
