// Lifetime AUC from the histogram.

#include "gpu/kernels/block_sum.cuh"
#include "gpu/kernels/kernels.h"
#include "gpu/runtime/cuda_status.h"

namespace recmeter::gpu {
namespace {

constexpr uint32_t kThreadBuckets = kHistogramBuckets / (kHistogramBlocks * kThreads);
static_assert(kHistogramBlocks == kThreads);

// Stacks the threads' sums in their order. The result is in thread 0 only.
__device__ HistogramSums BlockStack(HistogramSums sums) {
  __shared__ HistogramSums stacked[kThreads];
  stacked[threadIdx.x] = sums;
  for (uint32_t width = 1; width < kThreads; width *= 2) {
    __syncthreads();
    if (threadIdx.x % (2 * width) == 0) {
      sums = Stack(sums, stacked[threadIdx.x + width]);
      stacked[threadIdx.x] = sums;
    }
  }
  return sums;
}

__global__ void __launch_bounds__(kThreads) StackBuckets(RunView run) {
  const TaskView task = run.tasks[blockIdx.y];
  if (task.bucket_mass == nullptr) return;
  const uint32_t first = (blockIdx.x * kThreads + threadIdx.x) * kThreadBuckets;
  // Few buckets hold rows, and their marks say which in a fifth of the bytes.
  uint32_t any_marks = 0;
#pragma unroll
  for (uint32_t i = 0; i < kThreadBuckets; i += 4) {
    const uint4 marks = *reinterpret_cast<const uint4*>(task.bucket_marks + first + i);
    any_marks |= marks.x | marks.y | marks.z | marks.w;
  }
  HistogramSums sums{};
  if (any_marks != 0) {
#pragma unroll
    for (uint32_t i = 0; i < kThreadBuckets; ++i) {
      sums = Stack(sums, BucketSums(task.bucket_mass[first + i], task.bucket_marks[first + i]));
    }
  }
  if (__syncthreads_or(any_marks != 0) != 0) sums = BlockStack(sums);
  if (threadIdx.x == 0) task.partials->histogram[blockIdx.x] = sums;
}

__global__ void __launch_bounds__(kThreads) StackPartials(RunView run) {
  const TaskView& task = run.tasks[blockIdx.x];
  if (task.bucket_mass == nullptr) return;
  const HistogramSums sums = BlockStack(task.partials->histogram[threadIdx.x]);
  if (threadIdx.x == 0) task.state->totals.lifetime_pairs = sums;
}

}  // namespace

absl::Status EnqueueSumHistogram(const RunView& run, cudaStream_t stream) {
  StackBuckets<<<dim3(kHistogramBlocks, run.task_count), kThreads, 0, stream>>>(run);
  RECMETER_RETURN_IF_ERROR(Launched("StackBuckets"));
  StackPartials<<<run.task_count, kThreads, 0, stream>>>(run);
  return Launched("StackPartials");
}

}  // namespace recmeter::gpu
