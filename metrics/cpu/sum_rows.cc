#include "metrics/cpu/sum_rows.h"

#include <array>

#include "metrics/cpu/vector_math.h"
#include "metrics/cpu/with_kind.h"

namespace recmeter::cpu {
namespace {

// Rows as they were sent. An ignored one is all zeros, and so are its terms.
struct Block {
  std::array<float, kBlockRows> predictions;
  std::array<float, kBlockRows> labels;
  std::array<float, kBlockRows> weights;
};

struct Findings {
  uint32_t counted;
  bool has_invalid;
  bool has_soft_label;
};

RECMETER_VECTOR_LOOP Findings Unpack(RingColumns rows, int64_t count, Block& __restrict block) {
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
RECMETER_VECTOR_LOOP Sums SumTerms(const Block& block, int64_t count) {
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
  }
  return {{positive, negative, predicted, loss}};
}

}  // namespace

BlockTotals SumRows(TaskKind kind, RingColumns rows, int64_t count) {
  Block block;
  const Findings findings = Unpack(rows, count, block);
  BlockTotals totals{};
  totals.sums = kind == TaskKind::kProbability && !findings.has_soft_label
                    ? SumTerms<TaskKind::kProbability, LabelRange::kHard>(block, count)
                    : WithKind(kind, [&](auto known) { return SumTerms<known(), LabelRange::kAny>(block, count); });
  totals.census.Add(Standing::kCounts, findings.counted);
  for (int64_t i = 0; findings.has_invalid && i < count; ++i) {
    if (rows.rank_keys[i] == kIgnoredKey) totals.AddRingRow(kind, kIgnoredKey, rows.outcomes[i]);
  }
  return totals;
}

}  // namespace recmeter::cpu
