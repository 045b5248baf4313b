#pragma once

#include <cstdint>

#include "gpu/kernels/level.cuh"

namespace recmeter::gpu {

// `N` binary searches, each in a level that is not empty. They advance together, so that their loads overlap.
//
// The early probes go to the samples, so that four in a row share a cache line. A probe beyond a level is moved to its
// last key, which takes fewer instructions than skipping it.
template <uint32_t N>
class LevelSearch {
 public:
  __device__ LevelSearch(const TaskView& task, const Extent (&levels)[N]) : task_(task), levels_(levels) {}

  // Search `i` passes the keys that are at most `limits[i]`.
  __device__ void Pass(const uint32_t (&limits)[N]) {
    uint32_t shortest = levels_[0].entries;
    uint32_t longest = 0;
#pragma unroll
    for (uint32_t i = 0; i < N; ++i) {
      shortest = min(shortest, levels_[i].entries);
      longest = max(longest, levels_[i].entries);
    }
    uint32_t depth = HighestBit(shortest) / kSampleBits;
    Enter(depth, /*is_top=*/true);
#pragma unroll 1
    for (uint32_t step = 1U << HighestBit(longest >> (kSampleBits * depth)); step > 0; step /= 2) Advance(step, limits);
#pragma unroll 1
    while (depth > 0) {
      Enter(--depth, /*is_top=*/false);
#pragma unroll
      for (uint32_t step = kSampleStride / 2; step > 0; step /= 2) Advance(step, limits);
    }
  }

  // After passing the keys below `keys`, passes those that equal them.
  __device__ void PassTies(const uint32_t (&keys)[N]) {
    // A shorter run lies in memory that the search has just read, or next to it.
    constexpr uint32_t kLongRun = 8;
    if (!AnyEquals(1, keys)) return;
    if (AnyEquals(kLongRun, keys)) return Pass(keys);
#pragma unroll
    for (uint32_t step = kLongRun / 2; step > 0; step /= 2) Advance(step, keys);
  }

  // How many keys search `i` has passed.
  __device__ uint32_t Count(uint32_t i) const { return passed_[i] + 1 - levels_[i].begin; }

 private:
  __device__ static uint32_t HighestBit(uint32_t value) { return 31 - __clz(static_cast<int>(value)); }

  __device__ void Enter(uint32_t depth, bool is_top) {
    keys_ = KeysAtDepth(task_, depth);
#pragma unroll
    for (uint32_t i = 0; i < N; ++i) {
      const Extent here = AtDepth(levels_[i], depth);
      const uint32_t samples_passed = is_top ? 0 : passed_[i] + 1 - (here.begin >> kSampleBits);
      passed_[i] = here.begin + samples_passed * kSampleStride - 1;
      last_[i] = here.begin + here.entries - 1;
    }
  }

  __device__ uint32_t Ahead(uint32_t i, uint32_t step) const { return min(passed_[i] + step, last_[i]); }

  __device__ void Advance(uint32_t step, const uint32_t (&limits)[N]) {
    uint32_t probed[N];
#pragma unroll
    for (uint32_t i = 0; i < N; ++i) probed[i] = __ldg(keys_ + Ahead(i, step));
#pragma unroll
    for (uint32_t i = 0; i < N; ++i) passed_[i] = probed[i] <= limits[i] ? Ahead(i, step) : passed_[i];
  }

  __device__ bool AnyEquals(uint32_t step, const uint32_t (&keys)[N]) const {
    bool any = false;
#pragma unroll
    for (uint32_t i = 0; i < N; ++i) any |= __ldg(keys_ + Ahead(i, step)) == keys[i];
    return any;
  }

  const TaskView& task_;
  const Extent (&levels_)[N];
  // The keys of the current depth, and two places in them. Before the first key, `passed_` wraps around.
  const uint32_t* keys_ = nullptr;
  uint32_t passed_[N] = {};
  uint32_t last_[N] = {};
};

}  // namespace recmeter::gpu
