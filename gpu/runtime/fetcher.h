#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "gpu/runtime/branch.h"

namespace recmeter::gpu {

// Has the device copy from memory that a caller has page-locked. The copies have a stream of their own, so they wait
// for no kernel, neither this process's nor another's.
class Fetcher {
 public:
  static absl::StatusOr<Fetcher> Create(cudaStream_t trunk);

  Fetcher() = default;

  // FAILED_PRECONDITION, with the driver's reason, if it cannot be locked.
  absl::Status Lock(std::span<const std::byte> memory);
  void Unlock(std::span<const std::byte> memory);

  // The locked memory that `byte` lies in, or nothing.
  std::span<const std::byte> LockedAround(const std::byte* byte) const;

  // `from` is locked, and no work in flight reads `to`.
  absl::Status EnqueueCopy(std::byte* to, std::span<const std::byte> from);

  // These wait for the copies so far: the trunk, and the caller.
  absl::Status EnqueueJoin() const;
  absl::Status Wait();

 private:
  Branch branch_;
  bool copying_ = false;
  std::vector<std::span<const std::byte>> locked_;
};

}  // namespace recmeter::gpu
