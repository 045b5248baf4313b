// The sums of some ranges of a replay's rows, straight to the host.

#include "gpu/kernels/block_sum.cuh"
#include "gpu/kernels/staged_rows.cuh"
#include "gpu/kernels/sum_ranges.h"
#include "gpu/runtime/cuda_status.h"

namespace recmeter::gpu {
namespace {

__global__ void __launch_bounds__(kThreads)
    SumRowRanges(RunView run, const RowRange* ranges, const uint32_t* list, RowSums* out) {
  __shared__ RowRange range;
  __shared__ RowSums total;

  if (threadIdx.x == 0) range = ranges[blockIdx.x];  // Only one read crosses the bus.
  __syncthreads();
  const TaskKind kind = run.tasks[blockIdx.y].kind;
  RowSums sum{};
  for (uint32_t i = threadIdx.x; i < range.rows; i += kThreads) {
    const uint32_t row = range.is_listed != 0 ? list[range.begin + i] : range.begin + i;
    sum = sum + SumsOfRow(kind, StagedRow(run, run.first_task + blockIdx.y, row));
  }
  sum = BlockSum(sum);
  if (threadIdx.x == 0) total = sum;
  __syncthreads();

  // Written by many threads, the sums cross the bus in a few large packets.
  constexpr uint32_t kWords = sizeof(RowSums) / sizeof(uint64_t);
  auto* words = reinterpret_cast<uint64_t*>(out + size_t{blockIdx.x} * run.task_count + blockIdx.y);
  if (threadIdx.x < kWords) words[threadIdx.x] = reinterpret_cast<const uint64_t*>(&total)[threadIdx.x];
}

}  // namespace

absl::Status EnqueueSumRanges(const RunView& run, const RowRange* ranges, uint32_t count, const uint32_t* list,
                              RowSums* out, cudaStream_t stream) {
  SumRowRanges<<<dim3(count, run.task_count), kThreads, 0, stream>>>(run, ranges, list, out);
  return Launched("SumRowRanges");
}

}  // namespace recmeter::gpu
