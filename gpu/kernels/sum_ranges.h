#pragma once

#include <cuda_runtime_api.h>

#include <cstdint>

#include "absl/status/status.h"
#include "gpu/runtime/layout.h"
#include "metrics/portions.h"

namespace recmeter::gpu {

// Writes each task's sums for each of `count` ranges of the staged rows, at least one. The pointers may be to pinned
// memory.
absl::Status EnqueueSumRanges(const RunView& run, const RowRange* ranges, uint32_t count, const uint32_t* list,
                              RowSums* out, cudaStream_t stream);

}  // namespace recmeter::gpu
