// Moves staged rows into the ring and sorts the change that they make.
//
// A delta is too small for a device-wide radix sort, whose passes would each be mostly launch latency. Instead each
// block sorts a tile, and a few four-way merges follow.

#include <utility>

#include "gpu/kernels/block_sort.cuh"
#include "gpu/kernels/block_sum.cuh"
#include "gpu/kernels/kernels.h"
#include "gpu/kernels/staged_rows.cuh"
#include "gpu/runtime/cuda_status.h"

namespace recmeter::gpu {
namespace {

// A tile's entering and leaving rows.
constexpr uint32_t kTileEntries = 2 * kTileRows;
constexpr uint32_t kSortItems = kTileEntries / kThreads;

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
  const Row staged = StagedRow(run, blockIdx.y, row);
  const Standing standing = StandingOf(task.kind, staged);
  return standing == Standing::kCounts ? Entry{RankKey(staged.prediction), {staged.label, staged.weight}}
                                       : Entry{kIgnoredKey, IgnoredOutcome(standing)};
}

__device__ void StoreRow(const RunView& run, const TaskView& task, uint32_t row, uint32_t place, Entry entry) {
  task.ring_keys[place] = entry.key;
  task.ring_outcomes[place] = entry.outcome;
  if (blockIdx.y == 0 && run.ring_groups != nullptr) run.ring_groups[place] = StagedGroup(run, row);
}

__global__ void __launch_bounds__(kThreads) StoreRows(RunView run) {
  const uint32_t row = blockIdx.x * kThreads + threadIdx.x;
  const uint32_t rows = run.header->rows;
  const TaskView& task = run.tasks[blockIdx.y];
  // A row that a later one of this replay would push out again never enters.
  if (row < rows && rows - row <= run.ring_rows) StoreRow(run, task, row, RingPlace(run, row), EntryOf(run, task, row));
}

__global__ void __launch_bounds__(kThreads) ExchangeRows(RunView run, SortedRows out) {
  constexpr uint32_t kThreadRows = kTileRows / kThreads;
  __shared__ Outcome outcomes[kTileEntries];

  const uint32_t rows = run.header->rows;
  const size_t first = size_t{blockIdx.y} * out.stride + blockIdx.x * kTileEntries + threadIdx.x * kSortItems;
  if (blockIdx.x * kTileRows >= rows) {
    for (uint32_t i = 0; i < kSortItems; ++i) out.keys[first + i] = kIgnoredKey;  // Padding, for the merges.
    return;
  }
  const TaskView task = run.tasks[blockIdx.y];

  // Every load comes before the first store, so that they overlap.
  const uint32_t first_row = blockIdx.x * kTileRows + threadIdx.x;
  uint32_t places[kThreadRows];
  Entry entering[kThreadRows];
  Entry leaving[kThreadRows];
#pragma unroll
  for (uint32_t i = 0; i < kThreadRows; ++i) {
    const uint32_t row = first_row + i * kThreads;
    places[i] = RingPlace(run, row);
    leaving[i] = row < rows ? Entry{task.ring_keys[places[i]], task.ring_outcomes[places[i]]} : IgnoredEntry();
  }
#pragma unroll
  for (uint32_t i = 0; i < kThreadRows; ++i) entering[i] = EntryOf(run, task, min(first_row + i * kThreads, rows - 1));

  // An item's value is the place of its outcome in shared memory.
  SortItem items[kSortItems];
#pragma unroll
  for (uint32_t i = 0; i < kThreadRows; ++i) {
    const uint32_t row = first_row + i * kThreads;
    if (row < rows) {
      StoreRow(run, task, row, places[i], entering[i]);
    } else {
      entering[i] = IgnoredEntry();
    }
    const uint32_t offset = i * kThreads + threadIdx.x;
    outcomes[offset] = entering[i].outcome;
    outcomes[kTileRows + offset] = {leaving[i].outcome.label, -leaving[i].outcome.weight};
    items[2 * i] = {entering[i].key, offset};
    items[2 * i + 1] = {leaving[i].key, kTileRows + offset};
  }
  if (task.level_keys == nullptr) return;

  __syncthreads();
  BlockSort<kSortItems>::Sort(items);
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

// Merges each `Ways` neighbouring runs of `run_entries`, a power of two. An entry's new place is the number of entries
// that precede it in all of them; of equal keys, those in an earlier run do. Arithmetic bounds its speed, so the runs
// are padded to full length and the search checks no limit.
template <uint32_t Ways>
__global__ void __launch_bounds__(kThreads)
    MergeRuns(RunView run, SortedRows in, SortedRows out, uint32_t run_entries) {
  const uint32_t offset = blockIdx.x * kThreads + threadIdx.x;
  const uint32_t index = blockIdx.y * in.stride + offset;
  if (run.tasks[blockIdx.y].level_keys == nullptr) return;
  if (offset >= DivideUp(run.header->rows, kTileRows) * kTileEntries) {
    out.keys[index] = kIgnoredKey;
    return;
  }
  const uint32_t key = in.keys[index];
  const Outcome outcome = in.outcomes[index];
  const uint32_t first = index & ~(run_entries * Ways - 1);
  const uint32_t own_way = (index - first) / run_entries;

  uint32_t next[Ways - 1];
  uint32_t last_preceding[Ways - 1];
  uint32_t place = first + (index & (run_entries - 1));
#pragma unroll
  for (uint32_t i = 0; i < Ways - 1; ++i) {
    next[i] = first + (i < own_way ? i : i + 1) * run_entries;
    last_preceding[i] = i < own_way ? key : key - 1;  // No rank key is 0.
    place -= next[i];
  }
  // The searches advance together, so that their loads overlap.
  const auto advance = [&](uint32_t step) {
    const uint32_t* probes = in.keys + (step - 1);
    uint32_t probed[Ways - 1];
#pragma unroll
    for (uint32_t i = 0; i < Ways - 1; ++i) probed[i] = __ldg(probes + next[i]);
#pragma unroll
    for (uint32_t i = 0; i < Ways - 1; ++i) next[i] += probed[i] <= last_preceding[i] ? step : 0;
  };
#pragma unroll 1
  for (uint32_t step = run_entries / 2; step > 0; step /= 2) advance(step);
  advance(1);
#pragma unroll
  for (uint32_t i = 0; i < Ways - 1; ++i) place += next[i];
  out.keys[place] = key;
  out.outcomes[place] = outcome;
}

SortedRows CarveDelta(Carver& carver, uint32_t task_count, uint32_t tiles) {
  const uint32_t stride = tiles * kTileEntries;
  return {carver.Take<uint32_t>(size_t{task_count} * stride), carver.Take<Outcome>(size_t{task_count} * stride),
          stride};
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

size_t DeltaScratchBytes(uint32_t task_count, uint32_t tiles) {
  Carver carver;
  CarveDelta(carver, task_count, tiles);
  return 2 * carver.bytes();  // A merge goes from one copy to the other.
}

absl::Status EnqueueExchangeRows(const RunView& run, uint32_t tiles, std::byte* scratch, cudaStream_t stream) {
  Carver carver(scratch);
  ExchangeRows<<<dim3(tiles, run.task_count), kThreads, 0, stream>>>(run, CarveDelta(carver, run.task_count, tiles));
  return Launched("ExchangeRows");
}

absl::StatusOr<SortedRows> EnqueueMergeTiles(const RunView& run, uint32_t tiles, std::byte* scratch,
                                             cudaStream_t stream) {
  Carver carver(scratch);
  SortedRows current = CarveDelta(carver, run.task_count, tiles);
  SortedRows spare = CarveDelta(carver, run.task_count, tiles);
  for (uint32_t run_entries = kTileEntries; run_entries < current.stride; run_entries *= 4) {
    const auto merge = current.stride == 2 * run_entries ? MergeRuns<2> : MergeRuns<4>;
    merge<<<dim3(current.stride / kThreads, run.task_count), kThreads, 0, stream>>>(run, current, spare, run_entries);
    RECMETER_RETURN_IF_ERROR(Launched("MergeRuns"));
    std::swap(current, spare);
  }
  return current;
}

}  // namespace recmeter::gpu
