#include "metrics/cpu/pair_scan.h"

#include <bit>
#include <numeric>
#include <vector>

#include "metrics/cpu/parallel.h"

namespace recmeter::cpu {
namespace {

// A Mass in one register, the positive part first.
using Lanes = double __attribute__((vector_size(16)));
using LaneBits = int64_t __attribute__((vector_size(16)));

Lanes LanesOf(Mass mass) { return Lanes{mass.positive, mass.negative}; }

template <typename T>
Stretch Scan(std::span<const T> rows) {
  static constexpr LaneBits kMasks[] = {{0, 0}, {-1, -1}};
  Tie lowest{rows.front().rank_key, {}};
  size_t next = 0;
  for (; next < rows.size() && rows[next].rank_key == lowest.rank_key; ++next) {
    lowest.mass = lowest.mass + MassOf(rows[next].outcome);
  }
  Lanes all = LanesOf(lowest.mass);
  Lanes tie = all;
  uint32_t rank_key = lowest.rank_key;
  // Sums of each row's mass times some of the other class's: that of all earlier rows twice and its own once, and that
  // of the earlier rows of its tie.
  Lanes with_all = {0.0, lowest.mass.positive * lowest.mass.negative};
  Lanes with_tie = {};
  for (const T& row : rows.subspan(next)) {
    const Lanes mass = LanesOf(MassOf(row.outcome));
    const Lanes crossed = {mass[1], mass[0]};
    // Scores tie unpredictably, so a mask stands in for a branch.
    tie = std::bit_cast<Lanes>(std::bit_cast<LaneBits>(tie) & kMasks[row.rank_key == rank_key ? 1 : 0]);
    rank_key = row.rank_key;
    with_tie += crossed * tie;
    tie += mass;
    const Lanes before = all;
    all += mass;
    with_all += crossed * (before + all);
  }
  // A tied pair counts half, whichever of its rows came first.
  const double ordered = 0.5 * (with_all[1] - with_tie[1] + with_tie[0]);
  return {{all[0], all[1], ordered}, lowest, {rank_key, {tie[0], tie[1]}}};
}

Stretch Join(const Stretch& lower, const Stretch& higher) {
  Stretch joined{Stack(lower.pairs, higher.pairs), lower.lowest, higher.highest};
  const uint32_t border = lower.highest.rank_key;
  if (border != higher.lowest.rank_key) return joined;
  // Stack took the two parts of this tie as ordered. Their pairs count half, whichever side has the positive.
  const Mass below = lower.highest.mass;
  const Mass above = higher.lowest.mass;
  joined.pairs.ordered += 0.5 * (below.positive * above.negative - above.positive * below.negative);
  if (joined.lowest.rank_key == border) joined.lowest.mass = below + above;
  if (joined.highest.rank_key == border) joined.highest.mass = below + above;
  return joined;
}

template <typename T>
PairSums SumSorted(std::span<const T> rows, int threads) {
  if (rows.empty()) return {};
  if (std::ssize(rows) <= kPieceRows) return Scan(rows).pairs;
  std::vector<Stretch> stretches(PieceCount(std::ssize(rows)));
  ForEachPiece(std::ssize(rows), threads,
               [&](Piece piece) { stretches[piece.index] = Scan(rows.subspan(piece.begin, piece.end - piece.begin)); });
  return SumStretches(stretches);
}

// The first row from `begin` on, and before `end`, that has another grouping key than the row before `begin`.
int64_t SkipGroup(std::span<const GroupedRow> rows, int64_t begin, int64_t end) {
  const uint64_t key = rows[begin - 1].grouping_key;
  while (begin < end && rows[begin].grouping_key == key) ++begin;
  return begin;
}

}  // namespace

Stretch ScanStretch(std::span<const RankedRow> rows) { return Scan(rows); }

PairSums SumStretches(std::span<const Stretch> stretches) {
  if (stretches.empty()) return {};
  return std::accumulate(stretches.begin() + 1, stretches.end(), stretches.front(), Join).pairs;
}

PairSums SumPairs(std::span<const RankedRow> rows, int threads) { return SumSorted(rows, threads); }

GroupSums SumGroups(std::span<const GroupedRow> rows, int threads) {
  std::vector<GroupSums> pieces(PieceCount(std::ssize(rows)));
  // A piece sums the groups that start in it, to wherever they end.
  ForEachPiece(std::ssize(rows), threads, [&](Piece piece) {
    GroupSums sums{};
    for (int64_t begin = piece.begin == 0 ? 0 : SkipGroup(rows, piece.begin, piece.end); begin < piece.end;) {
      const int64_t end = SkipGroup(rows, begin + 1, std::ssize(rows));
      sums = sums + GroupTerms(SumSorted(rows.subspan(begin, end - begin), 1));
      begin = end;
    }
    pieces[piece.index] = sums;
  });
  return std::accumulate(pieces.begin(), pieces.end(), GroupSums{});
}

}  // namespace recmeter::cpu
