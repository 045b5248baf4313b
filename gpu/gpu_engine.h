#pragma once

// The way into the GPU engine. It needs no CUDA header, and in a build without CUDA it reports that there is no device.

#include <algorithm>
#include <array>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "metrics/engine.h"

namespace recmeter::gpu {

class DeviceSelector;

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

// What an engine has done so far. Read it from the thread that uses the engine.
struct EngineCounters {
  int64_t allocations = 0;  // Of device or pinned memory.
  int64_t captures = 0;
  int64_t graph_launches = 0;
  int64_t warmup_runs = 0;
  int64_t replays = 0;
  int64_t rebuilds = 0;      // Replays that sorted the whole window.
  int64_t merges = 0;        // Replays before which levels were merged.
  int64_t fetched_rows = 0;  // Taken from pinned memory by the device itself.
  int64_t device_bytes = 0;
  int64_t scratch_bytes = 0;  // The part of `device_bytes` that the engine's windows share.
};

struct GpuOptions {
  int device = 0;
  bool cuda_graph = true;
  // Eager runs of each pipeline before it is captured.
  int warmup_iterations = 3;
  // Optional. Both must outlive the engine.
  EngineCounters* counters = nullptr;
  DeviceSelector* selector = nullptr;
};

// One runtime on one device. Fails, with the reason, if the device cannot run this build's kernels.
absl::StatusOr<std::unique_ptr<Engine>> CreateGpuEngine(const GpuOptions& options);

}  // namespace recmeter::gpu
