#pragma once

#include <cstdint>
#include <optional>

#include "metrics/archive.h"
#include "metrics/census.h"
#include "metrics/cpu/pages.h"
#include "metrics/cpu/ring.h"

namespace recmeter::cpu {

// The sums and the census of some rows.
struct Tally {
  Sums sums;
  Census census;
};

// The additive sums of one task. They are kept by blocks of the ring's slots, so none depends on how rows were cut into
// batches, and nothing is ever subtracted.
class TaskSums {
 public:
  explicit TaskSums(TaskKind kind) : kind_(kind) {}

  // What a window needs before any other call. An evaluation needs nothing.
  Need Memory(int64_t capacity);

  // For a window, whenever the newest row of `ring` is the last of a block or of the ring. The caller may
  // have the block's totals already.
  void CloseBlock(const Ring& ring, RingColumns columns, const std::optional<BlockTotals>& totals);

  // For an evaluation, before Lifetime. Its rows so far are not looked at again.
  void CatchUp(const Ring& ring, RingColumns columns, int threads);

  Tally Window(const Ring& ring, RingColumns columns) const;
  Tally Lifetime(const Ring& ring, RingColumns columns) const;

  // Makes `lifetime` that of the rows before `end_row`.
  void RestoreLifetime(const Tally& lifetime, int64_t end_row);

  void TransferWindow(Archive& archive, const Ring& ring);

 private:
  struct Section;

  void AddToLifetime(const BlockTotals& totals);

  TaskKind kind_;
  Pages sections_;
  // The lifetime up to `summed_rows_`, in two parts so that no chain of additions gets long.
  Tally head_{};
  BlockTotals tail_{};
  int tail_parts_ = 0;
  int64_t summed_rows_ = 0;
};

}  // namespace recmeter::cpu
