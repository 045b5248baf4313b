#pragma once

// Which of a replay's rows make which portion. It is all done on the host.

#include <cstddef>
#include <cstdint>
#include <deque>
#include <vector>

#include "gpu/runtime/layout.h"
#include "metrics/batch.h"
#include "metrics/portions.h"
#include "metrics/slice_numbers.h"

namespace recmeter::gpu {

struct PortionPlan {
  std::vector<Portion> portions;
  std::vector<RowRange> ranges;  // Those of each portion in turn.
  std::vector<uint32_t> list;    // Rows, ordered by slice.
};

// The batches whose rows have not been replayed yet.
class PortionPlanner {
 public:
  // `plan` must outlive it.
  explicit PortionPlanner(const Plan& plan) : plan_(plan), slices_(SliceNumbers::Of(plan)), numbers_(slices_.size()) {}

  // Whether those should be replayed before a batch of this mark is added, lest their portions take too much memory.
  bool IsFullBefore(uint64_t mark) const;

  // One whose mark is 0 gets no portions.
  void Add(const BatchView& batch, uint64_t mark);

  // Takes the next `rows` rows, or as many as it has, as those of one replay.
  void Take(uint32_t rows, PortionPlan& out);

  // Also makes room for other slices.
  void Clear();

 private:
  struct Waiting {
    uint64_t mark;
    uint32_t source;
    int64_t rows;
  };

  // For the `rows` rows of one mark from the replay's row `begin` on.
  void TakeSlices(uint64_t mark, uint32_t begin, uint32_t rows, PortionPlan& out);

  const Plan& plan_;
  std::vector<SliceNumbers> slices_;
  std::deque<Waiting> waiting_;
  std::vector<std::vector<uint16_t>> numbers_;  // By column, those of the marked rows.
  size_t taken_numbers_ = 0;                    // How many of each are no longer waiting.
  size_t most_slice_portions_ = 0;              // That the waiting rows can make.
  size_t slices_of_mark_ = 0;                   // The newest mark's part of that.
};

}  // namespace recmeter::gpu
