#include "gpu/runtime/fetcher.h"

#include <utility>

#include "absl/strings/str_format.h"
#include "gpu/runtime/cuda_status.h"

namespace recmeter::gpu {

absl::StatusOr<Fetcher> Fetcher::Create(cudaStream_t trunk) {
  Fetcher fetcher;
  RECMETER_ASSIGN_OR_RETURN(fetcher.branch_, Branch::Create(trunk, Priority::kHigh));
  return fetcher;
}

absl::Status Fetcher::Lock(std::span<const std::byte> memory) {
  const cudaError_t error =
      cudaHostRegister(const_cast<std::byte*>(memory.data()), memory.size(), cudaHostRegisterDefault);
  if (error != cudaSuccess) {
    static_cast<void>(cudaGetLastError());  // A device fault outlasts this, and the next call reports it.
    return absl::FailedPreconditionError(
        absl::StrFormat("%d bytes could not be page-locked: %s", memory.size(), cudaGetErrorString(error)));
  }
  locked_.push_back(memory);
  return absl::OkStatus();
}

void Fetcher::Unlock(std::span<const std::byte> memory) {
  std::erase_if(locked_, [&](std::span<const std::byte> locked) { return locked.data() == memory.data(); });
  if (cudaHostUnregister(const_cast<std::byte*>(memory.data())) != cudaSuccess) static_cast<void>(cudaGetLastError());
}

std::span<const std::byte> Fetcher::LockedAround(const std::byte* byte) const {
  for (const std::span<const std::byte> locked : locked_) {
    if (locked.data() <= byte && byte < locked.data() + locked.size()) return locked;
  }
  return {};
}

absl::Status Fetcher::EnqueueCopy(std::byte* to, std::span<const std::byte> from) {
  copying_ = true;
  return CudaStatus(cudaMemcpyAsync(to, from.data(), from.size(), cudaMemcpyHostToDevice, branch_.stream()),
                    "cudaMemcpyAsync");
}

absl::Status Fetcher::EnqueueJoin() const { return copying_ ? branch_.EnqueueJoin() : absl::OkStatus(); }

absl::Status Fetcher::Wait() {
  if (!std::exchange(copying_, false)) return absl::OkStatus();
  return CudaStatus(cudaStreamSynchronize(branch_.stream()), "cudaStreamSynchronize");
}

}  // namespace recmeter::gpu
