#pragma once

// Where the parts of a level lie.

#include <cstdint>

#include "gpu/kernels/layout.h"

namespace recmeter::gpu {

struct Level {
  const uint32_t* keys;
  const Mass* mass;
  uint32_t entries;

  __device__ Mass MassBefore(uint32_t index) const { return index == 0 ? Mass{} : mass[index - 1]; }
};

__device__ inline Level LevelOf(const TaskView& task, Extent extent) {
  return {task.level_keys + extent.begin, task.level_mass + extent.begin, extent.entries};
}

// Depth 0 is the levels' own keys.
__device__ inline uint32_t* KeysAtDepth(const TaskView& task, uint32_t depth) {
  return depth == 0 ? task.level_keys : task.level_samples[depth - 1];
}

// Levels that do not overlap have samples that do not.
__device__ inline Extent AtDepth(Extent level, uint32_t depth) {
  return {level.begin >> (kSampleBits * depth), level.entries >> (kSampleBits * depth)};
}

// Copies the key at `index` of `level` to every depth that samples it.
__device__ inline void WriteSamples(const TaskView& task, Extent level, uint32_t index, uint32_t key) {
  for (uint32_t count = index + 1, depth = 1; count % kSampleStride == 0; ++depth) {
    count /= kSampleStride;
    KeysAtDepth(task, depth)[AtDepth(level, depth).begin + count - 1] = key;
  }
}

}  // namespace recmeter::gpu
