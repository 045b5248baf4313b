#pragma once

#include <cstddef>
#include <functional>
#include <utility>

#include "absl/status/status.h"
#include "gpu/runtime/device_context.h"
#include "gpu/runtime/handles.h"

namespace recmeter::gpu {

// Work that is enqueued again and again: directly at first, and as a CUDA graph once it has been captured.
class Pipeline {
 public:
  // `enqueue` puts the work on `stream`, by default the runtime's main one, and must be safe to capture.
  Pipeline(DeviceContext& context, std::function<absl::Status()> enqueue, cudaStream_t stream = nullptr)
      : context_(&context), stream_(stream != nullptr ? stream : context.stream()), enqueue_(std::move(enqueue)) {}

  // Runs nothing. Does nothing if the runtime has graphs off.
  absl::Status Capture();

  // Captures again first if the runtime's scratch memory has moved.
  // A graph goes to `lane` if there is one, a branch of the pipeline's stream. Direct work joins that instead.
  absl::Status Enqueue(const Branch* lane = nullptr);

 private:
  DeviceContext* context_;
  cudaStream_t stream_;
  std::function<absl::Status()> enqueue_;
  GraphExec graph_;
  const std::byte* captured_scratch_ = nullptr;
};

}  // namespace recmeter::gpu
