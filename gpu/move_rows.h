#pragma once

#include <cstdint>

#include "absl/status/status.h"
#include "gpu/run_memory.h"
#include "gpu/runtime/device_context.h"
#include "metrics/cpu/wide_scores.h"
#include "metrics/engine.h"

namespace recmeter::gpu {

// What an evaluation holds, with nothing left to send to the device.
struct HeldRows {
  const RunMemory& memory;
  const WideScores& wide;
  uint32_t count;
};

// Appends to `other` rows that count as those did. The plan has passed CanMoveEvaluation. It enters the context itself,
// so that an error of `other` is never taken for a device fault.
absl::Status WaitMoveRows(DeviceContext& context, const Plan& plan, const HeldRows& held, Evaluation& other);

}  // namespace recmeter::gpu
