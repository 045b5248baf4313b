#pragma once

// Moves state between the device and the host. A task's lifetime state goes through the runtime's scratch memory.

#include <cstddef>
#include <span>

#include "absl/status/statusor.h"
#include "gpu/runtime/device_context.h"
#include "gpu/runtime/layout.h"
#include "metrics/archive.h"
#include "metrics/lifetime_state.h"

namespace recmeter::gpu {

// For a task that has a histogram. Others need none.
absl::StatusOr<size_t> LifetimeScratchBytes();

absl::StatusOr<TaskLifetime> WaitSaveLifetime(DeviceContext& context, const TaskView& task);

absl::Status EnqueueRestoreLifetime(DeviceContext& context, const TaskView& task, const TaskLifetime& lifetime);

// Moves device memory to or from `archive`, through a small buffer. Only an error of the device is returned.
absl::Status WaitTransfer(Archive& archive, std::span<const std::span<std::byte>> parts, cudaStream_t stream);

}  // namespace recmeter::gpu
