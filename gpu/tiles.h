#pragma once

// Writing a batch's rows into the tiles of a pinned buffer.

#include <cstddef>
#include <cstdint>

#include "gpu/runtime/layout.h"
#include "gpu/runtime/team.h"
#include "metrics/batch.h"
#include "metrics/plan.h"

namespace recmeter::gpu {

TileLayout LayOutTiles(const Plan& plan);

struct Tiles {
  const Plan& plan;
  TileLayout layout;
  std::byte* data;
  TaskSet unfolded;  // Their probabilities are written as they are, which lets float32 be copied unread.
};

// Folds the probabilities that a task has in the first `rows` places.
void FoldTiles(Tiles tiles, size_t task, uint32_t rows);

// Converts `rows` rows of `batch`, from `first_row` on, and writes them to `tiles` from `place` on. The device may read
// them once it returns. One core cannot copy as fast as the bus can, so `team` shares large jobs.
void WriteTiles(const BatchView& batch, int64_t first_row, uint32_t rows, Tiles tiles, uint32_t place, Team& team);

}  // namespace recmeter::gpu
