// Merges levels, so that a replay has few to search.
//
// An entry's place in the target is the number of entries that precede it in all the sources; of equal keys, those in
// an earlier source do. Its running mass is the sum of the sources' running masses at those ranks, so no scan follows.

#include <algorithm>

#include "gpu/kernels/block_sum.cuh"
#include "gpu/kernels/kernels.h"
#include "gpu/kernels/level_search.cuh"
#include "gpu/runtime/cuda_status.h"

namespace recmeter::gpu {
namespace {

constexpr uint32_t kOtherWays = kMergeWays - 1;

// Per source. A graph cannot know the size of a merge, and most replays have none, so the grid is small.
constexpr uint32_t kMergeBlocks = 1024;
constexpr uint32_t kLeastTaskBlocks = 16;
constexpr uint32_t kMostTaskBlocks = 256;

// Neighbouring blocks take different sources, so that they fill the same lines of the target at about the same time.
__global__ void __launch_bounds__(kThreads) MergeLevels(RunView run) {
  const LevelMerge& merge = run.header->merge;
  const Extent target = merge.target;
  const TaskView& task = run.tasks[blockIdx.y];
  if (target.entries == 0 || task.level_keys == nullptr) return;

  const uint32_t own_way = blockIdx.x % kMergeWays;
  const Level own = LevelOf(task, merge.sources[own_way]);
  Extent others[kOtherWays];
#pragma unroll
  for (uint32_t i = 0; i < kOtherWays; ++i) others[i] = merge.sources[i < own_way ? i : i + 1];

  const uint32_t stride = gridDim.x / kMergeWays * kThreads;
  for (uint32_t index = blockIdx.x / kMergeWays * kThreads + threadIdx.x; index < own.entries; index += stride) {
    const uint32_t key = own.keys[index];
    Mass mass = own.mass[index];
    uint32_t limits[kOtherWays];
#pragma unroll
    for (uint32_t i = 0; i < kOtherWays; ++i) limits[i] = i < own_way ? key : key - 1;  // No rank key is 0.
    LevelSearch<kOtherWays> search(task, others);
    search.Pass(limits);

    uint32_t place = index;
#pragma unroll
    for (uint32_t i = 0; i < kOtherWays; ++i) {
      place += search.Count(i);
      mass = mass + LevelOf(task, others[i]).MassBefore(search.Count(i));
    }
    task.level_keys[target.begin + place] = key;
    task.level_mass[target.begin + place] = mass;
    WriteSamples(task, target, place, key);
  }
}

}  // namespace

absl::Status EnqueueMergeLevels(const RunView& run, cudaStream_t stream) {
  const uint32_t blocks = std::clamp(kMergeBlocks / run.task_count, kLeastTaskBlocks, kMostTaskBlocks);
  MergeLevels<<<dim3(blocks * kMergeWays, run.task_count), kThreads, 0, stream>>>(run);
  return Launched("MergeLevels");
}

}  // namespace recmeter::gpu
