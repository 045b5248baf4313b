// Turns sorted rows into a level, and weighs the ordered pairs among them.
//
// It sums chunks and then scans them, rather than using a one-pass scan, whose order of additions varies from run to
// run. So the same batches always give the same bits.

#include <algorithm>
#include <cub/block/block_scan.cuh>

#include "gpu/kernels/block_sum.cuh"
#include "gpu/kernels/kernels.h"
#include "gpu/kernels/mass.cuh"
#include "gpu/kernels/node_writer.cuh"
#include "gpu/runtime/cuda_status.h"
#include "metrics/passes/search.h"

namespace recmeter::gpu {

__device__ inline RankedMass operator+(const RankedMass& a, const RankedMass& b) {
  const bool ties = a.top_key == b.top_key;
  const Mass lower = a.top_key < b.top_key ? a.top : b.top;
  const Mass higher = a.top_key < b.top_key ? b.top : a.top;
  return {a.below + b.below + (ties ? Mass{} : lower), higher + (ties ? lower : Mass{}), max(a.top_key, b.top_key)};
}

namespace {

// How far a walk through sorted rows has come.
struct Walk {
  Mass total;
  Mass below;  // The total before the rows that have the latest key.
  uint32_t key;

  // Returns the weight of the row's ordered pairs with the earlier rows and itself.
  __device__ double Pass(uint32_t next_key, Outcome outcome) {
    if (next_key != key) below = total;
    key = next_key;
    const Mass own = MassOf(outcome);
    const double tied_positive = total.positive - below.positive;
    total = total + own;
    return 0.5 * (own.positive * (below.negative + total.negative) + own.negative * tied_positive);
  }
};

// The nodes of the header's level that one block handles.
struct Chunk {
  uint32_t begin;
  uint32_t end;
};

__device__ Chunk BlockChunk(Extent level) {
  const uint32_t nodes = level.Nodes();
  const uint32_t size = DivideUp(nodes, gridDim.x * kThreads) * kThreads;
  return {min(blockIdx.x * size, nodes), min((blockIdx.x + 1) * size, nodes)};
}

// The rows of a block's nodes from `first_node` on, dealt out to its threads in turn.
__device__ NodeEntries LoadStep(SortedRows rows, Extent level, uint32_t first_node) {
  const size_t task_first = size_t{blockIdx.y} * rows.stride;
  NodeEntries dealt;
#pragma unroll
  for (uint32_t i = 0; i < kNodeEntries; ++i) {
    const uint32_t index = first_node * kNodeEntries + i * kThreads + threadIdx.x;
    dealt.keys[i] = index < level.entries ? rows.keys[task_first + index] : kIgnoredKey;
    dealt.outcomes[i] = index < level.entries ? rows.outcomes[task_first + index] : Outcome{};
  }
  return dealt;
}

__global__ void __launch_bounds__(kThreads) SumChunks(RunView run, SortedRows rows) {
  const Extent level = run.header->level;
  const TaskView& task = run.tasks[blockIdx.y];
  if (!task.auc) return;
  const Chunk chunk = BlockChunk(level);
  RankedMass sum{};
  if (chunk.begin < chunk.end) {
    sum.top_key = rows.keys[size_t{blockIdx.y} * rows.stride + min(chunk.end * kNodeEntries, level.entries) - 1];
  }
  for (uint32_t first = chunk.begin; first < chunk.end; first += kThreads) {
    const NodeEntries dealt = LoadStep(rows, level, first);
#pragma unroll
    for (uint32_t i = 0; i < kNodeEntries; ++i) {
      const auto [label, weight] = dealt.outcomes[i];
      const bool is_top = dealt.keys[i] == sum.top_key;
      sum.below = sum.below + MassOf({label, is_top ? 0.0F : weight});
      if (is_top) sum.top = sum.top + MassOf({label, weight});
    }
  }
  const RankedMass total = {BlockSum(sum.below), BlockSum(sum.top), sum.top_key};
  if (threadIdx.x == 0) task.partials->chunks[blockIdx.x] = total;
}

__global__ void __launch_bounds__(kThreads, 3) ScanChunks(RunView run, SortedRows rows) {
  using Scan = cub::BlockScan<Mass, kThreads, cub::BLOCK_SCAN_WARP_SCANS>;
  __shared__ Scan::TempStorage scan_storage;
  __shared__ Walk earlier;           // Up to this step.
  __shared__ Mass belows[kThreads];  // Of the last key that begins in each node.
  __shared__ union {
    BlockEntries entries;
    BlockNodes nodes;
  } storage;

  const Extent level = run.header->level;
  const TaskView& task = run.tasks[blockIdx.y];
  if (!task.auc) return;
  const Chunk chunk = BlockChunk(level);
  const RankedMass chunks = BlockSum(task.partials->chunks, blockIdx.x);
  if (threadIdx.x == 0) earlier = {chunks.below + chunks.top, chunks.below, chunks.top_key};
  double pairs = 0.0;
  for (uint32_t first = chunk.begin; first < chunk.end; first += kThreads) {
    const NodeEntries dealt = LoadStep(rows, level, first);
#pragma unroll
    for (uint32_t i = 0; i < kNodeEntries; ++i) {
      storage.entries.keys[i * kThreads + threadIdx.x] = dealt.keys[i];
      storage.entries.outcomes[i * kThreads + threadIdx.x] = dealt.outcomes[i];
    }
    __syncthreads();
    const NodeEntries own = OwnEntries(storage.entries, 0, kBlockEntries);
    Walk alone{};
#pragma unroll
    for (uint32_t i = 0; i < kNodeEntries; ++i) alone.Pass(own.keys[i], own.outcomes[i]);
    Mass before;
    Scan(scan_storage).ExclusiveScan(alone.total, before, earlier.total, AddMass{});
    belows[threadIdx.x] = before + alone.below;
    __syncthreads();

    // The node's first key may have begun in an earlier node, or before this step.
    Walk walk = {before, before, own.keys[0]};
    if (walk.key == earlier.key) {
      walk.below = earlier.below;
    } else if (const uint32_t node = RunBegin(storage.entries.keys, threadIdx.x * kNodeEntries) / kNodeEntries;
               node < threadIdx.x) {
      walk.below = belows[node];
    }
#pragma unroll
    for (uint32_t i = 0; i < kNodeEntries; ++i) pairs += walk.Pass(own.keys[i], own.outcomes[i]);
    __syncthreads();
    if (threadIdx.x == kThreads - 1) earlier = walk;
    if (task.nodes == nullptr) continue;
    WriteNodes(task, level, first, min(chunk.end - first, kThreads), own, before, storage.nodes);
  }
  pairs = BlockSum(pairs);
  if (threadIdx.x == 0) task.partials->own_pairs[blockIdx.x] = pairs;
}

}  // namespace

absl::StatusOr<uint32_t> EnqueueWriteLevel(const RunView& run, SortedRows rows, cudaStream_t stream) {
  const dim3 grid(std::min(DivideUp(NodesFor(rows.stride), kThreads), kMaxChunks), run.task_count);
  SumChunks<<<grid, kThreads, 0, stream>>>(run, rows);
  RECMETER_RETURN_IF_ERROR(Launched("SumChunks"));
  ScanChunks<<<grid, kThreads, 0, stream>>>(run, rows);
  RECMETER_RETURN_IF_ERROR(Launched("ScanChunks"));
  return grid.x;
}

}  // namespace recmeter::gpu
