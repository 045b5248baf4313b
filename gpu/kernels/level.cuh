#pragma once

// Where the parts of a level lie, and its running mass.

#include <cstdint>

#include "gpu/runtime/layout.h"

namespace recmeter::gpu {

// How many samples of that depth so many nodes have. Levels that do not overlap have samples that do not.
__device__ inline uint32_t AtDepth(uint32_t nodes, uint32_t depth) { return nodes >> (kSampleBits * depth); }

// Copies the last key of a level's node to every depth that samples it.
__device__ inline void WriteSamples(const TaskView& task, Extent level, uint32_t node, uint32_t key) {
  for (uint32_t count = node + 1, depth = 0;; count /= kSampleStride, ++depth) {
    task.samples[depth][AtDepth(level.begin, depth) + count - 1] = key;
    if (count % kSampleStride != 0) return;
  }
}

// Of the level that begins at `nodes`.
__device__ inline uint32_t KeyAt(const Node* nodes, uint32_t index) {
  return __ldg(&nodes[index / kNodeEntries].keys[index % kNodeEntries]);
}

__device__ inline Outcome OutcomeAt(const Node* nodes, uint32_t index) {
  const Node& node = nodes[index / kNodeEntries];
  const uint32_t place = index % kNodeEntries;
  const float2 outcome =
      __ldg(reinterpret_cast<const float2*>(place == 2 * kHalfEntries ? &node.last_outcome : &node.outcomes[place]));
  return {outcome.x, outcome.y};
}

// The mass of the first `count` entries of the level that begins at `nodes`.
__device__ inline Mass MassBefore(const Node* nodes, uint32_t count) {
  const Node& node = nodes[count / kNodeEntries];
  const uint32_t within = count % kNodeEntries;
  const bool adds = within > kHalfEntries;
  const uint32_t first = adds ? kHalfEntries : 0;
  const double2 middle = __ldg(reinterpret_cast<const double2*>(&node.middle));
  const float4 lower = __ldg(reinterpret_cast<const float4*>(&node.outcomes[first]));
  const float4 upper = __ldg(reinterpret_cast<const float4*>(&node.outcomes[first + 2]));
  const Outcome half[kHalfEntries] = {{lower.x, lower.y}, {lower.z, lower.w}, {upper.x, upper.y}, {upper.z, upper.w}};
  Mass mass = {middle.x, middle.y};
#pragma unroll
  for (uint32_t i = 0; i < kHalfEntries; ++i) {
    const float weight = adds ? half[i].weight : -half[i].weight;
    mass = mass + MassOf({half[i].label, (first + i < within) == adds ? weight : 0.0F});
  }
  return mass;
}

}  // namespace recmeter::gpu
