// Memory traffic is what a merge costs, so the old rows are read twice and written once. The first reading counts those
// that stay, which tells the sources of each piece of the result. Each thread then builds a run of pieces, one at a
// time in a buffer, in an order that overwrites no row before it is read.

#include "metrics/cpu/merge.h"

#include <algorithm>
#include <bit>
#include <numeric>
#include <vector>

#include "metrics/cpu/pair_scan.h"
#include "metrics/cpu/parallel.h"

namespace recmeter::cpu {
namespace {

// One more than a piece, since a row is written before it is known to stay.
int64_t BufferRows(int64_t rows) { return std::min(rows, kPieceRows) + 1; }

// A processor's own prefetching stops at each 4 KiB border. An address beyond the rows does no harm.
void ReadAhead(const RankedRow& row) {
  __builtin_prefetch(reinterpret_cast<const void*>(reinterpret_cast<uintptr_t>(&row) + 4096), /*for reading*/ 0,
                     /*into L2*/ 2);
}

// How many rows of each source, and of the result, come before some point of the merge.
struct Border {
  int64_t old;
  int64_t entering;
  int64_t result;
};

class BorderFinder {
 public:
  BorderFinder(const Ring& ring, std::span<const RankedRow> old, std::span<const RankedRow> entering, int threads)
      : ring_(ring), old_(old), entering_(entering), staying_before_(old.size() / kStepRows + 1) {
    ForEachPiece(std::ssize(old), threads, [&](Piece piece) {
      for (int64_t end = piece.begin + kStepRows; end <= piece.end; end += kStepRows) {
        staying_before_[end / kStepRows] = CountStaying(end - kStepRows, end);
      }
    });
    std::partial_sum(staying_before_.begin(), staying_before_.end(), staying_before_.begin());
  }

  int64_t ResultRows() const { return StayingBefore(std::ssize(old_)) + std::ssize(entering_); }

  Border Before(int64_t result) const {
    if (!Precedes(0, result)) return {0, result, result};
    // With strides that are powers of two, only the last few probes have any rows to count.
    int64_t last = 0;
    for (auto stride = static_cast<int64_t>(std::bit_floor(old_.size())); stride > 0; stride /= 2) {
      if (Precedes(last + stride, result)) last += stride;
    }
    return {last + 1, result - StayingBefore(last + 1), result};
  }

 private:
  static constexpr int64_t kStepRows = 256;
  static_assert(kPieceRows % kStepRows == 0);

  uint32_t CountStaying(int64_t begin, int64_t end) const {
    uint32_t count = 0;
    for (int64_t i = begin; i < end; ++i) {
      ReadAhead(old_[i]);
      count += ring_.Holds(old_[i].row) ? 1 : 0;
    }
    return count;
  }

  int64_t StayingBefore(int64_t i) const { return staying_before_[i / kStepRows] + CountStaying(i - i % kStepRows, i); }

  // Whether there is an old row `i`, and the merge reaches it before it has put out `result` rows.
  bool Precedes(int64_t i, int64_t result) const {
    if (i >= std::ssize(old_)) return false;
    const int64_t room = result - StayingBefore(i);
    return room > std::ssize(entering_) || (room > 0 && entering_[room - 1].rank_key >= old_[i].rank_key);
  }

  Ring ring_;
  std::span<const RankedRow> old_;
  std::span<const RankedRow> entering_;
  std::vector<uint32_t> staying_before_;  // Each multiple of kStepRows.
};

// Some consecutive old rows, cut where the result of the thread that reads them begins and ends. Other threads may
// overwrite the first and last parts, so it reads a copy of those.
struct Cuts {
  int64_t begin;
  int64_t own_begin;
  int64_t own_end;
  int64_t end;
};

Cuts Cut(const Border& from, const Border& to, const Border& thread_from, const Border& thread_to) {
  return {from.old, std::clamp(thread_from.result, from.old, to.old), std::clamp(thread_to.result, from.old, to.old),
          to.old};
}

// Writes the rows of `old` that stay, and takes from `entering` those that go before the last row of `old`.
RankedRow* Interleave(Ring ring, std::span<const RankedRow> old, std::span<const RankedRow>& entering, RankedRow* out) {
  std::span<const RankedRow> left = entering;
  const auto next_key = [&] { return left.empty() ? kIgnoredKey : left.front().rank_key; };
  uint32_t key = next_key();
  for (const RankedRow& row : old) {
    for (; key < row.rank_key; key = next_key()) {
      *out++ = left.front();
      left = left.subspan(1);
    }
    ReadAhead(row);
    const bool stays = ring.Holds(row.row);
    *out = row;
    out += stays ? 1 : 0;
  }
  entering = left;
  return out;
}

}  // namespace

int64_t MergeSpareRows(int64_t rows, int threads) { return rows + ThreadsFor(rows, threads) * BufferRows(rows); }

Merged Merge(const Ring& ring, std::span<RankedRow> old, std::span<const RankedRow> entering, RankedRow* spare,
             int most_threads) {
  const BorderFinder finder(ring, old, entering, most_threads);
  const int64_t rows = finder.ResultRows();
  const int64_t pieces = PieceCount(rows);
  const int threads = ThreadsFor(rows, most_threads);
  std::vector<Border> borders(pieces + 1);
  ParallelFor(pieces + 1, threads, [&](int64_t i) { borders[i] = finder.Before(std::min(rows, i * kPieceRows)); });

  RankedRow* sorted = old.data();
  ForEachShare(pieces, threads, [&](Piece share) {
    const Cuts cuts = Cut(borders[share.begin], borders[share.end], borders[share.begin], borders[share.end]);
    std::copy(sorted + cuts.begin, sorted + cuts.own_begin, spare + cuts.begin);
    std::copy(sorted + cuts.own_end, sorted + cuts.end, spare + cuts.own_end);
  });

  std::vector<Stretch> stretches(pieces);
  const auto build = [&](int64_t piece, Piece share) {
    const Border& from = borders[piece];
    const Border& to = borders[piece + 1];
    const Cuts cuts = Cut(from, to, borders[share.begin], borders[share.end]);
    std::span<const RankedRow> left = entering.subspan(from.entering, to.entering - from.entering);
    RankedRow* buffer = spare + old.size() + share.index * BufferRows(rows);
    RankedRow* end = Interleave(ring, {spare + cuts.begin, spare + cuts.own_begin}, left, buffer);
    end = Interleave(ring, {sorted + cuts.own_begin, sorted + cuts.own_end}, left, end);
    end = Interleave(ring, {spare + cuts.own_end, spare + cuts.end}, left, end);
    end = std::copy(left.begin(), left.end(), end);
    std::copy(buffer, end, sorted + from.result);
    stretches[piece] = ScanStretch({buffer, end});
  };
  ForEachShare(pieces, threads, [&](Piece share) {
    for (int64_t begin = share.begin, end = 0; begin < share.end; begin = end) {
      // A piece that ends beyond its old rows overwrites some of the next one's, and so must wait for it.
      end = begin + 1;
      while (end < share.end && borders[end].result > borders[end].old) ++end;
      for (int64_t piece = end - 1; piece >= begin; --piece) build(piece, share);
    }
  });
  return {rows, SumStretches(stretches)};
}

}  // namespace recmeter::cpu
