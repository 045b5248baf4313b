#include "gpu/runtime/staging.h"

#include <utility>

#include "gpu/runtime/cuda_status.h"

namespace recmeter::gpu {

absl::StatusOr<std::unique_ptr<Staging>> Staging::Create(MemoryPool& pool, size_t tile_area_bytes) {
  const size_t bytes = kColumnAreaBytes + sizeof(ReplayHeader) + tile_area_bytes;
  std::unique_ptr<Staging> staging(new Staging);
  RECMETER_ASSIGN_OR_RETURN(staging->static_buffer_, pool.Allocate(bytes));
  for (Buffer& buffer : staging->buffers_) {
    RECMETER_ASSIGN_OR_RETURN(buffer.memory, pool.AllocatePinned(bytes));
    RECMETER_ASSIGN_OR_RETURN(buffer.read, CreateEvent());
  }
  return staging;
}

absl::Status Staging::WaitAddLandings(MemoryPool& pool, cudaStream_t stream) {
  if (landings_ != nullptr) return absl::OkStatus();
  RECMETER_ASSIGN_OR_RETURN(landings_, pool.Allocate(buffers_.size() * kLandingBytes));
  return CudaStatus(cudaStreamSynchronize(stream), "cudaStreamSynchronize");  // Another stream writes to them.
}

absl::StatusOr<ReplayHeader*> Staging::WaitOpen(std::function<absl::Status()> finish) {
  if (finish_ != nullptr) RECMETER_RETURN_IF_ERROR(std::exchange(finish_, nullptr)());
  current_ = (current_ + 1) % buffers_.size();
  RECMETER_CUDA(cudaEventSynchronize(buffers_[current_].read.get()));
  finish_ = std::move(finish);
  return HeaderIn(buffers_[current_].memory.get());
}

absl::Status Staging::EnqueueAndClose(size_t columns, size_t tile_bytes, const std::function<absl::Status()>& launch,
                                      cudaStream_t stream) {
  finish_ = nullptr;
  const Buffer& buffer = buffers_[current_];
  const size_t unused = kColumnAreaBytes - columns * sizeof(FetchedColumn);
  RECMETER_CUDA(cudaMemcpyAsync(static_buffer_.get() + unused, buffer.memory.get() + unused,
                                kColumnAreaBytes - unused + sizeof(ReplayHeader) + tile_bytes, cudaMemcpyHostToDevice,
                                stream));
  // The event comes after the work, where it cannot delay it.
  const absl::Status launched = launch();
  RECMETER_CUDA(cudaEventRecord(buffer.read.get(), stream));
  return launched;
}

absl::Status Staging::EnqueueCopyParts(size_t offset, size_t bytes, size_t tiles, size_t tile_bytes,
                                       cudaStream_t stream) const {
  const size_t first = kColumnAreaBytes + sizeof(ReplayHeader) + offset;
  return CudaStatus(cudaMemcpy2DAsync(static_buffer_.get() + first, tile_bytes, buffers_[current_].memory.get() + first,
                                      tile_bytes, bytes, tiles, cudaMemcpyHostToDevice, stream),
                    "cudaMemcpy2DAsync");
}

}  // namespace recmeter::gpu
