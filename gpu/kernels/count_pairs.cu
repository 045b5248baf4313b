// The ordered pairs that a new level adds to the window.
//
// Their weight is bilinear in the rows, so a level adds its pairs with itself and with each earlier level, and the
// negative weights of leaving rows take away exactly the pairs that those rows were in. Equal keys are handled as one
// run, by its last entry, so ties make the work smaller.
//
// The time goes to waiting for memory, so each stage issues the loads of all a thread's items before it uses any.

#include <algorithm>

#include "gpu/kernels/block_sum.cuh"
#include "gpu/kernels/kernels.h"
#include "gpu/kernels/search.cuh"
#include "gpu/runtime/cuda_status.h"

namespace recmeter::gpu {
namespace {

constexpr uint32_t kItems = 4;
constexpr uint32_t kStepEntries = kThreads * kItems;
// A step's keys usually span about as many in an earlier delta, so those fit whole.
constexpr uint32_t kSampleKeys = 2 * kStepEntries;
// The earlier levels in which a block finds its keys' range at once, with two teams each.
constexpr uint32_t kLevelsAtOnce = kThreads / (2 * kTeamLanes);
// What a large device runs at once. A block's start is slow, so fewer blocks that each do more levels are faster.
constexpr uint32_t kBlocksPerProcessor = 4;
constexpr uint32_t kTargetBlocks = 128 * kBlocksPerProcessor;

struct Level {
  const uint32_t* keys;
  const Mass* mass;
  uint32_t entries;

