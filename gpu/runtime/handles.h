#pragma once

// Move-only owners of CUDA handles. Create and destroy them under a DeviceGuard.

#include <cuda_runtime_api.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <type_traits>

#include "absl/status/statusor.h"

namespace recmeter::gpu {

// A release can only fail after a device fault, which the next checked call reports.
template <auto Release>
struct Releaser {
  template <typename Pointer>
  void operator()(Pointer handle) const noexcept {
    static_cast<void>(Release(handle));
  }
};

template <typename Pointer, auto Release>
using Handle = std::unique_ptr<std::remove_pointer_t<Pointer>, Releaser<Release>>;

using Stream = Handle<cudaStream_t, cudaStreamDestroy>;
using Event = Handle<cudaEvent_t, cudaEventDestroy>;
using Graph = Handle<cudaGraph_t, cudaGraphDestroy>;
using GraphExec = Handle<cudaGraphExec_t, cudaGraphExecDestroy>;
using PoolHandle = Handle<cudaMemPool_t, cudaMemPoolDestroy>;
// Kernels can use the host's pointer to it.
using PinnedBuffer = Handle<std::byte*, cudaFreeHost>;

// When kernels of several streams wait for the device, a lower one's blocks start later.
enum class Priority : uint8_t { kBackground, kLow, kHigh };

// Independent of the default stream, as capture requires.
absl::StatusOr<Stream> CreateStream(Priority priority);

absl::StatusOr<Event> CreateEvent();

}  // namespace recmeter::gpu
