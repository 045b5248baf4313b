#pragma once

#include <cstdint>

namespace recmeter::gpu {

__device__ inline uint32_t HighestBit(uint32_t value) { return 31 - __clz(static_cast<int>(value)); }

// `N` binary searches that advance together, so that their loads overlap. Search `i` moves `places[i]` towards
// `ends[i]`, past the keys that are at most `limits[i]`. No range has more than `longest` keys, which is not 0. An
// empty one reads the key before it.
template <uint32_t N>
__device__ void PassKeys(const uint32_t* keys, uint32_t longest, const uint32_t (&ends)[N], const uint32_t (&limits)[N],
                         uint32_t (&places)[N]) {
#pragma unroll 1
  for (uint32_t step = 1U << HighestBit(longest); step > 0; step /= 2) {
    uint32_t probed[N];
#pragma unroll
    for (uint32_t i = 0; i < N; ++i) probed[i] = (keys - 1)[min(places[i] + step, ends[i])];
#pragma unroll
    for (uint32_t i = 0; i < N; ++i) places[i] = probed[i] <= limits[i] ? min(places[i] + step, ends[i]) : places[i];
  }
}

// In a merge, of equal keys those of an earlier source come first. So this is the highest key of the source `other`
// that precedes `key` of the source `own`. No rank key is 0.
__device__ inline uint32_t LastPreceding(uint32_t key, uint32_t own, uint32_t other) {
  return other < own ? key : key - 1;
}

}  // namespace recmeter::gpu
