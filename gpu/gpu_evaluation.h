#pragma once

#include <memory>

#include "absl/status/statusor.h"
#include "gpu/runtime/device_context.h"
#include "metrics/engine.h"

namespace recmeter::gpu {

// Call it inside `runtime.Enter`.
absl::StatusOr<std::unique_ptr<Evaluation>> OpenGpuEvaluation(DeviceContext& context, const Plan& plan);

}  // namespace recmeter::gpu
