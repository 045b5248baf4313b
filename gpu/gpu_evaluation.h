#pragma once

#include <memory>

#include "absl/status/statusor.h"
#include "gpu/runtime/device_context.h"
#include "metrics/engine.h"

namespace recmeter::gpu {

// An evaluation has room for this many rows at first, and doubles that when it must.
inline constexpr int64_t kFirstCapacityRows = int64_t{1} << 18;

// Call it inside `context.Enter`.
absl::StatusOr<std::unique_ptr<Evaluation>> OpenGpuEvaluation(DeviceContext& context, const Plan& plan);

}  // namespace recmeter::gpu
