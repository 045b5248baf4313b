// Moves staged rows into the ring and sorts the change that they make.
//
// A delta is too small for a device-wide radix sort, whose passes would each be mostly launch latency. Instead each
// block sorts a tile, and merge_tiles.cu goes on from there.

#include "gpu/kernels/block_sort.cuh"
#include "gpu/kernels/block_sum.cuh"
#include "gpu/kernels/kernels.h"
#include "gpu/kernels/staged_rows.cuh"
#include "gpu/runtime/cuda_status.h"

namespace recmeter::gpu {
namespace {

constexpr uint32_t kSorters = 512;
constexpr uint32_t kSortItems = kTileEntries / kSorters;

struct Entry {
  uint32_t key;
  Outcome outcome;
};

// Aligned, so that it is stored 16 bytes at a time.
template <typename T>
struct alignas(16) ThreadShare {
  T values[kSortItems];
};

__device__ Entry IgnoredEntry() { return {kIgnoredKey, {0.0F, 0.0F}}; }

__device__ uint32_t RingPlace(const RunView& run, uint32_t row) {
  return (run.header->ring_position + row) % run.ring_rows;
}

// A staged row of the block's task, as the ring holds it.
__device__ Entry EntryOf(const RunView& run, const TaskView& task, uint32_t row) {
  const Row staged = StagedRow(run, run.first_task + blockIdx.y, row);
  const Standing standing = StandingOf(task.kind, staged);
  return standing == Standing::kCounts ? Entry{RankKey(staged.prediction), {staged.label, staged.weight}}
                                       : Entry{kIgnoredKey, IgnoredOutcome(standing)};
}

__device__ void StoreRow(const RunView& run, const TaskView& task, uint32_t row, uint32_t place, Entry entry) {
  task.ring_keys[place] = entry.key;
  task.ring_outcomes[place] = entry.outcome;
  if (run.first_task + blockIdx.y == 0 && run.ring_groups != nullptr) run.ring_groups[place] = StagedGroup(run, row);
}

__global__ void __launch_bounds__(kThreads) StoreRows(RunView run) {
  const uint32_t row = blockIdx.x * kThreads + threadIdx.x;
  const uint32_t rows = run.header->rows;
  const TaskView& task = run.tasks[blockIdx.y];
  // A row that a later one of this replay would push out again never enters.
  if (row < rows && rows - row <= run.ring_rows) StoreRow(run, task, row, RingPlace(run, row), EntryOf(run, task, row));
}

__global__ void __launch_bounds__(kSorters) ExchangeRows(RunView run, SortedRows out) {
  constexpr uint32_t kThreadRows = kTileRows / kSorters;
  __shared__ Outcome outcomes[kTileEntries];

  const uint32_t rows = run.header->rows;
  const TaskView task = run.tasks[blockIdx.y];
  const size_t first = size_t{blockIdx.y} * out.stride + blockIdx.x * kTileEntries + threadIdx.x * kSortItems;
  if (blockIdx.x * kTileRows >= rows) {
    for (uint32_t i = 0; i < kSortItems; ++i) out.keys[first + i] = kIgnoredKey;  // Padding, for the merges.
    return;
  }

  // Every load comes before the first store, so that they overlap.
  const uint32_t first_row = blockIdx.x * kTileRows + threadIdx.x;
  uint32_t places[kThreadRows];
  Entry entering[kThreadRows];
  Entry leaving[kThreadRows];
#pragma unroll
  for (uint32_t i = 0; i < kThreadRows; ++i) {
    const uint32_t row = first_row + i * kSorters;
    places[i] = RingPlace(run, row);
    leaving[i] = row < rows ? Entry{task.ring_keys[places[i]], task.ring_outcomes[places[i]]} : IgnoredEntry();
  }
#pragma unroll
  for (uint32_t i = 0; i < kThreadRows; ++i) entering[i] = EntryOf(run, task, min(first_row + i * kSorters, rows - 1));

  // An item's value is the place of its outcome in shared memory.
  SortItem items[kSortItems];
#pragma unroll
  for (uint32_t i = 0; i < kThreadRows; ++i) {
    const uint32_t row = first_row + i * kSorters;
    if (row < rows) {
      StoreRow(run, task, row, places[i], entering[i]);
    } else {
      entering[i] = IgnoredEntry();
    }
    const uint32_t offset = i * kSorters + threadIdx.x;
    outcomes[offset] = entering[i].outcome;
    outcomes[kTileRows + offset] = {leaving[i].outcome.label, -leaving[i].outcome.weight};
    items[2 * i] = {entering[i].key, offset};
    items[2 * i + 1] = {leaving[i].key, kTileRows + offset};
  }
  if (!task.auc) return;

  __syncthreads();
  BlockSort<kSorters, kSortItems>::Sort(items);
  ThreadShare<uint32_t> sorted_keys;
  ThreadShare<Outcome> sorted_outcomes;
#pragma unroll
  for (uint32_t i = 0; i < kSortItems; ++i) {
    sorted_keys.values[i] = items[i].key;
    sorted_outcomes.values[i] = outcomes[items[i].value];
  }
  *reinterpret_cast<ThreadShare<uint32_t>*>(out.keys + first) = sorted_keys;
  *reinterpret_cast<ThreadShare<Outcome>*>(out.outcomes + first) = sorted_outcomes;
}

}  // namespace

absl::Status CheckKernelsLoad() {
  cudaFuncAttributes attributes{};
  return CudaStatus(cudaFuncGetAttributes(&attributes, StoreRows), "loading the kernels");
}

absl::Status EnqueueStoreRows(const RunView& run, uint32_t tiles, cudaStream_t stream) {
  StoreRows<<<dim3(tiles * kTileRows / kThreads, run.task_count), kThreads, 0, stream>>>(run);
  return Launched("StoreRows");
}

DeltaScratch CarveDelta(Carver& carver, uint32_t task_count, uint32_t tiles) {
  const uint32_t stride = tiles * kTileEntries;
  const size_t entries = size_t{task_count} * stride;
  const auto copy = [&] { return SortedRows{carver.Take<uint32_t>(entries), carver.Take<Outcome>(entries), stride}; };
  return {copy(), {copy(), copy()}};
}

absl::Status EnqueueExchangeRows(const RunView& run, SortedRows out, cudaStream_t stream) {
  ExchangeRows<<<dim3(out.stride / kTileEntries, run.task_count), kSorters, 0, stream>>>(run, out);
  return Launched("ExchangeRows");
}

}  // namespace recmeter::gpu
