#include "gpu/runtime/memory_pool.h"

#include <cstring>

#include "absl/strings/str_format.h"
#include "gpu/runtime/cuda_status.h"
#include "metrics/sharing.h"

namespace recmeter::gpu {
namespace {

// Graphs and lazily loaded kernels take device memory that is not the pool's.
constexpr size_t kDriverReserveBytes = size_t{128} << 20;

}  // namespace

void ReturnToPool::operator()(std::byte* data) const noexcept {
  pool->counters_.device_bytes -= static_cast<int64_t>(bytes);
  // These fail only after a device fault, which the next checked call reports. The pool hands unused memory back to
  // the device when its stream is synchronised.
  const auto release = [data](cudaStream_t stream) {
    static_cast<void>(cudaFreeAsync(data, stream));
    static_cast<void>(cudaStreamSynchronize(stream));
  };
  if (!aside) return release(pool->stream_);
  static_cast<void>(cudaStreamSynchronize(pool->stream_));
  Aside([&] { release(pool->aside_stream_.get()); });
}

absl::StatusOr<std::unique_ptr<MemoryPool>> MemoryPool::Create(int device, EngineCounters& counters,
                                                               cudaStream_t stream) {
  cudaMemPoolProps properties{};
  properties.allocType = cudaMemAllocationTypePinned;
  properties.location.type = cudaMemLocationTypeDevice;
  properties.location.id = device;
  RECMETER_ASSIGN_OR_RETURN(Stream aside_stream, CreateStream(Priority::kBackground));
  cudaMemPool_t pool = nullptr;
  RECMETER_CUDA(cudaMemPoolCreate(&pool, &properties));
  return std::unique_ptr<MemoryPool>(new MemoryPool(PoolHandle(pool), counters, stream, std::move(aside_stream)));
}

absl::StatusOr<int64_t> MemoryPool::FreeBytes() {
  size_t free_bytes = 0;
  size_t total_bytes = 0;
  RECMETER_CUDA(cudaMemGetInfo(&free_bytes, &total_bytes));
  return static_cast<int64_t>(free_bytes > kDriverReserveBytes ? free_bytes - kDriverReserveBytes : 0);
}

absl::Status MemoryPool::CheckRoom(size_t bytes) {
  RECMETER_ASSIGN_OR_RETURN(const int64_t free_bytes, FreeBytes());
  if (static_cast<int64_t>(bytes) <= free_bytes) return absl::OkStatus();
  return absl::ResourceExhaustedError(
      absl::StrFormat("%d bytes of device memory are needed and %d are free; use fewer rows or tasks, or delete a run",
                      bytes, free_bytes));
}

absl::StatusOr<DeviceBuffer> MemoryPool::Allocate(size_t bytes) {
  RECMETER_RETURN_IF_ERROR(CheckRoom(bytes));
  void* data = nullptr;
  RECMETER_CUDA(cudaMallocFromPoolAsync(&data, bytes, pool_.get(), stream_));
  return Own(data, bytes, /*aside=*/false);
}

absl::StatusOr<DeviceBuffer> MemoryPool::AllocateAside(size_t bytes) {
  void* data = nullptr;
  const absl::Status status = Aside([&]() -> absl::Status {
    RECMETER_RETURN_IF_ERROR(CheckRoom(bytes));
    RECMETER_CUDA(cudaMallocFromPoolAsync(&data, bytes, pool_.get(), aside_stream_.get()));
    return CudaStatus(cudaStreamSynchronize(aside_stream_.get()), "cudaStreamSynchronize");
  });
  RECMETER_RETURN_IF_ERROR(status);
  return Own(data, bytes, /*aside=*/true);
}

DeviceBuffer MemoryPool::Own(void* data, size_t bytes, bool aside) {
  ++counters_.allocations;
  counters_.device_bytes += static_cast<int64_t>(bytes);
  return DeviceBuffer(static_cast<std::byte*>(data), {this, bytes, aside});
}

absl::StatusOr<PinnedBuffer> MemoryPool::AllocatePinned(size_t bytes) {
  void* data = nullptr;
  RECMETER_CUDA(cudaHostAlloc(&data, bytes, cudaHostAllocMapped));
  ++counters_.allocations;
  std::memset(data, 0, bytes);
  return PinnedBuffer(static_cast<std::byte*>(data));
}

}  // namespace recmeter::gpu