  __device__ Mass MassBefore(uint32_t index) const { return index == 0 ? Mass{} : mass[index - 1]; }
};

__device__ Level LevelOf(const ReplayHeader& header, const TaskView& task, uint32_t level) {
  const uint32_t begin = header.level_begin[level];
  return {task.level_keys + begin, task.level_mass + begin, header.level_begin[level + 1] - begin};
}

// One thread's share of the new level. An item that does not end a run has kIgnoredKey.
struct Runs {
  uint32_t key[kItems];
  Mass mass[kItems];
  double own_pairs;
};

__device__ Runs LoadRuns(const Level& level, uint32_t first) {
  Runs runs{};
  uint32_t begin[kItems];
  bool has_ties[kItems];
#pragma unroll
  for (uint32_t i = 0; i < kItems; ++i) {
    const uint32_t wanted = first + i * kThreads + threadIdx.x;
    const uint32_t index = begin[i] = min(wanted, level.entries - 1);
    const uint32_t key = level.keys[index];
    const uint32_t previous_key = level.keys[max(index, 1U) - 1];
    const uint32_t next_key = level.keys[min(index + 1, level.entries - 1)];
    runs.key[i] = wanted + 1 == level.entries || next_key != key ? key : kIgnoredKey;
    runs.mass[i] = level.mass[index];
    has_ties[i] = previous_key == key;
  }
#pragma unroll
  for (uint32_t i = 0; i < kItems; ++i) {
    if (runs.key[i] != kIgnoredKey && has_ties[i]) begin[i] = RunBegin(level.keys, begin[i]);
  }
#pragma unroll
  for (uint32_t i = 0; i < kItems; ++i) {
    const Mass through = runs.mass[i];
    const Mass before = level.MassBefore(begin[i]);
    runs.mass[i] = runs.key[i] == kIgnoredKey
                       ? Mass{}
                       : Mass{through.positive - before.positive, through.negative - before.negative};
    runs.own_pairs += runs.mass[i].positive * 0.5 * (before.negative + through.negative);
  }
  return runs;
}

// The part of an earlier level that a block's keys span.
struct Span {
  Level level;
  uint32_t bounds[2];
  double positive_total;
};

// Moves each item's place past those of the next `count` keys that are below its own.
template <typename KeyAt>
__device__ void SkipLowerKeys(KeyAt key_at, uint32_t count, const Runs& runs, uint32_t (&place)[kItems]) {
  for (uint32_t span = count; span > 0; span = span == 1 ? 0 : span - span / 2) {
    const uint32_t step = max(span / 2, 1U);
#pragma unroll
    for (uint32_t i = 0; i < kItems; ++i) place[i] += key_at(place[i] + step - 1) < runs.key[i] ? step : 0;
  }
}

// For each item, the number of `keys` below its key and the number up to it. Called by the whole block.
//
// It searches a sample in shared memory: every key if they fit, and otherwise the last of each `stride`. One trip to
// memory thus takes the place of the first eleven.
__device__ void Rank(const uint32_t* keys, uint32_t count, const Runs& runs, uint32_t (&below)[kItems],
                     uint32_t (&through)[kItems]) {
  __shared__ uint32_t sample[kSampleKeys];

  const uint32_t stride = max(DivideUp(count, kSampleKeys), 1U);
  const uint32_t sampled = stride == 1 ? count : count / stride;
  uint32_t loaded[kSampleKeys / kThreads];
#pragma unroll
  for (uint32_t i = 0; i < kSampleKeys / kThreads; ++i) {
    const uint32_t index = i * kThreads + threadIdx.x;
    loaded[i] = index < sampled ? keys[(index + 1) * stride - 1] : kIgnoredKey;
  }
  __syncthreads();  // The block may still be searching the previous level.
#pragma unroll
  for (uint32_t i = 0; i < kSampleKeys / kThreads; ++i) sample[i * kThreads + threadIdx.x] = loaded[i];
  __syncthreads();

  SkipLowerKeys([](uint32_t index) { return sample[index]; }, sampled, runs, below);
#pragma unroll
  for (uint32_t i = 0; i < kItems; ++i) {
    const bool tied = runs.key[i] != kIgnoredKey && below[i] < sampled && sample[below[i]] == runs.key[i];
    through[i] = tied ? RunEnd(sample, below[i], sampled) : below[i];
  }
  if (stride == 1) return;

  // Each answer now lies within one stride.
#pragma unroll
  for (uint32_t i = 0; i < kItems; ++i) below[i] *= stride;
  SkipLowerKeys([&](uint32_t index) { return index < count ? keys[index] : kIgnoredKey; }, stride - 1, runs, below);
#pragma unroll
  for (uint32_t i = 0; i < kItems; ++i) {
    const bool tied = runs.key[i] != kIgnoredKey && below[i] < count && keys[below[i]] == runs.key[i];
    through[i] = tied ? RunEnd(keys, max(through[i] * stride, below[i] + 1) - 1, count) : below[i];
  }
}

__device__ double PairsWith(const Span& span, const Runs& runs) {
  const Level level = span.level;
  const uint32_t first = span.bounds[0];
  uint32_t below[kItems] = {};
  uint32_t through[kItems];
  Rank(level.keys + first, span.bounds[1] - first, runs, below, through);

  // Twice the level's mass below each key, with half of the mass that ties.
  Mass doubled[kItems];
#pragma unroll
  for (uint32_t i = 0; i < kItems; ++i) {
    doubled[i] = level.MassBefore(first + below[i]) + level.MassBefore(first + through[i]);
  }
  double pairs = 0.0;
#pragma unroll
  for (uint32_t i = 0; i < kItems; ++i) {
    pairs += runs.mass[i].positive * 0.5 * doubled[i].negative +
             runs.mass[i].negative * (span.positive_total - 0.5 * doubled[i].positive);
  }
  return pairs;
}

template <typename T>
__device__ void PrefetchToL2(const T* values, uint32_t count) {
  constexpr uint32_t kLineValues = 128 / sizeof(T);
  for (uint32_t i = threadIdx.x * kLineValues; i < count; i += kThreads * kLineValues) {
    asm volatile("prefetch.global.L2 [%0];" ::"l"(values + i));
  }
}

// Asks for a span ahead of its turn, unless it is so long that most of it will not be read.
__device__ void Prefetch(const Span& span) {
  const uint32_t count = span.bounds[1] - span.bounds[0];
  if (count > kSampleKeys) return;
  PrefetchToL2(span.level.keys + span.bounds[0], count);
  PrefetchToL2(span.level.mass + span.bounds[0], count);
}

// The pairs between `runs`, whose keys lie in [low_key, high_key] across the block, and the block's earlier levels.
__device__ double PairsWithEarlierLevels(const ReplayHeader& header, const TaskView& task, const Runs& runs,
                                         uint32_t low_key, uint32_t high_key) {
  __shared__ Span spans[kLevelsAtOnce];

  const uint32_t new_level = header.level;
  const uint32_t slot = threadIdx.x / (2 * kTeamLanes);
  const uint32_t side = threadIdx.x / kTeamLanes % 2;
  double pairs = 0.0;
  for (uint32_t first_level = blockIdx.z; first_level < new_level; first_level += kLevelsAtOnce * gridDim.z) {
    const uint32_t index = first_level + slot * gridDim.z;
    const Level level = index < new_level ? LevelOf(header, task, index) : Level{};
    const double positive_total = level.MassBefore(level.entries).positive;
    const uint32_t bound = TeamCountBelow(level.keys, level.entries, side == 0 ? low_key : uint64_t{high_key} + 1);
    __syncthreads();  // The block may still be reading the previous spans.
    if (threadIdx.x % kTeamLanes == 0) spans[slot].bounds[side] = bound;
    if (threadIdx.x % (2 * kTeamLanes) == 0) {
      spans[slot].level = level;
      spans[slot].positive_total = positive_total;
    }
    __syncthreads();
    const uint32_t levels = min(DivideUp(new_level - first_level, gridDim.z), kLevelsAtOnce);
    for (uint32_t i = 0; i < levels; ++i) {
      if (i + 1 < levels) Prefetch(spans[i + 1]);
      pairs += PairsWith(spans[i], runs);
    }
  }
  return pairs;
}

// Along x, steps of the new level; along y, tasks; along z, the earlier levels to pair it with.
__global__ void __launch_bounds__(kThreads, kBlocksPerProcessor) CountPairs(RunView run) {
  const ReplayHeader& header = *run.header;
  const TaskView& task = run.tasks[blockIdx.y];
  if (task.level_keys == nullptr) return;
  double& partial = task.partials->pairs[blockIdx.z * gridDim.x + blockIdx.x];
  const uint32_t new_level = header.level;
  if (blockIdx.z >= max(new_level, 1U)) {
    if (threadIdx.x == 0) partial = 0.0;
    return;
  }

  const Level own = LevelOf(header, task, new_level);
  double pairs = 0.0;
  for (uint32_t first = blockIdx.x * kStepEntries; first < own.entries; first += gridDim.x * kStepEntries) {
    const uint32_t low_key = own.keys[first];
    const uint32_t high_key = own.keys[min(first + kStepEntries, own.entries) - 1];
    if (low_key == kIgnoredKey) break;
    const Runs runs = LoadRuns(own, first);
    if (blockIdx.z == 0) pairs += runs.own_pairs;
    pairs += PairsWithEarlierLevels(header, task, runs, low_key, high_key);
  }
  pairs = BlockSum(pairs);
  if (threadIdx.x == 0) partial = pairs;
}

__global__ void __launch_bounds__(kThreads) Publish(RunView run, uint32_t pair_partials) {
  __shared__ TaskState published;

  const TaskView& task = run.tasks[blockIdx.x];
  const bool has_auc = task.level_keys != nullptr;
  const double pairs = BlockSum(task.partials->pairs, has_auc ? pair_partials : 0);
  if (threadIdx.x == 0) {
    TaskState state = *task.state;
    if (has_auc) {
      const Mass mass = {state.totals.window.term[kPositiveMass], state.totals.window.term[kNegativeMass]};
      const bool is_base = run.header->level == 0;
      const double earlier = is_base ? 0.0 : state.totals.window_pairs.ordered;
      state.totals.window_pairs = {mass.positive, mass.negative, earlier + pairs};
      if (is_base) state.gross = mass;
      *task.state = state;
    }
    published = state;
  }
  __syncthreads();

  // Written by many threads, the state crosses the bus in a few large packets.
  constexpr uint32_t kWords = sizeof(TaskState) / sizeof(uint64_t);
  auto* slot = reinterpret_cast<uint64_t*>(run.header->results + blockIdx.x);
  for (uint32_t i = threadIdx.x; i < kWords; i += kThreads) slot[i] = reinterpret_cast<const uint64_t*>(&published)[i];
}

}  // namespace

absl::StatusOr<uint32_t> EnqueueCountPairs(const RunView& run, uint32_t entries, uint32_t max_levels,
                                           cudaStream_t stream) {
  const uint32_t steps = std::min(DivideUp(entries, kStepEntries), kMaxPairBlocks);
  const uint32_t level_groups = std::clamp(kTargetBlocks / (steps * run.task_count), 1U, max_levels);
  static_assert(kTargetBlocks <= kMaxPairBlocks);
  CountPairs<<<dim3(steps, run.task_count, level_groups), kThreads, 0, stream>>>(run);
  RECMETER_RETURN_IF_ERROR(Launched("CountPairs"));
  return steps * level_groups;
}

absl::Status EnqueuePublish(const RunView& run, uint32_t pair_partials, cudaStream_t stream) {
  Publish<<<run.task_count, kThreads, 0, stream>>>(run, pair_partials);
  return Launched("Publish");
}

}  // namespace recmeter::gpu
