#include "metrics/cpu/sum_rows.h"

#include "metrics/cpu/vector_math.h"
#include "metrics/cpu/with_kind.h"

namespace recmeter::cpu {
namespace {

struct Findings {
  uint32_t counted;
  bool has_invalid;
  bool has_soft_label;
};

RECMETER_VECTOR_LOOP Findings Unpack(RingColumns rows, int64_t count, SummedBlock& __restrict block) {
  uint32_t counted = 0;
  uint32_t standing_bits = 0;
  uint32_t soft_bits = 0;
  for (int64_t i = 0; i < count; ++i) {
    const uint32_t keep = 0U - uint32_t{rows.rank_keys[i] != kIgnoredKey};
    const uint32_t label_bits = FloatBits(rows.outcomes[i].label);
    block.predictions[i] = FloatOfBits(FloatBits(PredictionOfKey(rows.rank_keys[i])) & keep);
    block.labels[i] = FloatOfBits(label_bits & keep);
    block.weights[i] = rows.outcomes[i].weight;
    counted += keep & 1;
    standing_bits |= label_bits & ~keep;
    soft_bits |= label_bits & keep & (0U - uint32_t{label_bits != FloatBits(1.0F)});
  }
  return {counted, standing_bits != 0, soft_bits != 0};
}

template <TaskKind kKind, LabelRange kLabels>
RECMETER_VECTOR_LOOP Sums SumTerms(SummedBlock& block, int64_t count) {
  double positive = 0;
  double negative = 0;
  double predicted = 0;
  double loss = 0;
#pragma omp simd reduction(+ : positive, negative, predicted, loss)
  for (int64_t i = 0; i < count; ++i) {
    const auto [terms] =
        RowTerms<VectorMath, kLabels>(kKind, {block.predictions[i], block.labels[i], block.weights[i]});
    positive += terms[kPositiveMass];
    negative += terms[kNegativeMass];
    predicted += terms[kPredictedMass];
    loss += terms[kLoss];
    block.predicted[i] = terms[kPredictedMass];
    block.losses[i] = terms[kLoss];
  }
  return {{positive, negative, predicted, loss}};
}

RECMETER_VECTOR_LOOP CellSums SumSquares(const SummedBlock& block) {
  // A compiler keeps a sum in vector lanes only if it is a variable of its own.
  double ww = 0;
  double wp = 0;
  double wl = 0;
  double pp = 0;
  double pl = 0;
  double ll = 0;
  double rr = 0;
  const int64_t count = block.rows;
#pragma omp simd reduction(+ : ww, wp, wl, pp, pl, ll, rr)
  for (int64_t i = 0; i < count; ++i) {
    const double weight = block.weights[i];
    const double positive = weight * block.labels[i];
    const double loss = block.losses[i];
    const double residual = block.predicted[i] - positive;
    ww += weight * weight;
    wp += weight * positive;
    wl += weight * loss;
    pp += positive * positive;
    pl += positive * loss;
    ll += loss * loss;
    rr += residual * residual;
  }
  return {block.totals.sums, static_cast<double>(block.totals.census[Standing::kCounts]), {ww, wp, wl, pp, pl, ll, rr}};
}

}  // namespace

BlockTotals SumRows(TaskKind kind, RingColumns rows, int64_t count) {
  SummedBlock block;
  SumRows(kind, rows, count, block);
  return block.totals;
}

void SumRows(TaskKind kind, RingColumns rows, int64_t count, SummedBlock& block) {
  const Findings findings = Unpack(rows, count, block);
  BlockTotals totals{};
  totals.sums = kind == TaskKind::kProbability && !findings.has_soft_label
                    ? SumTerms<TaskKind::kProbability, LabelRange::kHard>(block, count)
                    : WithKind(kind, [&](auto known) { return SumTerms<known(), LabelRange::kAny>(block, count); });
  totals.census.Add(Standing::kCounts, findings.counted);
  for (int64_t i = 0; findings.has_invalid && i < count; ++i) {
    if (rows.rank_keys[i] == kIgnoredKey) totals.AddRingRow(kind, kIgnoredKey, rows.outcomes[i]);
  }
  block.rows = count;
  block.totals = totals;
}

CellSums SumCell(const SummedBlock& block) { return SumSquares(block); }

}  // namespace recmeter::cpu
