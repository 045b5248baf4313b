#pragma once

// How a block turns sorted rows into nodes, one for each of its threads. They pass through shared memory on both ways,
// so that device memory is read and written in whole lines.

#include <cstdint>

#include "gpu/kernels/block_sum.cuh"
#include "gpu/kernels/level.cuh"

namespace recmeter::gpu {

inline constexpr uint32_t kBlockEntries = kThreads * kNodeEntries;

template <uint32_t kEntries>
struct EntryArrays {
  Outcome outcomes[kEntries];
  uint32_t keys[kEntries];
};

using BlockEntries = EntryArrays<kBlockEntries>;
using NodeEntries = EntryArrays<kNodeEntries>;

// This thread's share of the entries from `first` up to `end`, filled up with ignored ones.
__device__ inline NodeEntries OwnEntries(const BlockEntries& entries, uint32_t first, uint32_t end) {
  NodeEntries own;
#pragma unroll
  for (uint32_t i = 0; i < kNodeEntries; ++i) {
    const uint32_t place = first + threadIdx.x * kNodeEntries + i;
    own.keys[i] = place < end ? entries.keys[place] : kIgnoredKey;
    own.outcomes[i] = place < end ? entries.outcomes[place] : Outcome{};
  }
  return own;
}

inline constexpr uint32_t kNodePieces = sizeof(Node) / sizeof(uint4);

struct BlockNodes {
  uint4 pieces[kThreads][kNodePieces + 1];  // The spare one spreads the threads over the banks.
};

// Writes `count` nodes of `level` from `first` on. `before` is the level's mass before this thread's entries. The whole
// block calls it, once no thread uses `storage` any more, and may use that again afterwards.
__device__ inline void WriteNodes(const TaskView& task, Extent level, uint32_t first, uint32_t count,
                                  const NodeEntries& own, Mass before, BlockNodes& storage) {
  Node node = {.middle = before, .last_outcome = own.outcomes[kNodeEntries - 1]};
#pragma unroll
  for (uint32_t i = 0; i < kNodeEntries; ++i) {
    node.keys[i] = own.keys[i];
    if (i < 2 * kHalfEntries) node.outcomes[i] = own.outcomes[i];
    if (i < kHalfEntries) node.middle = node.middle + MassOf(own.outcomes[i]);
  }
  *reinterpret_cast<Node*>(storage.pieces[threadIdx.x]) = node;
  if (threadIdx.x < count) WriteSamples(task, level, first + threadIdx.x, own.keys[kNodeEntries - 1]);
  __syncthreads();
  auto* out = reinterpret_cast<uint4*>(task.nodes + level.begin + first);
#pragma unroll
  for (uint32_t i = 0; i < kNodePieces; ++i) {
    const uint32_t piece = i * kThreads + threadIdx.x;
    if (piece < count * kNodePieces) out[piece] = storage.pieces[piece / kNodePieces][piece % kNodePieces];
  }
  __syncthreads();
}

}  // namespace recmeter::gpu
