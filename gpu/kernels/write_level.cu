// Turns sorted rows into a level: their keys, samples and running mass.
//
// It sums chunks and then scans them, rather than using a one-pass scan, whose order of additions varies from run to
// run. So the same batches always give the same bits.

#include <algorithm>
#include <cub/block/block_load.cuh>
#include <cub/block/block_scan.cuh>
#include <cub/block/block_store.cuh>

#include "gpu/kernels/block_sum.cuh"
#include "gpu/kernels/kernels.h"
#include "gpu/kernels/level.cuh"
#include "gpu/runtime/cuda_status.h"

namespace recmeter::gpu {
namespace {

constexpr uint32_t kScanItems = 4;
constexpr uint32_t kScanEntries = kThreads * kScanItems;

// The entries of the header's level that one block handles.
struct Chunk {
  uint32_t begin;
  uint32_t end;
};

__device__ Chunk BlockChunk(const ReplayHeader& header) {
  const uint32_t entries = header.level.entries;
  const uint32_t size = DivideUp(entries, gridDim.x * kScanEntries) * kScanEntries;
  return {min(blockIdx.x * size, entries), min((blockIdx.x + 1) * size, entries)};
}

__global__ void __launch_bounds__(kThreads) SumChunks(RunView run, SortedRows rows) {
  const TaskView& task = run.tasks[blockIdx.y];
  if (task.level_keys == nullptr) return;
  const Chunk chunk = BlockChunk(*run.header);
  const Outcome* outcomes = rows.outcomes + size_t{blockIdx.y} * rows.stride;
  Mass sum{};
#pragma unroll 4
  for (uint32_t i = chunk.begin + threadIdx.x; i < chunk.end; i += kThreads) sum = sum + MassOf(outcomes[i]);
  sum = BlockSum(sum);
  if (threadIdx.x == 0) task.partials->chunks[blockIdx.x] = sum;
}

__device__ void WriteKeys(const TaskView& task, Extent level, const uint32_t* keys, Chunk chunk) {
  uint32_t* level_keys = task.level_keys + level.begin;
  if (keys != level_keys) {
    for (uint32_t i = chunk.begin + threadIdx.x; i < chunk.end; i += kThreads) level_keys[i] = keys[i];
  }
  if (task.level_samples[0] == nullptr) return;
  static_assert(kScanEntries % kSampleStride == 0);
  for (uint32_t i = chunk.begin + (threadIdx.x + 1) * kSampleStride - 1; i < chunk.end; i += kThreads * kSampleStride) {
    WriteSamples(task, level, i, keys[i]);
  }
}

__global__ void __launch_bounds__(kThreads) ScanChunks(RunView run, SortedRows rows) {
  using Load = cub::BlockLoad<Outcome, kThreads, kScanItems, cub::BLOCK_LOAD_DIRECT>;
  using Scan = cub::BlockScan<Mass, kThreads, cub::BLOCK_SCAN_WARP_SCANS>;
  using Store = cub::BlockStore<Mass, kThreads, kScanItems, cub::BLOCK_STORE_WARP_TRANSPOSE>;
  __shared__ Scan::TempStorage scan_storage;
  __shared__ Store::TempStorage store_storage;
  __shared__ Mass earlier_chunks;

  const TaskView& task = run.tasks[blockIdx.y];
  const Chunk chunk = BlockChunk(*run.header);
  if (task.level_keys == nullptr || chunk.begin == chunk.end) return;
  const Extent level = run.header->level;
  const size_t task_first = size_t{blockIdx.y} * rows.stride;
  Mass* level_mass = task.level_mass + level.begin;
  WriteKeys(task, level, rows.keys + task_first, chunk);

  const Mass earlier = BlockSum(task.partials->chunks, blockIdx.x);
  if (threadIdx.x == 0) earlier_chunks = earlier;
  __syncthreads();
  Mass running = earlier_chunks;
  for (uint32_t first = chunk.begin; first < chunk.end; first += kScanEntries) {
    const int count = static_cast<int>(min(chunk.end - first, kScanEntries));
    Outcome outcomes[kScanItems];
    Load().Load(rows.outcomes + task_first + first, outcomes, count, Outcome{});
    Mass masses[kScanItems];
#pragma unroll
    for (uint32_t i = 0; i < kScanItems; ++i) masses[i] = MassOf(outcomes[i]);
    Mass total;
    Scan(scan_storage).InclusiveScan(masses, masses, [](const Mass& a, const Mass& b) { return a + b; }, total);
#pragma unroll
    for (uint32_t i = 0; i < kScanItems; ++i) masses[i] = running + masses[i];
    running = running + total;
    Store(store_storage).Store(level_mass + first, masses, count);
    __syncthreads();
  }
}

}  // namespace

absl::Status EnqueueWriteLevel(const RunView& run, SortedRows rows, uint32_t entries, cudaStream_t stream) {
  const dim3 grid(std::min(DivideUp(entries, kScanEntries), kMaxChunks), run.task_count);
  SumChunks<<<grid, kThreads, 0, stream>>>(run, rows);
  RECMETER_RETURN_IF_ERROR(Launched("SumChunks"));
  ScanChunks<<<grid, kThreads, 0, stream>>>(run, rows);
  return Launched("ScanChunks");
}

}  // namespace recmeter::gpu
