#include "gpu/result_slots.h"

#include "gpu/runtime/cuda_status.h"
#include "gpu/runtime/trace_range.h"

namespace recmeter::gpu {

absl::StatusOr<ResultSlots> ResultSlots::Create(MemoryPool& pool, size_t task_count, size_t sum_count) {
  ResultSlots slots;
  slots.task_count_ = task_count;
  slots.sum_count_ = sum_count;
  RECMETER_ASSIGN_OR_RETURN(slots.memory_,
                            pool.AllocatePinned(kSlots * (task_count * sizeof(DeviceTask) + sum_count * sizeof(Sums))));
  for (Slot& slot : slots.slots_) {
    RECMETER_ASSIGN_OR_RETURN(slot.done, CreateEvent());
  }
  return slots;
}

absl::Status ResultSlots::EnqueueDone(int64_t rows, cudaStream_t stream) {
  Slot& slot = slots_[launched_++ % kSlots];
  slot.rows = rows;
  return CudaStatus(cudaEventRecord(slot.done.get(), stream), "cudaEventRecord");
}

absl::StatusOr<bool> ResultSlots::Ready() const {
  if (empty()) return false;
  const cudaError_t error = cudaEventQuery(slots_[taken_ % kSlots].done.get());
  if (error == cudaErrorNotReady) {
    static_cast<void>(cudaGetLastError());  // Otherwise the next launch could be blamed for it.
    return false;
  }
  RECMETER_RETURN_IF_ERROR(CudaStatus(error, "cudaEventQuery"));
  return true;
}

absl::StatusOr<ResultSlots::Result> ResultSlots::WaitTake() {
  const TraceRange range("recmeter.snapshot");
  const Slot& slot = slots_[taken_ % kSlots];
  RECMETER_CUDA(cudaEventSynchronize(slot.done.get()));
  const size_t turn = taken_++;
  return Result{slot.rows, {States(turn), task_count_}, {SumsOf(turn), sum_count_}};
}

}  // namespace recmeter::gpu
