#pragma once

// The kernels of kernels.h put together. Like them, these are safe to capture.

#include <cstddef>
#include <cstdint>

#include "absl/status/statusor.h"
#include "gpu/run_memory.h"
#include "gpu/runtime/device_context.h"
#include "metrics/plan.h"

namespace recmeter::gpu {

// The scratch memory for sorting and grouping `ring_rows` rows.
absl::StatusOr<size_t> WholeRingScratchBytes(const Plan& plan, uint32_t ring_rows);

// The same for each of the two alone.
absl::StatusOr<size_t> BaseScratchBytes(const Plan& plan, uint32_t ring_rows);
absl::StatusOr<size_t> GroupsScratchBytes(const Plan& plan, uint32_t ring_rows);

// Whether a window's full pass would hold up the other runs' replays. It then has its own stream and scratch memory.
bool HasLongFullPass(const Plan& plan);

size_t DeltaScratchBytes(uint32_t task_count, uint32_t tiles);

// A replay of at most `tiles` tiles that adds a delta, for those tasks. Those of other tasks may run beside it.
absl::Status EnqueueDeltaReplay(DeviceContext& context, const RunMemory& memory, uint32_t tiles, TaskRange tasks);

// A replay of at most `tiles` tiles that sorts the whole ring into a new base.
absl::Status EnqueueRebuildReplay(DeviceContext& context, const RunMemory& memory, uint32_t tiles);

// Sorts the first `ring_rows` rows of each task's ring, into a base if it has levels, and publishes the state.
// `header` is in device memory, and describes that base.
absl::Status EnqueueBase(const RunMemory& memory, const ReplayHeader* header, uint32_t ring_rows, std::byte* scratch,
                         cudaStream_t stream);

// The grouped metrics of the first `ring_rows` rows, for the tasks that have them.
absl::Status EnqueueGroups(const RunMemory& memory, const Plan& plan, uint32_t ring_rows, std::byte* scratch,
                           cudaStream_t stream);

}  // namespace recmeter::gpu
