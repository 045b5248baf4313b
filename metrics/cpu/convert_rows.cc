#include "metrics/cpu/convert_rows.h"

#include <bit>

#include "metrics/census.h"
#include "metrics/cpu/vector_math.h"
#include "metrics/cpu/with_kind.h"

namespace recmeter::cpu {
namespace {

// Writes every row that does not count as an absent one. Returns whether any of those had a weight.
template <TaskKind kKind>
RECMETER_VECTOR_LOOP bool WriteRows(RowColumns rows, int64_t count, uint32_t* __restrict rank_keys,
                                    Outcome* __restrict outcomes) {
  uint32_t dropped_weight_bits = 0;
  for (int64_t i = 0; i < count; ++i) {
    const Row row = rows.At(i);
    // A mask, since GCC would turn several choices into one branch.
    const uint32_t keep = Classify(kKind, row) == RowState::kCounts ? ~0U : 0U;
    rank_keys[i] = RankKey(row.prediction) | ~keep;
    outcomes[i].label = std::bit_cast<float>(FloatBits(row.label) & keep);
    outcomes[i].weight = std::bit_cast<float>(FloatBits(row.weight) & keep);
    dropped_weight_bits |= ~keep & FloatBits(row.weight);
  }
  return dropped_weight_bits != 0;
}

}  // namespace

InvalidRows ConvertRows(TaskKind kind, RowColumns rows, int64_t count, RowRoom out) {
  InvalidRows invalid{};
  // Rows of weight 0 are common, and are not invalid.
  if (!WithKind(kind, [&](auto known) { return WriteRows<known()>(rows, count, out.rank_keys, out.outcomes); })) {
    return invalid;
  }
  for (int64_t i = 0; i < count; ++i) {
    if (out.rank_keys[i] != kIgnoredKey) continue;
    invalid.Count(Classify(kind, rows.At(i)));
    out.outcomes[i] = IgnoredOutcome(StandingOf(kind, rows.At(i)));
  }
  return invalid;
}

}  // namespace recmeter::cpu
