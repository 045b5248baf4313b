// Merges levels, so that a replay has few to search.
//
// Every kSplitterStride-th entry of each source is a splitter. One kernel finds their places in all the sources, and
// cuts the merge at every kCutSplitters-th of them. What lies between two cuts fits a block's shared memory, where the
// next kernel merges it.

#include <cub/block/block_scan.cuh>

#include "gpu/kernels/block_search.cuh"
#include "gpu/kernels/block_sum.cuh"
#include "gpu/kernels/kernels.h"
#include "gpu/kernels/level_search.cuh"
#include "gpu/kernels/mass.cuh"
#include "gpu/kernels/node_writer.cuh"
#include "gpu/runtime/cuda_status.h"

namespace recmeter::gpu {
namespace {

// A block writes the nodes that begin before its second cut, so it reads this many further entries of each source.
constexpr uint32_t kOverhang = kNodeEntries - 1;
static_assert((kCutSplitters + kMergeWays) * kSplitterStride + kMergeWays * kOverhang < kBlockEntries);

constexpr uint32_t kBlockSplitters = kThreads / kMergeWays;

__host__ __device__ uint32_t SplitterCount(const LevelMerge& merge) {
  uint32_t count = 0;
  for (const Extent& source : merge.sources) count += source.entries / kSplitterStride;
  return count;
}

// Over kMergeWays neighbouring threads. Whole warps call it.
template <typename T>
__device__ T SumOverWays(T value) {
#pragma unroll
  for (int distance = 1; distance < kMergeWays; distance *= 2) value += __shfl_xor_sync(kWholeWarp, value, distance);
  return value;
}

// A splitter has a thread for each source.
__global__ void __launch_bounds__(kThreads) CutLevels(RunView run, const __grid_constant__ LevelMerge merge) {
  const TaskView& task = run.tasks[blockIdx.y];
  const uint32_t splitters = SplitterCount(merge);
  if (splitters == 0 || !task.auc) return;
  const uint32_t way = threadIdx.x % kMergeWays;
  const Extent source = merge.sources[way];

  const uint32_t wanted = blockIdx.x * kBlockSplitters + threadIdx.x / kMergeWays;
  uint32_t splitter = min(wanted, splitters - 1);
  uint32_t own_way = 0;
  for (; splitter >= merge.sources[own_way].entries / kSplitterStride; ++own_way) {
    splitter -= merge.sources[own_way].entries / kSplitterStride;
  }
  uint32_t count = (splitter + 1) * kSplitterStride;  // Of this thread's source, up to the splitter and with it.
  const uint32_t key = KeyAt(task.nodes + merge.sources[own_way].begin, count - 1);
  if (way != own_way) {
    Rank rank[1];
    FindRanks(task, source, AllNodes(source), {min(key, kHighestSearchKey)}, rank);
    count = way > own_way ? rank[0].below : key == kIgnoredKey ? source.entries : rank[0].through;
  }
  const uint32_t passed = SumOverWays(count / kSplitterStride);
  const bool cuts = wanted < splitters && passed % kCutSplitters == 0;
  const Mass own = cuts ? MassBefore(task.nodes + source.begin, count) : Mass{};
  const Mass mass = {SumOverWays(own.positive), SumOverWays(own.negative)};
  if (!cuts) return;
  MergeCut& cut = task.cuts[passed / kCutSplitters - 1];
  cut.counts[way] = count;
  if (way == 0) cut.mass = mass;
}

// The entries that a block merges. Those of each source lie side by side.
struct MergePart {
  uint32_t begins[kMergeWays];      // In the sources.
  uint32_t starts[kMergeWays + 1];  // Side by side.
  uint32_t longest;
  uint32_t first_node;
  uint32_t nodes;
  uint32_t lead;  // The first entries belong to the node before.
  Mass mass;      // Before those.
};

__device__ MergePart PartOf(const TaskView& task, const LevelMerge& merge, uint32_t index, bool is_last) {
  const MergeCut from = index == 0 ? MergeCut{} : task.cuts[index - 1];
  MergePart part = {.longest = 1, .mass = from.mass};
  uint32_t begin = 0;
  uint32_t end = 0;
#pragma unroll
  for (uint32_t way = 0; way < kMergeWays; ++way) {
    const uint32_t entries = merge.sources[way].entries;
    const uint32_t until = is_last ? entries : task.cuts[index].counts[way];
    const uint32_t size = min(until + kOverhang, entries) - from.counts[way];
    part.begins[way] = from.counts[way];
    part.starts[way + 1] = part.starts[way] + size;
    part.longest = max(part.longest, size);
    begin += from.counts[way];
    end += until;
  }
  part.first_node = DivideUp(begin, kNodeEntries);
  part.nodes = (is_last ? merge.target.Nodes() : DivideUp(end, kNodeEntries)) - part.first_node;
  part.lead = part.first_node * kNodeEntries - begin;
  return part;
}

__device__ uint32_t WayOf(const MergePart& part, uint32_t place) {
  uint32_t way = 0;
#pragma unroll
  for (uint32_t i = 1; i < kMergeWays; ++i) way += place >= part.starts[i] ? 1 : 0;
  return way;
}

// An entry's new place is the number of entries that precede it in all the sources. `keys` is scratch memory, with
// room for one more before it.
__device__ void MergeEntries(const TaskView& task, const LevelMerge& merge, const MergePart& part, uint32_t* keys,
                             BlockEntries& merged) {
  const uint32_t count = part.starts[kMergeWays];
  NodeEntries dealt{};
#pragma unroll
  for (uint32_t i = 0; i < kNodeEntries; ++i) {
    const uint32_t place = i * kThreads + threadIdx.x;
    if (place >= count) continue;
    const uint32_t way = WayOf(part, place);
    const Node* nodes = task.nodes + merge.sources[way].begin;
    const uint32_t index = part.begins[way] + place - part.starts[way];
    dealt.keys[i] = KeyAt(nodes, index);
    dealt.outcomes[i] = OutcomeAt(nodes, index);
  }
#pragma unroll
  for (uint32_t i = 0; i < kNodeEntries; ++i) keys[i * kThreads + threadIdx.x] = dealt.keys[i];
  __syncthreads();
#pragma unroll
  for (uint32_t i = 0; i < kNodeEntries; ++i) {
    uint32_t place = i * kThreads + threadIdx.x;
    if (place >= count) continue;
    const uint32_t own_way = WayOf(part, place);
    uint32_t places[kMergeWays - 1];
    uint32_t ends[kMergeWays - 1];
    uint32_t limits[kMergeWays - 1];
#pragma unroll
    for (uint32_t other = 0; other < kMergeWays - 1; ++other) {
      const uint32_t way = other < own_way ? other : other + 1;
      places[other] = part.starts[way];
      ends[other] = part.starts[way + 1];
      limits[other] = LastPreceding(dealt.keys[i], own_way, way);
    }
    PassKeys(keys, part.longest, ends, limits, places);
#pragma unroll
    for (uint32_t other = 0; other < kMergeWays - 1; ++other) place += places[other];
#pragma unroll
    for (uint32_t way = 1; way < kMergeWays; ++way) place -= part.starts[way];
    merged.keys[place] = dealt.keys[i];
    merged.outcomes[place] = dealt.outcomes[i];
  }
  __syncthreads();
}

__global__ void __launch_bounds__(kThreads, 4) MergeLevels(RunView run, const __grid_constant__ LevelMerge merge) {
  using Scan = cub::BlockScan<Mass, kThreads, cub::BLOCK_SCAN_WARP_SCANS>;
  __shared__ Scan::TempStorage scan_storage;
  __shared__ MergePart part;
  __shared__ union {
    struct {
      BlockEntries merged;
      uint32_t keys[1 + kBlockEntries];
    } entries;
    BlockNodes nodes;
  } storage;

  const TaskView& task = run.tasks[blockIdx.y];
  if (merge.target.entries == 0 || !task.auc) return;
  if (threadIdx.x == 0) part = PartOf(task, merge, blockIdx.x, blockIdx.x + 1 == gridDim.x);
  __syncthreads();
  MergeEntries(task, merge, part, storage.entries.keys + 1, storage.entries.merged);

  const uint32_t count = part.starts[kMergeWays];
  Mass before = part.mass;
  for (uint32_t i = 0; i < min(part.lead, count); ++i) before = before + MassOf(storage.entries.merged.outcomes[i]);
  const NodeEntries own = OwnEntries(storage.entries.merged, part.lead, count);
  Mass sum{};
#pragma unroll
  for (const Outcome& outcome : own.outcomes) sum = sum + MassOf(outcome);
  Scan(scan_storage).ExclusiveScan(sum, sum, before, AddMass{});
  __syncthreads();
  WriteNodes(task, merge.target, part.first_node, part.nodes, own, sum, storage.nodes);
}

}  // namespace

absl::Status EnqueueMergeLevels(const RunView& run, const LevelMerge& merge, cudaStream_t stream) {
  const uint32_t splitters = SplitterCount(merge);
  CutLevels<<<dim3(splitters / kBlockSplitters + 1, run.task_count), kThreads, 0, stream>>>(run, merge);
  RECMETER_RETURN_IF_ERROR(Launched("CutLevels"));
  MergeLevels<<<dim3(splitters / kCutSplitters + 1, run.task_count), kThreads, 0, stream>>>(run, merge);
  return Launched("MergeLevels");
}

}  // namespace recmeter::gpu
