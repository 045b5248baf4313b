#include "gpu/runtime/runtime.h"

#include <algorithm>

#include "gpu/kernels/kernels.h"
#include "gpu/runtime/cuda_status.h"
#include "metrics/cores.h"

namespace recmeter::gpu {
namespace {

// A third one costs the RPC threads more processor time than it saves the worker.
constexpr int kMostHelpers = 2;

}  // namespace

Runtime::Runtime(const GpuOptions& options)
    : options_(options),
      selector_(options.selector != nullptr ? *options.selector : CudaDeviceSelector()),
      counters_(options.counters != nullptr ? *options.counters : own_counters_),
      team_(std::min(UsableCores() / 4, kMostHelpers)) {}

absl::StatusOr<std::unique_ptr<Runtime>> Runtime::Create(const GpuOptions& options) {
  std::unique_ptr<Runtime> runtime(new Runtime(options));
  RECMETER_RETURN_IF_ERROR(runtime->Enter([&] { return runtime->Initialise(); }));
  return runtime;
}

absl::Status Runtime::Initialise() {
  RECMETER_RETURN_IF_ERROR(CheckKernelsLoad());
  RECMETER_ASSIGN_OR_RETURN(stream_, CreateStream());
  RECMETER_ASSIGN_OR_RETURN(side_stream_, CreateStream());
  RECMETER_ASSIGN_OR_RETURN(forked_, CreateEvent());
  RECMETER_ASSIGN_OR_RETURN(joined_, CreateEvent());
  RECMETER_ASSIGN_OR_RETURN(pool_, MemoryPool::Create(options_.device, counters_, stream()));
  scratch_ = std::make_unique<Scratch>(*pool_, counters_);
  RECMETER_ASSIGN_OR_RETURN(staging_, Staging::Create(*pool_));
  return absl::OkStatus();
}

void Runtime::BeginClosing(std::optional<DeviceGuard>& guard) {
  guard.emplace(selector_, options_.device);
  if (stream_ != nullptr) fault_.Update(CudaStatus(cudaStreamSynchronize(stream()), "cudaStreamSynchronize"));
}

absl::StatusOr<cudaStream_t> Runtime::EnqueueFork() {
  RECMETER_CUDA(cudaEventRecord(forked_.get(), stream()));
  RECMETER_CUDA(cudaStreamWaitEvent(side_stream_.get(), forked_.get()));
  return side_stream_.get();
}

absl::Status Runtime::EnqueueJoin() {
  RECMETER_CUDA(cudaEventRecord(joined_.get(), side_stream_.get()));
  RECMETER_CUDA(cudaStreamWaitEvent(stream(), joined_.get()));
  return absl::OkStatus();
}

}  // namespace recmeter::gpu
