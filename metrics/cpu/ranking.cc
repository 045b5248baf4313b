#include "metrics/cpu/ranking.h"

#include <algorithm>
#include <optional>

namespace recmeter::cpu {

Need Ranking::Memory(int64_t capacity) {
  return {&memory_, std::max(PairLevels::MemoryBytes(capacity), RankOrder::MemoryBytes(capacity))};
}

int64_t Ranking::ScratchBytes(int64_t capacity, bool grouped, int threads) {
  return std::max(PairLevels::ScratchBytes(capacity, threads), RankOrder::ScratchBytes(capacity, grouped, threads));
}

void Ranking::KeepOrder(const Ring& ring) {
  levels_.Clear();
  ordered_until_row_ = std::max(ordered_until_row_, ring.end_row + ring.capacity);
}

PairSums Ranking::Pairs(const Ring& ring, RingColumns columns, Mass window, Workspace workspace) {
  if (ring.Rows() >= PairLevels::kLeastRows && ring.end_row >= ordered_until_row_) {
    order_.Clear();
    if (const std::optional<PairSums> pairs = levels_.Update(ring, columns, window, workspace)) return *pairs;
    // Trying costs a pass, so each failure doubles the stream before the next.
    ordered_until_row_ = 2 * ring.end_row;
  }
  order_.Update(ring, columns, workspace);
  return order_.Pairs();
}

GroupSums Ranking::Groups(const Ring& ring, RingColumns columns, const uint64_t* grouping_keys, Workspace workspace) {
  KeepOrder(ring);
  order_.Update(ring, columns, workspace);
  return order_.Groups(ring, grouping_keys, workspace);
}

void Ranking::Clear() {
  levels_.Clear();
  order_.Clear();
  ordered_until_row_ = 0;
}

}  // namespace recmeter::cpu
