#pragma once

#include <cstddef>
#include <cstdint>

#include "gpu/runtime/layout.h"
#include "metrics/accumulator_set.h"
#include "metrics/example.h"

namespace recmeter::gpu {

// Copies one staged row to a feed's batch.
RECMETER_HOST_DEVICE inline void UnpackRow(const std::byte* tiles, TileLayout layout, const TaskSet& unfolded,
                                           const Feed& feed, uint32_t row) {
  const std::byte* tile = tiles + size_t{row / kTileRows} * layout.bytes;
  const uint32_t offset = row % kTileRows;
  if (feed.batch_values != nullptr) {
    feed.batch_values[row] = reinterpret_cast<const uint64_t*>(tile + layout.inputs)[feed.source * kTileRows + offset];
    return;
  }
  const float* values = reinterpret_cast<const float*>(tile + feed.source * kTaskTileBytes) + offset;
  const Row sent = {unfolded.Has(feed.source) ? Folded(values[0]) : values[0], values[kTileRows],
                    values[2 * kTileRows]};
  const float* scores = reinterpret_cast<const float*>(tile + layout.scores) + feed.earlier_scores * kTileRows;
  feed.batch_rows[row] = feed.scores == 0 ? sent : PlaceClass(sent, scores + offset * feed.scores, feed.scores);
}

}  // namespace recmeter::gpu
