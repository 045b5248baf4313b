#pragma once

// Reading the static input buffer.

#include "gpu/runtime/layout.h"

namespace recmeter::gpu {

__device__ inline const std::byte* StagedTile(const RunView& run, uint32_t row) {
  return reinterpret_cast<const std::byte*>(run.header + 1) + size_t{row / kTileRows} * run.tile_bytes;
}

__device__ inline Row StagedRow(const RunView& run, uint32_t task, uint32_t row) {
  const float* values = reinterpret_cast<const float*>(StagedTile(run, row) + task * kTaskTileBytes) + row % kTileRows;
  const float prediction = values[0];
  return {run.header->unfolded.Has(task) ? Folded(prediction) : prediction, values[kTileRows], values[2 * kTileRows]};
}

__device__ inline uint64_t StagedGroup(const RunView& run, uint32_t row) {
  return reinterpret_cast<const uint64_t*>(StagedTile(run, row) + run.task_count * kTaskTileBytes)[row % kTileRows];
}

}  // namespace recmeter::gpu
