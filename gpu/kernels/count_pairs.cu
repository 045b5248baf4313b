// The ordered pairs between a delta and the earlier levels.
//
// Their weight is bilinear in the rows, so a level adds its pairs with itself and with each earlier level, and the
// negative weights of leaving rows take away exactly the pairs that those rows were in.

#include <algorithm>

#include "gpu/kernels/block_sum.cuh"
#include "gpu/kernels/kernels.h"
#include "gpu/kernels/level_search.cuh"
#include "gpu/runtime/cuda_status.h"

namespace recmeter::gpu {
namespace {

constexpr uint32_t kItems = 2;
constexpr uint32_t kStepEntries = kThreads * kItems;
// Blocks share out the earlier levels until there are this many, which is somewhat more than a large device runs at
// once.
constexpr uint32_t kTargetBlocks = 1024;
constexpr uint32_t kMostLevelGroups = 16;
static_assert(2 * kTargetBlocks <= kMaxPairBlocks && kMaxReplayTiles * kTileEntries <= kTargetBlocks * kStepEntries);

// A negative entry is in order with all the earlier positives but those below it. This leaves out the first part, which
// is the same for every entry.
__device__ double CrossPairs(const TaskView& task, Extent level, NodeRange range, const uint32_t (&keys)[kItems],
                             const Outcome (&outcomes)[kItems]) {
  const Node* nodes = task.nodes + level.begin;
  Rank ranks[kItems];
  FindRanks(task, level, range, keys, ranks);
  const auto pairs_with = [&](Outcome outcome, uint32_t count) {
    const Mass own = MassOf(outcome);
    const Mass lower = MassBefore(nodes, count);
    return own.positive * lower.negative - own.negative * lower.positive;
  };
  double pairs[kItems];
#pragma unroll
  for (uint32_t i = 0; i < kItems; ++i) pairs[i] = pairs_with(outcomes[i], ranks[i].below);
  double sum = 0.0;
#pragma unroll
  for (uint32_t i = 0; i < kItems; ++i) {
    sum += ranks[i].through == ranks[i].below ? pairs[i] : 0.5 * (pairs[i] + pairs_with(outcomes[i], ranks[i].through));
  }
  return sum;
}

// Along x, steps of the delta; along y, tasks; along z, the earlier levels to pair it with.
__global__ void __launch_bounds__(kThreads, 5)
    CountCrossPairs(RunView run, SortedRows delta, LevelRange wanted, uint32_t first_partial) {
  const ReplayHeader& header = *run.header;
  const TaskView& task = run.tasks[blockIdx.y];
  const uint32_t entries = DivideUp(header.rows, kTileRows) * kTileEntries;
  const uint32_t levels = min(header.earlier_count, wanted.end);
  const uint32_t first_level = wanted.begin + blockIdx.z;
  if (!task.auc) return;
  double& partial = task.partials->cross_pairs[first_partial + blockIdx.z * gridDim.x + blockIdx.x];
  if (first_level >= levels || blockIdx.x * kStepEntries >= entries) {
    if (threadIdx.x == 0) partial = 0.0;
    return;
  }

  const uint32_t lane = threadIdx.x % kWarpSize;
  uint32_t keys[kItems];
  Outcome outcomes[kItems];
  double negative = 0.0;
#pragma unroll
  for (uint32_t i = 0; i < kItems; ++i) {
    const uint32_t index = blockIdx.x * kStepEntries + (threadIdx.x - lane) * kItems + i * kWarpSize + lane;
    const size_t place = size_t{blockIdx.y} * delta.stride + index;
    keys[i] = min(delta.keys[place], kHighestSearchKey);
    outcomes[i] = delta.outcomes[place];
    negative += MassOf(outcomes[i]).negative;
  }
  // The earlier levels add up to the window that the last replay published.
  double pairs = first_level == 0 ? negative * task.state->totals.window_pairs.positive : 0.0;
  // A warp's keys are neighbours, so most of a search is the same for all. Two lanes do that part for each level, one
  // with the warp's lowest key and one with its highest.
  constexpr uint32_t kRoundLevels = kWarpSize / 2;
  const uint32_t lowest = __shfl_sync(kWholeWarp, keys[0], 0);
  const uint32_t highest = __shfl_sync(kWholeWarp, keys[kItems - 1], kWarpSize - 1);
  for (uint32_t first = first_level; first < levels; first += kRoundLevels * gridDim.z) {
    uint32_t bound[1] = {};
    if (const uint32_t own = first + lane / 2 * gridDim.z; own < levels) {
      const Extent level = header.earlier[own];
      FindNodes(task, level, AllNodes(level), {lane % 2 == 0 ? lowest - 1 : highest}, bound);
    }
    for (uint32_t i = 0; i < kRoundLevels && first + i * gridDim.z < levels; ++i) {
      const NodeRange range = {__shfl_sync(kWholeWarp, bound[0], 2 * i), __shfl_sync(kWholeWarp, bound[0], 2 * i + 1)};
      pairs += CrossPairs(task, header.earlier[first + i * gridDim.z], range, keys, outcomes);
    }
  }
  pairs = BlockSum(pairs);
  if (threadIdx.x == 0) partial = pairs;
}

}  // namespace

absl::Status EnqueueCountCrossPairs(const RunView& run, SortedRows delta, LevelRange levels, PairPartials& partials,
                                    cudaStream_t stream) {
  const uint32_t steps = delta.stride / kStepEntries;
  const uint32_t level_groups =
      std::clamp(kTargetBlocks / (steps * run.task_count), 1U, std::min(levels.end - levels.begin, kMostLevelGroups));
  CountCrossPairs<<<dim3(steps, run.task_count, level_groups), kThreads, 0, stream>>>(run, delta, levels,
                                                                                      partials.cross);
  partials.cross += steps * level_groups;
  return Launched("CountCrossPairs");
}

}  // namespace recmeter::gpu
