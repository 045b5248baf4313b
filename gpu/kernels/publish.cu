// The end of a replay: each task's state, brought up to date and copied to the host.

#include "gpu/kernels/block_sum.cuh"
#include "gpu/kernels/kernels.h"
#include "gpu/runtime/cuda_status.h"

namespace recmeter::gpu {
namespace {

__global__ void __launch_bounds__(kThreads) Publish(RunView run, PairPartials partials) {
  __shared__ DeviceTask published;

  const TaskView& task = run.tasks[blockIdx.x];
  const double pairs = BlockSum(task.auc ? ThreadSum(task.partials->own_pairs, partials.own) +
                                               ThreadSum(task.partials->cross_pairs, partials.cross)
                                         : 0.0);
  if (threadIdx.x == 0) {
    DeviceTask state = *task.state;
    if (task.auc) {
      const Mass mass = {state.totals.window.term[kPositiveMass], state.totals.window.term[kNegativeMass]};
      const bool is_base = run.header->earlier_count == 0;
      const double earlier = is_base ? 0.0 : state.totals.window_pairs.ordered;
      state.totals.window_pairs = {mass.positive, mass.negative, earlier + pairs};
      if (is_base) state.gross = mass;
      *task.state = state;
    }
    published = state;
  }
  __syncthreads();

  // Written by many threads, the state crosses the bus in a few large packets.
  constexpr uint32_t kWords = sizeof(DeviceTask) / sizeof(uint64_t);
  auto* slot = reinterpret_cast<uint64_t*>(run.header->results + run.first_task + blockIdx.x);
  for (uint32_t i = threadIdx.x; i < kWords; i += kThreads) slot[i] = reinterpret_cast<const uint64_t*>(&published)[i];
}

}  // namespace

absl::Status EnqueuePublish(const RunView& run, PairPartials partials, cudaStream_t stream) {
  Publish<<<run.task_count, kThreads, 0, stream>>>(run, partials);
  return Launched("Publish");
}

}  // namespace recmeter::gpu
