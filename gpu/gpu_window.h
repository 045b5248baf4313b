#pragma once

#include <memory>

#include "absl/status/statusor.h"
#include "gpu/runtime/device_context.h"
#include "metrics/engine.h"

namespace recmeter::gpu {

// Allocates all its device memory, warms its kernels up and captures its graphs. Call it inside `context.Enter`.
absl::StatusOr<std::unique_ptr<Window>> OpenGpuWindow(DeviceContext& context, const Plan& plan);

}  // namespace recmeter::gpu
