#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

#include "absl/status/statusor.h"
#include "gpu/runtime/handles.h"
#include "gpu/runtime/options.h"

namespace recmeter::gpu {

class MemoryPool;

struct ReturnToPool {
  MemoryPool* pool = nullptr;
  size_t bytes = 0;
  bool aside = false;
  void operator()(std::byte* data) const noexcept;
};

// Destroying it waits for the work enqueued so far, and gives the memory back to the device.
using DeviceBuffer = std::unique_ptr<std::byte, ReturnToPool>;

// The source of all of a runtime's device and pinned memory. It outlives its buffers.
class MemoryPool {
 public:
  // Buffers are ready for work that is later enqueued on `stream`.
  static absl::StatusOr<std::unique_ptr<MemoryPool>> Create(int device, EngineCounters& counters, cudaStream_t stream);

  // RESOURCE_EXHAUSTED, with the bytes needed and free, unless the device has `bytes` to spare.
  static absl::Status CheckRoom(size_t bytes);
  static absl::StatusOr<int64_t> FreeBytes();

  absl::StatusOr<DeviceBuffer> Allocate(size_t bytes);
  // The same, but the call and the buffer's destruction step aside while the driver maps and unmaps the memory. It is
  // ready for any stream.
  absl::StatusOr<DeviceBuffer> AllocateAside(size_t bytes);
  absl::StatusOr<PinnedBuffer> AllocatePinned(size_t bytes);

 private:
  friend ReturnToPool;

  MemoryPool(PoolHandle pool, EngineCounters& counters, cudaStream_t stream, Stream aside_stream)
      : pool_(std::move(pool)), counters_(counters), stream_(stream), aside_stream_(std::move(aside_stream)) {}

  DeviceBuffer Own(void* data, size_t bytes, bool aside);

  PoolHandle pool_;
  EngineCounters& counters_;
  cudaStream_t stream_;
  Stream aside_stream_;  // It has no kernels, and any thread may use it.
};

}  // namespace recmeter::gpu
