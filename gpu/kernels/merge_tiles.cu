// Merges the sorted tiles of a delta, a few ways at a time.
//
// An entry's new place is the number of entries that precede it in all the runs that are merged. Latency bounds the
// speed, so a block first narrows down where its entries fall in the other runs, with many probes at once, and then
// searches those parts in shared memory.

#include "gpu/kernels/block_search.cuh"
#include "gpu/kernels/block_sum.cuh"
#include "gpu/kernels/kernels.h"
#include "gpu/runtime/cuda_status.h"

namespace recmeter::gpu {
namespace {

// Of each other run. A block whose entries span more searches device memory.
constexpr uint32_t kNearbyKeys = 2 * kThreads;

struct Bounds {
  uint32_t low;
  uint32_t high;
};

// Where the first key above `limit` may lie in the run that begins at `first`. A whole warp calls it.
__device__ Bounds NarrowDown(const uint32_t* keys, uint32_t first, uint32_t run_entries, uint32_t limit) {
  uint32_t width = run_entries;
  while (width > 2 * kWarpSize) {
    width /= kWarpSize;
    const bool passes = keys[first + (threadIdx.x % kWarpSize + 1) * width - 1] <= limit;
    first += width * __popc(__ballot_sync(kWholeWarp, passes) & (kWholeWarp >> 1));
  }
  return {first, first + width};
}

// Merges each `kWays` neighbouring runs of `run_entries`, a power of two. They are padded to full length.
template <uint32_t kWays>
__global__ void __launch_bounds__(kThreads)
    MergeRuns(RunView run, SortedRows in, SortedRows out, uint32_t run_entries) {
  constexpr uint32_t kOthers = kWays - 1;
  __shared__ uint32_t bounds[kOthers][2];
  __shared__ uint32_t nearby[kOthers * kNearbyKeys];

  const uint32_t slice = blockIdx.y * in.stride + blockIdx.x * kThreads;
  const uint32_t first = slice & ~(run_entries * kWays - 1);
  const uint32_t own_way = (slice - first) >> HighestBit(run_entries);
  const auto way_of = [&](uint32_t other) { return other < own_way ? other : other + 1; };
  const bool has_auc = run.tasks[blockIdx.y].auc;
  const uint32_t rows = run.header->rows;
  if (!has_auc) return;
  if (blockIdx.x * kThreads >= DivideUp(rows, kTileRows) * kTileEntries) {
    out.keys[slice + threadIdx.x] = kIgnoredKey;
    return;
  }
  const uint32_t key = in.keys[slice + threadIdx.x];
  const Outcome outcome = in.outcomes[slice + threadIdx.x];
  if (const uint32_t warp = threadIdx.x / kWarpSize; warp < 2 * kOthers) {
    const uint32_t way = way_of(warp / 2);
    const uint32_t limit = LastPreceding(in.keys[slice + warp % 2 * (kThreads - 1)], own_way, way);
    const Bounds found = NarrowDown(in.keys, first + way * run_entries, run_entries, limit);
    if (threadIdx.x % kWarpSize == 0) bounds[warp / 2][warp % 2] = warp % 2 == 0 ? found.low : found.high;
  }
  __syncthreads();

  // Every load comes before the first store, so that they overlap.
  uint32_t loaded[kOthers * kNearbyKeys / kThreads];
#pragma unroll
  for (uint32_t i = 0; i < kOthers * kNearbyKeys / kThreads; ++i) {
    const uint32_t* own = bounds[i * kThreads / kNearbyKeys];
    loaded[i] = __ldg(in.keys + min(own[0] + i * kThreads % kNearbyKeys + threadIdx.x, own[1] - 1));
  }
#pragma unroll
  for (uint32_t i = 0; i < kOthers * kNearbyKeys / kThreads; ++i) nearby[i * kThreads + threadIdx.x] = loaded[i];
  __syncthreads();

  uint32_t longest = 0;
#pragma unroll
  for (uint32_t other = 0; other < kOthers; ++other) longest = max(longest, bounds[other][1] - bounds[other][0]);
  const bool fits = longest <= kNearbyKeys;
  uint32_t places[kOthers];
  uint32_t ends[kOthers];
  uint32_t limits[kOthers];
  uint32_t place = first + (slice & (run_entries - 1)) + threadIdx.x;
#pragma unroll
  for (uint32_t other = 0; other < kOthers; ++other) {
    places[other] = fits ? other * kNearbyKeys : bounds[other][0];
    ends[other] = places[other] + bounds[other][1] - bounds[other][0];
    limits[other] = LastPreceding(key, own_way, way_of(other));
    place += (bounds[other][0] & (run_entries - 1)) - places[other];
  }
  // Two calls, so that each knows which memory it reads.
  if (fits) {
    PassKeys(nearby, longest, ends, limits, places);
  } else {
    PassKeys(in.keys, longest, ends, limits, places);
  }
#pragma unroll
  for (uint32_t other = 0; other < kOthers; ++other) place += places[other];
  out.keys[place] = key;
  out.outcomes[place] = outcome;
}

}  // namespace

absl::StatusOr<SortedRows> EnqueueMergeTiles(const RunView& run, DeltaScratch scratch, cudaStream_t stream) {
  SortedRows in = scratch.tiles;
  for (uint32_t run_entries = kTileEntries, round = 0; run_entries < in.stride; run_entries *= 4, ++round) {
    const SortedRows out = scratch.merged[round % 2];
    const auto merge = in.stride == 2 * run_entries ? MergeRuns<2> : MergeRuns<4>;
    merge<<<dim3(in.stride / kThreads, run.task_count), kThreads, 0, stream>>>(run, in, out, run_entries);
    RECMETER_RETURN_IF_ERROR(Launched("MergeRuns"));
    in = out;
  }
  return in;
}

}  // namespace recmeter::gpu
