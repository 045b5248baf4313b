#include "gpu/runtime/handles.h"

#include "gpu/runtime/cuda_status.h"

namespace recmeter::gpu {

absl::StatusOr<Stream> CreateStream(Priority priority) {
  cudaStream_t stream = nullptr;
  RECMETER_CUDA(cudaStreamCreateWithPriority(&stream, cudaStreamNonBlocking, -static_cast<int>(priority)));
  return Stream(stream);
}

absl::StatusOr<Event> CreateEvent() {
  cudaEvent_t event = nullptr;
  RECMETER_CUDA(cudaEventCreateWithFlags(&event, cudaEventDisableTiming));
  return Event(event);
}

}  // namespace recmeter::gpu
