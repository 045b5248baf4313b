#pragma once

// Searches in a level that is not empty. A thread's `N` searches advance together, so that their loads overlap.

#include <cstdint>

#include "gpu/kernels/block_search.cuh"
#include "gpu/kernels/level.cuh"

namespace recmeter::gpu {

// Of a level's nodes, both included.
struct NodeRange {
  uint32_t low;
  uint32_t high;
};

__device__ inline NodeRange AllNodes(Extent level) { return {0, level.Nodes() - 1}; }

// For each limit, the level's first node whose last key is higher, which lies in `range`. No limit is kIgnoredKey, so
// there is one.
//
// It descends through the samples, so that four probes in a row share a cache line. A probe beyond the range is moved
// to its last sample, which takes fewer instructions than skipping it.
template <uint32_t N>
__device__ void FindNodes(const TaskView& task, Extent level, NodeRange range, const uint32_t (&limits)[N],
                          uint32_t (&found)[N]) {
  uint32_t depth = HighestBit((range.high - range.low) / kSampleStride | 1) / kSampleBits;
  const uint32_t* samples = task.samples[depth];
  // Places among all the task's samples of that depth. Before the first, they wrap around.
  uint32_t before = AtDepth(level.begin, depth) - 1;
  uint32_t last = before + AtDepth(range.high, depth);
  uint32_t passed[N];
  const auto advance = [&](uint32_t step) {
    uint32_t probed[N];
#pragma unroll
    for (uint32_t i = 0; i < N; ++i) probed[i] = __ldg(samples + min(passed[i] + step, last));
#pragma unroll
    for (uint32_t i = 0; i < N; ++i) passed[i] = probed[i] <= limits[i] ? min(passed[i] + step, last) : passed[i];
  };
#pragma unroll
  for (uint32_t i = 0; i < N; ++i) passed[i] = before + AtDepth(range.low, depth);
#pragma unroll 1
  for (uint32_t step = (1U << HighestBit(2 * (last - passed[0]) + 1)) / 2; step > 0; step /= 2) advance(step);
#pragma unroll 1
  while (depth > 0) {
    samples = task.samples[--depth];
    const uint32_t next_before = AtDepth(level.begin, depth) - 1;
#pragma unroll
    for (uint32_t i = 0; i < N; ++i) passed[i] = next_before + (passed[i] - before) * kSampleStride;
    before = next_before;
    last = before + AtDepth(range.high, depth);
#pragma unroll
    for (uint32_t step = kSampleStride / 2; step > 0; step /= 2) advance(step);
  }
#pragma unroll
  for (uint32_t i = 0; i < N; ++i) found[i] = passed[i] - before;
}

struct NodePlace {
  uint32_t below;  // How many of the level's entries have a lower key.
  bool ties;       // Whether the next has that key, unless it is its node's last.
};

// The node's last key is not lower.
__device__ inline NodePlace PlaceInNode(const Node* nodes, uint32_t node, uint32_t key) {
  uint4 lower;
  // The hint brings the outcomes to the cache with the keys.
  asm("ld.global.nc.L2::128B.v4.u32 {%0, %1, %2, %3}, [%4];"
      : "=r"(lower.x), "=r"(lower.y), "=r"(lower.z), "=r"(lower.w)
      : "l"(nodes[node].keys));
  const uint4 upper = __ldg(reinterpret_cast<const uint4*>(&nodes[node].keys[kHalfEntries]));
  // A binary search in registers.
  const bool passes_four = lower.w < key;
  const uint4 four = passes_four ? upper : lower;
  const bool passes_two = four.y < key;
  const uint2 two = passes_two ? uint2{four.z, four.w} : uint2{four.x, four.y};
  const bool passes_one = two.x < key;
  const uint32_t next = passes_one ? two.y : two.x;
  return {node * kNodeEntries + 4 * passes_four + 2 * passes_two + passes_one + (next < key), next == key};
}

// How many entries have a lower key, and how many a lower or equal one.
struct Rank {
  uint32_t below;
  uint32_t through;
};

// Below every ignored row, and above all others.
inline constexpr uint32_t kHighestSearchKey = kIgnoredKey - 1;

// The keys lie between 1, as every rank key does, and kHighestSearchKey. `range` holds what FindNodes would find for
// each key, and for 1 less.
template <uint32_t N>
__device__ void FindRanks(const TaskView& task, Extent level, NodeRange range, const uint32_t (&keys)[N],
                          Rank (&ranks)[N]) {
  const Node* nodes = task.nodes + level.begin;
  const auto ends_with = [&](uint32_t node, uint32_t key) {
    return __ldg(task.samples[0] + (level.begin + node)) == key;
  };
  uint32_t lower_keys[N];
#pragma unroll
  for (uint32_t i = 0; i < N; ++i) lower_keys[i] = keys[i] - 1;
  uint32_t found[N];
  FindNodes(task, level, range, lower_keys, found);

  bool ties[N];
  bool any_ties = false;
#pragma unroll
  for (uint32_t i = 0; i < N; ++i) {
    const NodePlace place = PlaceInNode(nodes, found[i], keys[i]);
    const bool goes_on = ends_with(found[i], keys[i]);
    ranks[i] = {place.below, place.below};
    ties[i] = place.ties || goes_on;
    any_ties |= ties[i];
    found[i] += goes_on ? 1 : 0;
  }
  if (!any_ties) return;

  // Most ties end in the same node or the next.
  bool any_is_long = false;
#pragma unroll
  for (uint32_t i = 0; i < N; ++i) any_is_long |= ends_with(found[i], keys[i]);
  if (any_is_long) FindNodes(task, level, range, keys, found);
#pragma unroll
  for (uint32_t i = 0; i < N; ++i) {
    if (ties[i]) ranks[i].through = PlaceInNode(nodes, found[i], keys[i] + 1).below;
  }
}

}  // namespace recmeter::gpu
