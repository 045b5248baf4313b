#pragma once

// A bitonic sort by one block, in registers. Threads of one warp trade items by shuffles, so few of its stages go
// through shared memory. It is a little faster than CUB's BlockMergeSort, and several times as fast under racecheck.

#include <cstdint>

#include "gpu/kernels/block_sum.cuh"

namespace recmeter::gpu {

struct alignas(8) SortItem {
  uint32_t key;
  uint32_t value;
};

template <uint32_t kSorters, uint32_t kItems>
class BlockSort {
 public:
  using Items = SortItem[kItems];

  // Called by a whole block of kSorters. Thread `t` ends with the items from rank `t * kItems` on. Equal keys come in
  // no particular order, but in the same one every time.
  __device__ static void Sort(Items& items) {
#pragma unroll
    for (uint32_t run = 2; run <= kItems; run *= 2) {
      OrderOwn(items, run - 1);
      FinishOwn(items, run / 4);
    }
    // Each round merges the runs of two groups of threads. The first stage meets the second run from its end.
#pragma unroll 1
    for (uint32_t threads = 2; threads <= kSorters; threads *= 2) {
      Trade<kItems - 1>(items, threads - 1);
#pragma unroll 1
      for (uint32_t distance = threads / 4; distance > 0; distance /= 2) Trade<0>(items, distance);
      FinishOwn(items, kItems / 2);
    }
  }

 private:
  // Orders each item `i` and the item `i ^ item_mask`.
  __device__ static void OrderOwn(Items& items, uint32_t item_mask) {
#pragma unroll
    for (uint32_t i = 0; i < kItems; ++i) {
      if ((i ^ item_mask) < i) continue;
      const SortItem first = items[i];
      const SortItem second = items[i ^ item_mask];
      const bool swaps = second.key < first.key;
      items[i] = swaps ? second : first;
      items[i ^ item_mask] = swaps ? first : second;
    }
  }

  __device__ static void FinishOwn(Items& items, uint32_t first_distance) {
#pragma unroll
    for (uint32_t distance = first_distance; distance > 0; distance /= 2) OrderOwn(items, distance);
  }

  // Orders each item `i` and the item `i ^ kItemMask` of the thread `threadIdx.x ^ thread_mask`.
  template <uint32_t kItemMask>
  __device__ static void Trade(Items& items, uint32_t thread_mask) {
    Items theirs;
    Fetch(items, thread_mask, theirs);
    const bool keeps_lower = threadIdx.x < (threadIdx.x ^ thread_mask);
#pragma unroll
    for (uint32_t i = 0; i < kItems; ++i) {
      const SortItem other = theirs[i ^ kItemMask];
      const uint32_t key = keeps_lower ? min(items[i].key, other.key) : max(items[i].key, other.key);
      items[i] = {key, key == items[i].key ? items[i].value : other.value};
    }
  }

  __device__ static void Fetch(const Items& items, uint32_t thread_mask, Items& theirs) {
    __shared__ uint4 offered[kItems / 2][kSorters];

    if (thread_mask < kWarpSize) {
#pragma unroll
      for (uint32_t i = 0; i < kItems; ++i) {
        theirs[i] = {__shfl_xor_sync(kWholeWarp, items[i].key, static_cast<int>(thread_mask)),
                     __shfl_xor_sync(kWholeWarp, items[i].value, static_cast<int>(thread_mask))};
      }
      return;
    }
#pragma unroll
    for (uint32_t i = 0; i < kItems; i += 2) {
      offered[i / 2][threadIdx.x] = {items[i].key, items[i].value, items[i + 1].key, items[i + 1].value};
    }
    __syncthreads();
#pragma unroll
    for (uint32_t i = 0; i < kItems; i += 2) {
      const uint4 two = offered[i / 2][threadIdx.x ^ thread_mask];
      theirs[i] = {two.x, two.y};
      theirs[i + 1] = {two.z, two.w};
    }
    __syncthreads();  // The next stage writes there again.
  }
};

}  // namespace recmeter::gpu
