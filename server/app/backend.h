#pragma once

// The choice of engines.

#include <cstdint>
#include <functional>
#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "gpu/gpu_engine.h"
#include "server/worker/runtime.h"

namespace recmeter::server {

enum class Backend : uint8_t { kAuto, kGpu, kCpu, kFollow };

struct BackendOptions {
  Backend backend = Backend::kAuto;
  std::vector<int> devices;  // Empty means all that are visible.
  bool cuda_graph = true;
  int warmup_iterations = 3;
  int num_runtimes = 1;  // Per device.
};

// The way to the GPUs, for which a test can stand in.
struct Gpus {
  std::function<decltype(gpu::ListDevices)> list = gpu::ListDevices;
  std::function<decltype(gpu::CreateGpuEngine)> create_engine = gpu::CreateGpuEngine;
};

// Logs what it chose, and why. A GPU that is unusable is left out.
absl::StatusOr<std::vector<std::unique_ptr<Runtime>>> StartRuntimes(const BackendOptions& options,
                                                                    const FaultHandler& on_fault,
                                                                    const Gpus& gpus = {});

}  // namespace recmeter::server
