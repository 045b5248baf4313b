#include "gpu/gpu_engine.h"

#include <bit>
#include <optional>
#include <span>
#include <utility>

#include "absl/strings/str_cat.h"
#include "gpu/gpu_evaluation.h"
#include "gpu/gpu_window.h"
#include "gpu/kernels/kernels.h"
#include "gpu/runtime/cuda_status.h"
#include "gpu/runtime/device_context.h"
#include "metrics/validation.h"

namespace recmeter::gpu {
namespace {

class GpuPin final : public Pin {
 public:
  GpuPin(DeviceContext& context, std::span<const std::byte> memory) : context_(context), memory_(memory) {}

  ~GpuPin() override {
    std::optional<DeviceGuard> guard;
    context_.BeginClosing(guard);
    context_.fetcher().Unlock(memory_);
  }

 private:
  DeviceContext& context_;
  std::span<const std::byte> memory_;
};

class GpuEngine final : public Engine {
 public:
  explicit GpuEngine(std::unique_ptr<DeviceContext> context) : context_(std::move(context)) {}

  std::string_view Backend() const override { return "gpu"; }

  absl::StatusOr<int64_t> FreeBytes() override { return context_->Enter(MemoryPool::FreeBytes); }

  absl::StatusOr<std::unique_ptr<Window>> OpenWindow(const Plan& plan) override {
    RECMETER_RETURN_IF_ERROR(CheckPlan(plan));
    return context_->Enter([&] { return OpenGpuWindow(*context_, plan); });
  }

  absl::StatusOr<std::unique_ptr<Evaluation>> OpenEvaluation(const Plan& plan) override {
    RECMETER_RETURN_IF_ERROR(CheckPlan(plan));
    return context_->Enter([&] { return OpenGpuEvaluation(*context_, plan); });
  }

  absl::StatusOr<std::unique_ptr<Pin>> PinMemory(std::span<const std::byte> memory) override {
    return context_->Enter([&]() -> absl::StatusOr<std::unique_ptr<Pin>> {
      RECMETER_RETURN_IF_ERROR(context_->staging().WaitAddLandings(context_->pool(), context_->stream()));
      RECMETER_RETURN_IF_ERROR(context_->fetcher().Lock(memory));
      return std::make_unique<GpuPin>(*context_, memory);
    });
  }

 private:
  std::unique_ptr<DeviceContext> context_;
};

}  // namespace

absl::StatusOr<std::vector<DeviceInfo>> ListDevices() {
  int driver_version = 0;
  if (cudaDriverGetVersion(&driver_version) != cudaSuccess || driver_version == 0) {
    return absl::UnavailableError("no NVIDIA driver was found");
  }
  int count = 0;
  if (const cudaError_t error = cudaGetDeviceCount(&count); error != cudaSuccess) {
    return absl::UnavailableError(error == cudaErrorInsufficientDriver
                                      ? "the NVIDIA driver is too old: CUDA 13 needs version 580 or later"
                                      : cudaGetErrorString(error));
  }
  std::vector<DeviceInfo> devices;
  for (int device = 0; device < count; ++device) {
    cudaDeviceProp properties{};
    // A device that cannot say what it is stays in the list without a name, so that the others can be used.
    if (!CudaStatus(cudaGetDeviceProperties(&properties, device), "cudaGetDeviceProperties").ok()) properties = {};
    devices.push_back({device, properties.name, static_cast<int64_t>(properties.totalGlobalMem),
                       std::bit_cast<DeviceUuid>(properties.uuid)});
  }
  return devices;
}

absl::StatusOr<std::unique_ptr<Engine>> CreateGpuEngine(const GpuOptions& options) {
  RECMETER_RETURN_IF_ERROR(ListDevices().status());
  absl::StatusOr<std::unique_ptr<DeviceContext>> context = DeviceContext::Create(options, CheckKernelsLoad);
  if (!context.ok()) {
    return absl::UnavailableError(
        absl::StrCat("device ", options.device, " is unusable: ", context.status().message()));
  }
  return std::make_unique<GpuEngine>(*std::move(context));
}

}  // namespace recmeter::gpu
