#include "gpu/runtime/branch.h"

#include "gpu/runtime/cuda_status.h"
#include "metrics/sharing.h"

namespace recmeter::gpu {

absl::StatusOr<Branch> Branch::Create(cudaStream_t trunk, Priority priority) {
  Branch branch;
  branch.trunk_ = trunk;
  RECMETER_ASSIGN_OR_RETURN(branch.stream_, CreateStream(priority));
  RECMETER_ASSIGN_OR_RETURN(branch.forked_, CreateEvent());
  RECMETER_ASSIGN_OR_RETURN(branch.joined_, CreateEvent());
  return branch;
}

absl::Status Branch::EnqueueFork() const {
  RECMETER_CUDA(cudaEventRecord(forked_.get(), trunk_));
  RECMETER_CUDA(cudaStreamWaitEvent(stream(), forked_.get()));
  return absl::OkStatus();
}

absl::Status Branch::EnqueueJoin(cudaStream_t waiter) const {
  RECMETER_CUDA(cudaEventRecord(joined_.get(), stream()));
  RECMETER_CUDA(cudaStreamWaitEvent(waiter, joined_.get()));
  return absl::OkStatus();
}

absl::Status Branch::WaitAside(absl::FunctionRef<absl::Status()> enqueue) const {
  return Aside([&] {
    absl::Status status = enqueue();
    status.Update(CudaStatus(cudaStreamSynchronize(stream()), "cudaStreamSynchronize"));
    return status;
  });
}

}  // namespace recmeter::gpu
