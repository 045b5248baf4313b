// The additive sums of the window and the lifetime, and the lifetime histogram's counts.
//
// Nothing is ever subtracted: the window's blocks that changed are summed again from their rows, so a huge row leaves
// no trace once it has gone.

#include "gpu/kernels/block_sum.cuh"
#include "gpu/kernels/kernels.h"
#include "gpu/kernels/staged_rows.cuh"
#include "gpu/runtime/cuda_status.h"

namespace recmeter::gpu {

__device__ inline EnteringSums operator+(const EnteringSums& a, const EnteringSums& b) {
  return {a.totals + b.totals, a.invalid_rows + b.invalid_rows};
}

namespace {

// A replay can begin inside one block and, where the ring wraps, pass through a short last one.
constexpr uint32_t kExtraParts = 2;
static_assert(kTileRows == kBlockRows);

// Called by whole warps. Lanes that share a bucket add up first, or tied scores would queue at one address.
__device__ void AddToHistogram(const TaskView& task, Row row, bool counts, bool rounded) {
  const HistogramPlace place =
      counts ? PlaceInHistogram(task.kind, row.prediction, rounded) : HistogramPlace{kHistogramBuckets, 0};
  const Mass own = counts ? MassOf({row.label, row.weight}) : Mass{};
  const uint32_t lane_bit = 1U << threadIdx.x % kWarpSize;
  const uint32_t peers = __match_any_sync(kWholeWarp, place.bucket);
  const bool leads = counts && (peers & (lane_bit - 1)) == 0;

  Mass mass = own;
  uint32_t marks = place.mark;
  for (uint32_t rest = leads ? peers & ~lane_bit : 0; __any_sync(kWholeWarp, rest != 0); rest &= rest - 1) {
    const int peer = rest != 0 ? __ffs(static_cast<int>(rest)) - 1 : 0;
    const Mass peer_mass = {__shfl_sync(kWholeWarp, own.positive, peer), __shfl_sync(kWholeWarp, own.negative, peer)};
    const uint32_t peer_mark = __shfl_sync(kWholeWarp, place.mark, peer);
    if (rest != 0) {
      mass = mass + peer_mass;
      marks |= peer_mark;
    }
  }
  if (!leads) return;
  if (mass.positive > 0.0) atomicAdd(&task.bucket_mass[place.bucket].positive, mass.positive);
  if (mass.negative > 0.0) atomicAdd(&task.bucket_mass[place.bucket].negative, mass.negative);
  atomicOr(&task.bucket_marks[place.bucket], marks);
}

__global__ void __launch_bounds__(kThreads) SumEnteringRows(RunView run) {
  const uint32_t rows = run.header->rows;
  if (blockIdx.x * kTileRows >= rows) return;
  const TaskView task = run.tasks[blockIdx.y];
  const bool rounded = run.header->rounded.Has(run.first_task + blockIdx.y);
  EnteringSums sum{};
  for (uint32_t offset = threadIdx.x; offset < kTileRows; offset += kThreads) {
    const uint32_t index = blockIdx.x * kTileRows + offset;
    const Row row = index < rows ? StagedRow(run, run.first_task + blockIdx.y, index) : Row{};
    const RowState state = Classify(task.kind, row);
    sum.invalid_rows.Count(state);
    sum.totals.census.Add(StandingOf(task.kind, row));
    if (state == RowState::kCounts) sum.totals.sums = sum.totals.sums + RowTerms(task.kind, row);
    if (task.bucket_mass != nullptr) AddToHistogram(task, row, state == RowState::kCounts, rounded);
  }
  sum = BlockSum(sum);
  if (threadIdx.x == 0) task.partials->entering[blockIdx.x] = sum;
}

__global__ void __launch_bounds__(kThreads) SumChangedBlocks(RunView run) {
  const TaskView task = run.tasks[blockIdx.y];
  const uint32_t blocks = DivideUp(run.ring_rows, kBlockRows);
  const uint32_t changed = min(blocks, DivideUp(run.header->rows, kBlockRows) + kExtraParts);
  if (task.block_sums == nullptr || blockIdx.x >= changed) return;
  const uint32_t block = (run.header->ring_position / kBlockRows + blockIdx.x) % blocks;
  const uint32_t end = min((block + 1) * kBlockRows, run.ring_rows);
  BlockTotals sum{};
  for (uint32_t place = block * kBlockRows + threadIdx.x; place < end; place += kThreads) {
    sum.AddRingRow(task.kind, task.ring_keys[place], task.ring_outcomes[place]);
  }
  sum = BlockSum(sum);
  if (threadIdx.x == 0) task.block_sums[block] = sum;
}

__global__ void __launch_bounds__(kThreads) FoldSums(RunView run) {
  const TaskView task = run.tasks[blockIdx.x];
  TaskTotals& totals = task.state->totals;
  const EnteringSums entering = BlockSum(task.partials->entering, DivideUp(run.header->rows, kTileRows));
  if (threadIdx.x == 0) {
    const Sums& sums = entering.totals.sums;
    totals.lifetime = totals.lifetime + sums;
    totals.lifetime_census = totals.lifetime_census + entering.totals.census;
    totals.invalid_rows = totals.invalid_rows + entering.invalid_rows;
    task.state->gross = task.state->gross + Mass{sums.term[kPositiveMass], sums.term[kNegativeMass]};
    if (task.block_sums == nullptr) {  // No row ever leaves an evaluation.
      totals.window = totals.lifetime;
      totals.window_census = totals.lifetime_census;
    }
  }
  if (task.block_sums == nullptr) return;

  const uint32_t blocks = DivideUp(run.ring_rows, kBlockRows);
  const uint32_t spans = DivideUp(blocks, kSpanBlocks);
  constexpr uint32_t kSpanRows = kBlockRows * kSpanBlocks;
  uint32_t position = run.header->ring_position;
  for (uint32_t i = 0, covered = 0; i < spans && covered < run.header->rows; ++i) {
    const uint32_t span = position / kSpanRows;
    const uint32_t end = min((span + 1) * kSpanRows, run.ring_rows);
    covered += end - position;
    position = end % run.ring_rows;
    const BlockTotals sum =
        BlockSum(task.block_sums + span * kSpanBlocks, min(kSpanBlocks, blocks - span * kSpanBlocks));
    if (threadIdx.x == 0) task.span_sums[span] = sum;
  }
  __syncthreads();
  const BlockTotals window = BlockSum(task.span_sums, spans);
  if (threadIdx.x == 0) {
    totals.window = window.sums;
    totals.window_census = Census{} + window.census;
  }
}

}  // namespace

absl::Status EnqueueSumEnteringRows(const RunView& run, uint32_t tiles, cudaStream_t stream) {
  SumEnteringRows<<<dim3(tiles, run.task_count), kThreads, 0, stream>>>(run);
  return Launched("SumEnteringRows");
}

absl::Status EnqueueUpdateSums(const RunView& run, uint32_t tiles, cudaStream_t stream) {
  SumChangedBlocks<<<dim3(tiles + kExtraParts, run.task_count), kThreads, 0, stream>>>(run);
  RECMETER_RETURN_IF_ERROR(Launched("SumChangedBlocks"));
  FoldSums<<<run.task_count, kThreads, 0, stream>>>(run);
  return Launched("FoldSums");
}

}  // namespace recmeter::gpu
