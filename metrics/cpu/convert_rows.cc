#include "metrics/cpu/convert_rows.h"

#include <bit>

namespace recmeter::cpu {
namespace {

// With the kind a constant, the first loop can be vectorised and the last can keep its sums in registers.
template <TaskKind kKind>
void ConvertRowsOfKind(RowColumns rows, int64_t count, uint32_t* __restrict rank_keys, Outcome* __restrict outcomes,
                       Tally& tally) {
  const auto row_at = [&](int64_t i) { return Row{rows.predictions[i], rows.labels[i], rows.weights[i]}; };
  uint32_t dropped_weight_bits = 0;
  uint32_t counted = 0;
  for (int64_t i = 0; i < count; ++i) {
    const Row row = row_at(i);
    // A mask, since GCC would turn several choices into one branch.
    const uint32_t keep = Classify(kKind, row) == RowState::kCounts ? ~0U : 0U;
    rank_keys[i] = RankKey(row.prediction) | ~keep;
    outcomes[i].label = std::bit_cast<float>(FloatBits(row.label) & keep);
    outcomes[i].weight = std::bit_cast<float>(FloatBits(row.weight) & keep);
    counted += keep & 1;
    dropped_weight_bits |= ~keep & FloatBits(row.weight);
  }
  // Rows of weight 0 are common, and are not invalid.
  CensusOf<uint32_t> census{};
  for (int64_t i = 0; dropped_weight_bits != 0 && i < count; ++i) {
    if (rank_keys[i] != kIgnoredKey) continue;
    tally.invalid_rows.Count(Classify(kKind, row_at(i)));
    const Standing standing = StandingOf(kKind, row_at(i));
    census.Add(standing);
    outcomes[i] = IgnoredOutcome(standing);
  }
  census.Add(Standing::kCounts, counted);

  Sums block = tally.open_block.sums;
  Sums tail = tally.lifetime_tail;
  for (int64_t i = 0; i < count; ++i) {
    if (rank_keys[i] == kIgnoredKey) continue;
    const Sums terms = RowTerms(kKind, row_at(i));
    block = block + terms;
    tail = tail + terms;
  }
  tally.open_block = {block, tally.open_block.census + census};
  tally.lifetime_census = tally.lifetime_census + census;
  tally.lifetime_tail = tail;
}

}  // namespace

void ConvertRows(TaskKind kind, RowColumns rows, int64_t count, uint32_t* rank_keys, Outcome* outcomes, Tally& tally) {
  switch (kind) {
    case TaskKind::kProbability:
      return ConvertRowsOfKind<TaskKind::kProbability>(rows, count, rank_keys, outcomes, tally);
    case TaskKind::kLogit:
      return ConvertRowsOfKind<TaskKind::kLogit>(rows, count, rank_keys, outcomes, tally);
    case TaskKind::kScore:
      return ConvertRowsOfKind<TaskKind::kScore>(rows, count, rank_keys, outcomes, tally);
    case TaskKind::kRegression:
      return ConvertRowsOfKind<TaskKind::kRegression>(rows, count, rank_keys, outcomes, tally);
    case TaskKind::kMulticlass:
      return ConvertRowsOfKind<TaskKind::kMulticlass>(rows, count, rank_keys, outcomes, tally);
    case TaskKind::kMultilabel:
      return ConvertRowsOfKind<TaskKind::kMultilabel>(rows, count, rank_keys, outcomes, tally);
  }
}

}  // namespace recmeter::cpu
