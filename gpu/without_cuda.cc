// Stands in for the GPU engine in a build without CUDA.

#include "gpu/gpu_engine.h"

namespace recmeter::gpu {

absl::StatusOr<std::vector<DeviceInfo>> ListDevices() {
  return absl::UnavailableError("this build has no GPU engine; install CUDA Toolkit 13 and build again");
}

absl::StatusOr<FoundDevice> FindDevice(const DeviceUuid& /*uuid*/) { return ListDevices().status(); }

// No device has the room.
int64_t EstimateWindowBytes(const Plan& /*plan*/) { return INT64_MAX; }
int64_t EstimateEvaluationBytes(const Plan& /*plan*/, int64_t /*rows*/) { return INT64_MAX; }

absl::StatusOr<std::unique_ptr<Engine>> CreateGpuEngine(const GpuOptions& /*options*/) {
  return ListDevices().status();
}

}  // namespace recmeter::gpu
