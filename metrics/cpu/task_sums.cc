#include "metrics/cpu/task_sums.h"

#include <algorithm>
#include <array>
#include <numeric>
#include <utility>
#include <vector>

#include "metrics/carver.h"
#include "metrics/cpu/parallel.h"
#include "metrics/cpu/sum_rows.h"

namespace recmeter::cpu {
namespace {

constexpr int64_t kSectionBlocks = 128;
constexpr int64_t kSectionRows = kSectionBlocks * kBlockRows;
constexpr int kMostTailParts = 1024;

Tally operator+(const Tally& tally, const BlockTotals& more) {
  return {tally.sums + more.sums, tally.census + more.census};
}

}  // namespace

// Each sum is of its slots as they were when the last of them was written.
struct TaskSums::Section {
  BlockTotals all;
  std::array<BlockTotals, kSectionBlocks> blocks;
};

Need TaskSums::Memory(int64_t capacity) { return NeedFor<Section>(sections_, DivideUp(capacity, kSectionRows)); }

void TaskSums::CloseBlock(const Ring& ring, RingColumns columns, const std::optional<BlockTotals>& totals) {
  const int64_t last_slot = ring.SlotOf(ring.end_row - 1);
  const int64_t rows = last_slot % kBlockRows + 1;
  const int64_t block = last_slot / kBlockRows % kSectionBlocks;
  Section& section = sections_.As<Section>()[last_slot / kSectionRows];
  section.blocks[block] = totals ? *totals : SumRows(kind_, columns.From(last_slot + 1 - rows), rows);
  if (block == kSectionBlocks - 1 || last_slot == ring.capacity - 1) {
    section.all = std::accumulate(section.blocks.begin(), section.blocks.begin() + block + 1, BlockTotals{});
  }
  // A restored lifetime may have some of the block's rows already.
  const int64_t new_rows = ring.end_row - std::exchange(summed_rows_, ring.end_row);
  AddToLifetime(new_rows == rows ? section.blocks[block]
                                 : SumRows(kind_, columns.From(last_slot + 1 - new_rows), new_rows));
}

void TaskSums::CatchUp(const Ring& ring, RingColumns columns, int threads) {
  const int64_t rows = ring.end_row - summed_rows_;
  std::vector<BlockTotals> pieces(PieceCount(rows));
  ForEachPiece(rows, ThreadsForLightPass(rows, threads), [&](Piece piece) {
    BlockTotals totals{};
    for (int64_t begin = piece.begin; begin < piece.end; begin += kBlockRows) {
      totals = totals + SumRows(kind_, columns.From(summed_rows_ + begin), std::min(kBlockRows, piece.end - begin));
    }
    pieces[piece.index] = totals;
  });
  for (const BlockTotals& piece : pieces) AddToLifetime(piece);
  summed_rows_ = ring.end_row;
}

void TaskSums::AddToLifetime(const BlockTotals& totals) {
  tail_ = tail_ + totals;
  if (++tail_parts_ < kMostTailParts) return;
  head_ = head_ + std::exchange(tail_, {});
  tail_parts_ = 0;
}

Tally TaskSums::Window(const Ring& ring, RingColumns columns) const {
  const int64_t open_block = ring.SlotOf(ring.end_row) / kBlockRows;
  const int64_t open_slot = open_block * kBlockRows;
  Tally tally = Tally{} + SumRows(kind_, columns.From(open_slot), std::min(kBlockRows, ring.Rows() - open_slot));
  for (int64_t first = 0; first * kBlockRows < ring.Rows(); first += kSectionBlocks) {
    const Section& section = sections_.As<Section>()[first / kSectionBlocks];
    if (open_block < first || open_block >= first + kSectionBlocks) {
      tally = tally + section.all;
      continue;
    }
    for (int64_t block = first; block < first + kSectionBlocks && block * kBlockRows < ring.Rows(); ++block) {
      if (block != open_block) tally = tally + section.blocks[block - first];
    }
  }
  return tally;
}

Tally TaskSums::Lifetime(const Ring& ring, RingColumns columns) const {
  const int64_t open_rows = ring.end_row - summed_rows_;
  if (open_rows == 0) return head_ + tail_;
  return head_ + (tail_ + SumRows(kind_, columns.From(ring.SlotOf(summed_rows_)), open_rows));
}

void TaskSums::RestoreLifetime(const Tally& lifetime, int64_t end_row) {
  head_ = lifetime;
  tail_ = {};
  tail_parts_ = 0;
  summed_rows_ = end_row;
}

void TaskSums::TransferWindow(Archive& archive, const Ring& ring) {
  for (int64_t first = 0; first < ring.Rows(); first += kSectionRows) {
    Section& section = sections_.As<Section>()[first / kSectionRows];
    archive.Value(section.all);
    archive.Array(section.blocks.data(), DivideUp(std::min(kSectionRows, ring.Rows() - first), kBlockRows));
  }
}

}  // namespace recmeter::cpu
