#pragma once

// The way into the GPU engine. It needs no CUDA header, and in a build without CUDA it reports that there is no device.

#include <algorithm>
#include <array>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "gpu/runtime/options.h"
#include "metrics/engine.h"

namespace recmeter::gpu {

using DeviceUuid = std::array<uint8_t, 16>;

struct DeviceInfo {
  int device = 0;
  std::string name;
  int64_t total_bytes = 0;
  DeviceUuid uuid{};
};

// The visible devices, at least one. Otherwise UNAVAILABLE with the reason: no CUDA in this build, no driver, no
// device.
absl::StatusOr<std::vector<DeviceInfo>> ListDevices();

struct FoundDevice {
  int device = 0;
  int64_t total_bytes = 0;
  int64_t free_bytes = 0;
};

// NOT_FOUND if no visible device has that UUID. Like the next two, it makes no CUDA context, and so takes no device
// memory.
absl::StatusOr<FoundDevice> FindDevice(const DeviceUuid& uuid);

// The device memory of a window with its scratch, and the most that an evaluation takes until `rows` rows of float32
// predictions are sealed. They err on the high side, and leave out the engine's own 88 MiB and its CUDA context.
int64_t EstimateWindowBytes(const Plan& plan);
int64_t EstimateEvaluationBytes(const Plan& plan, int64_t rows);

// Whether an evaluation keeps enough of its rows for Evaluation::MoveTo.
inline bool CanMoveEvaluation(const Plan& plan) {
  return plan.accumulators.empty() && plan.inputs.empty() &&
         std::ranges::all_of(plan.tasks, [](const TaskPlan& task) { return task.kind <= TaskKind::kScore; });
}

// One runtime on one device. Fails, with the reason, if the device cannot run this build's kernels.
absl::StatusOr<std::unique_ptr<Engine>> CreateGpuEngine(const GpuOptions& options);

}  // namespace recmeter::gpu
