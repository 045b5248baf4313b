#pragma once

#include <memory>

#include "absl/status/statusor.h"
#include "gpu/runtime/device_context.h"
#include "metrics/engine.h"

namespace recmeter::gpu {

// Allocates, warms up and captures all that the window will ever need. Call it inside `runtime.Enter`.
absl::StatusOr<std::unique_ptr<Window>> OpenGpuWindow(DeviceContext& context, const Plan& plan);

}  // namespace recmeter::gpu
