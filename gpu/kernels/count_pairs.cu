// The ordered pairs that a new level adds to the window.
//
// Their weight is bilinear in the rows, so a level adds its pairs with itself and with each earlier level, and the
// negative weights of leaving rows take away exactly the pairs that those rows were in.
//
// Each stage issues the loads of all a thread's items before it uses any.

#include <algorithm>

#include "gpu/kernels/block_sum.cuh"
#include "gpu/kernels/kernels.h"
#include "gpu/kernels/level_search.cuh"
#include "gpu/runtime/cuda_status.h"
#include "metrics/passes/search.h"

namespace recmeter::gpu {
namespace {

constexpr uint32_t kItems = 2;
constexpr uint32_t kStepEntries = kThreads * kItems;
// Blocks share out the earlier levels until there are this many, which is a few times what a large device runs at once.
constexpr uint32_t kTargetBlocks = 2048;
constexpr uint32_t kMostLevelGroups = 16;
static_assert(kTargetBlocks <= kMaxPairBlocks && 2 * kMaxReplayTiles * kTileRows <= kMaxPairBlocks * kStepEntries);

// The pairs within `level` whose positive is in a run of equal keys that ends at one of this thread's items.
__device__ double OwnPairs(const Level& level, uint32_t first) {
  uint32_t begin[kItems];
  Mass through[kItems];
  bool ends_run[kItems];
  bool has_ties[kItems];
#pragma unroll
  for (uint32_t i = 0; i < kItems; ++i) {
    const uint32_t wanted = first + i * kThreads + threadIdx.x;
    const uint32_t index = begin[i] = min(wanted, level.entries - 1);
    const uint32_t key = level.keys[index];
    const uint32_t previous_key = level.keys[max(index, 1U) - 1];
    const uint32_t next_key = level.keys[min(index + 1, level.entries - 1)];
    through[i] = level.MassBefore(index + 1);
    ends_run[i] = key != kIgnoredKey && (wanted + 1 == level.entries || next_key != key);
    has_ties[i] = previous_key == key;
  }
#pragma unroll
  for (uint32_t i = 0; i < kItems; ++i) {
    if (ends_run[i] && has_ties[i]) begin[i] = RunBegin(level.keys, begin[i]);
  }
  double pairs = 0.0;
#pragma unroll
  for (uint32_t i = 0; i < kItems; ++i) {
    const Mass before = level.MassBefore(begin[i]);
    const double positive = ends_run[i] ? through[i].positive - before.positive : 0.0;
    pairs += positive * 0.5 * (before.negative + through[i].negative);
  }
  return pairs;
}

__global__ void __launch_bounds__(kThreads) CountOwnPairs(RunView run) {
  const TaskView& task = run.tasks[blockIdx.y];
  if (task.level_keys == nullptr) return;
  const Level level = LevelOf(task, run.header->level);
  double pairs = 0.0;
  for (uint32_t first = blockIdx.x * kStepEntries; first < level.entries; first += gridDim.x * kStepEntries) {
    pairs += OwnPairs(level, first);
  }
  pairs = BlockSum(pairs);
  if (threadIdx.x == 0) task.partials->own_pairs[blockIdx.x] = pairs;
}

// The pairs between a thread's entries and an earlier level.
__device__ double CrossPairs(const TaskView& task, Extent extent, const uint32_t (&keys)[kItems],
                             const Outcome (&outcomes)[kItems]) {
  const Level level = LevelOf(task, extent);
  const double positive_total = level.MassBefore(level.entries).positive;
  Extent extents[kItems];
  uint32_t lower_keys[kItems];
#pragma unroll
  for (uint32_t i = 0; i < kItems; ++i) {
    extents[i] = extent;
    lower_keys[i] = keys[i] - 1;  // No rank key is 0.
  }
  // Twice the level's mass below each key, with half of the mass that ties.
  Mass doubled[kItems];
  LevelSearch<kItems> search(task, extents);
  search.Pass(lower_keys);
#pragma unroll
  for (uint32_t i = 0; i < kItems; ++i) doubled[i] = level.MassBefore(search.Count(i));
  search.PassTies(keys);
#pragma unroll
  for (uint32_t i = 0; i < kItems; ++i) doubled[i] = doubled[i] + level.MassBefore(search.Count(i));

  double pairs = 0.0;
#pragma unroll
  for (uint32_t i = 0; i < kItems; ++i) {
    const Mass mass = MassOf(outcomes[i]);
    pairs += mass.positive * 0.5 * doubled[i].negative + mass.negative * (positive_total - 0.5 * doubled[i].positive);
  }
  return pairs;
}

// Along x, steps of the delta; along y, tasks; along z, the earlier levels to pair it with.
__global__ void __launch_bounds__(kThreads) CountCrossPairs(RunView run, SortedRows delta) {
  const ReplayHeader& header = *run.header;
  const TaskView& task = run.tasks[blockIdx.y];
  if (task.level_keys == nullptr) return;
  double& partial = task.partials->cross_pairs[blockIdx.z * gridDim.x + blockIdx.x];
  const uint32_t entries = header.level.entries;
  const uint32_t levels = header.earlier_count;
  if (blockIdx.z >= levels || blockIdx.x * kStepEntries >= entries) {
    if (threadIdx.x == 0) partial = 0.0;
    return;
  }

  uint32_t keys[kItems];
  Outcome outcomes[kItems];
#pragma unroll
  for (uint32_t i = 0; i < kItems; ++i) {
    const uint32_t index = blockIdx.x * kStepEntries + i * kThreads + threadIdx.x;
    const size_t place = size_t{blockIdx.y} * delta.stride + index;
    keys[i] = index < entries ? delta.keys[place] : kIgnoredKey;
    outcomes[i] = index < entries ? delta.outcomes[place] : Outcome{};
  }
  double pairs = 0.0;
  for (uint32_t i = blockIdx.z; i < levels; i += gridDim.z) {
    pairs += CrossPairs(task, header.earlier[i], keys, outcomes);
  }
  pairs = BlockSum(pairs);
  if (threadIdx.x == 0) partial = pairs;
}

}  // namespace

absl::StatusOr<uint32_t> EnqueueCountOwnPairs(const RunView& run, uint32_t entries, cudaStream_t stream) {
  const uint32_t steps = std::min(DivideUp(entries, kStepEntries), kMaxPairBlocks);
  CountOwnPairs<<<dim3(steps, run.task_count), kThreads, 0, stream>>>(run);
  RECMETER_RETURN_IF_ERROR(Launched("CountOwnPairs"));
  return steps;
}

absl::StatusOr<uint32_t> EnqueueCountCrossPairs(const RunView& run, SortedRows delta, cudaStream_t stream) {
  const uint32_t steps = DivideUp(delta.stride, kStepEntries);
  const uint32_t level_groups = std::clamp(kTargetBlocks / (steps * run.task_count), 1U, kMostLevelGroups);
  CountCrossPairs<<<dim3(steps, run.task_count, level_groups), kThreads, 0, stream>>>(run, delta);
  RECMETER_RETURN_IF_ERROR(Launched("CountCrossPairs"));
  return steps * level_groups;
}

}  // namespace recmeter::gpu
