#pragma once

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "gpu/runtime/handles.h"

namespace recmeter::gpu {

// A stream whose work runs beside that of a trunk, from a fork to a join. Both can be captured.
class Branch {
 public:
  static absl::StatusOr<Branch> Create(cudaStream_t trunk, Priority priority);

  Branch() = default;

  // The branch waits for what the trunk has been given so far. It may do so more than once before a join.
  absl::Status EnqueueFork() const;

  // The trunk, or another stream, waits for the branch.
  absl::Status EnqueueJoin() const { return EnqueueJoin(trunk_); }
  absl::Status EnqueueJoin(cudaStream_t waiter) const;

  // Steps aside, as metrics/sharing.h says, to call `enqueue` and wait until the branch is idle. That stands for a
  // join.
  absl::Status WaitAside(absl::FunctionRef<absl::Status()> enqueue) const;

  cudaStream_t stream() const { return stream_.get(); }

 private:
  cudaStream_t trunk_ = nullptr;
  Stream stream_;
  Event forked_;
  Event joined_;
};

}  // namespace recmeter::gpu
