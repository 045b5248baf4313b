#include "metrics/cpu/rank_order.h"

#include <algorithm>
#include <numeric>
#include <vector>

#include "metrics/cpu/merge.h"
#include "metrics/cpu/pair_scan.h"
#include "metrics/cpu/parallel.h"

namespace recmeter::cpu {
namespace {

// With more new rows than this a merge gains little, and the whole window is sorted. So a kept row is never too
// old for Ring::AgeOf.
int64_t MostMergedRows(int64_t window_rows) { return window_rows / 4; }

// Writes the ring's rows from `first_row` on to `out`, the ignored ones apart. Returns how many.
int64_t Collect(const Ring& ring, RingColumns columns, int64_t first_row, RankedRow* out, int threads) {
  const int64_t rows = ring.end_row - first_row;
  std::vector<int64_t> starts(PieceCount(rows) + 1);
  ForEachPiece(rows, threads, [&](Piece piece) {
    int64_t count = 0;
    ring.ForEachRow(first_row + piece.begin, first_row + piece.end,
                    [&](int64_t /*row*/, int64_t slot) { count += columns.rank_keys[slot] != kIgnoredKey ? 1 : 0; });
    starts[piece.index + 1] = count;
  });
  std::partial_sum(starts.begin(), starts.end(), starts.begin());
  ForEachPiece(rows, threads, [&](Piece piece) {
    RankedRow* next = out + starts[piece.index];
    ring.ForEachRow(first_row + piece.begin, first_row + piece.end, [&](int64_t row, int64_t slot) {
      const uint32_t rank_key = columns.rank_keys[slot];
      if (rank_key != kIgnoredKey) *next++ = {rank_key, static_cast<uint32_t>(row), columns.outcomes[slot]};
    });
  });
  return starts.back();
}

}  // namespace

int64_t RankOrder::ScratchBytes(int64_t capacity, bool grouped, int threads) {
  const int64_t update_rows = MergeSpareRows(capacity, threads) + MostMergedRows(capacity);
  return std::max(update_rows * int64_t{sizeof(RankedRow)}, grouped ? 2 * capacity * int64_t{sizeof(GroupedRow)} : 0);
}

void RankOrder::Update(const Ring& ring, RingColumns columns, Workspace workspace) {
  const int64_t new_rows = ring.end_row - end_row_;
  if (new_rows == 0) return;
  auto* sorted = sorted_.As<RankedRow>();
  auto* spare = workspace.As<RankedRow>();
  if (rows_ == 0 || new_rows > MostMergedRows(ring.Rows())) {
    rows_ = Collect(ring, columns, ring.FirstRow(), spare, workspace.threads);
    RadixSort(spare, sorted, rows_, workspace.threads);
    pairs_ = SumPairs({sorted, sorted + rows_}, workspace.threads);
  } else {
    RankedRow* entering = spare + MergeSpareRows(ring.Rows(), workspace.threads);
    const int64_t count = Collect(ring, columns, end_row_, spare, workspace.threads);
    RadixSort(spare, entering, count, workspace.threads);
    const Merged merged = Merge(ring, {sorted, sorted + rows_}, {entering, entering + count}, spare, workspace.threads);
    rows_ = merged.rows;
    pairs_ = merged.pairs;
  }
  end_row_ = ring.end_row;
}

GroupSums RankOrder::Groups(const Ring& ring, const uint64_t* grouping_keys, Workspace workspace) const {
  if (rows_ == 0) return {};
  const auto* sorted = sorted_.As<RankedRow>();
  auto* by_rank = workspace.As<GroupedRow>();
  GroupedRow* by_group = by_rank + rows_;
  const int64_t end_slot = ring.SlotOf(ring.end_row);
  ForEachPiece(rows_, workspace.threads, [&](Piece piece) {
    const Ring local = ring;
    for (int64_t i = piece.begin; i < piece.end; ++i) {
      const int64_t slot = end_slot - local.AgeOf(sorted[i].row);
      by_rank[i] = {grouping_keys[slot + (slot < 0 ? local.capacity : 0)], sorted[i].rank_key, sorted[i].outcome};
    }
  });
  // The sort is stable, so each group stays in the order of its scores.
  RadixSort(by_rank, by_group, rows_, workspace.threads);
  return SumGroups({by_group, static_cast<size_t>(rows_)}, workspace.threads);
}

void RankOrder::Clear() {
  rows_ = 0;
  pairs_ = {};
  end_row_ = 0;
}

}  // namespace recmeter::cpu
