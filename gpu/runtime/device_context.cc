#include "gpu/runtime/device_context.h"

#include <algorithm>

#include "gpu/runtime/cuda_status.h"
#include "metrics/cores.h"

namespace recmeter::gpu {
namespace {

// A third one costs the RPC threads more processor time than it saves the worker.
constexpr int kMostHelpers = 2;

}  // namespace

DeviceContext::DeviceContext(const GpuOptions& options)
    : options_(options),
      selector_(options.selector != nullptr ? *options.selector : CudaDeviceSelector()),
      counters_(options.counters != nullptr ? *options.counters : own_counters_),
      team_(std::min(UsableCores() / 4, kMostHelpers)) {}

absl::StatusOr<std::unique_ptr<DeviceContext>> DeviceContext::Create(const GpuOptions& options,
                                                                     absl::Status (*check)()) {
  std::unique_ptr<DeviceContext> context(new DeviceContext(options));
  RECMETER_RETURN_IF_ERROR(context->Enter([&] {
    const absl::Status checked = check();
    return checked.ok() ? context->Initialise() : checked;
  }));
  return context;
}

absl::Status DeviceContext::Initialise() {
  RECMETER_ASSIGN_OR_RETURN(stream_, CreateStream(Priority::kHigh));
  RECMETER_ASSIGN_OR_RETURN(sums_branch_, Branch::Create(stream(), Priority::kHigh));
  // Its kernels fill the device, and the chains of short ones beside them must not wait for their end.
  RECMETER_ASSIGN_OR_RETURN(levels_branch_, Branch::Create(stream(), Priority::kLow));
  for (Branch& lane : lanes_) {
    RECMETER_ASSIGN_OR_RETURN(lane, Branch::Create(stream(), Priority::kHigh));
  }
  RECMETER_ASSIGN_OR_RETURN(fetcher_, Fetcher::Create(stream()));
  RECMETER_ASSIGN_OR_RETURN(pool_, MemoryPool::Create(options_.device, counters_, stream()));
  scratch_ = std::make_unique<Scratch>(*pool_, counters_);
  RECMETER_ASSIGN_OR_RETURN(staging_, Staging::Create(*pool_, kMaxReplayBytes));
  return absl::OkStatus();
}

absl::StatusOr<std::shared_ptr<Staging>> DeviceContext::HoldStaging(const Plan& plan) {
  std::shared_ptr<Staging> staging = StagingFor(plan);
  if (staging != nullptr) return staging;
  RECMETER_ASSIGN_OR_RETURN(staging, Staging::Create(*pool_, kWideTileBytes));
  wide_staging_ = staging;
  return staging;
}

void DeviceContext::BeginClosing(std::optional<DeviceGuard>& guard) {
  guard.emplace(selector_, options_.device);
  if (stream_ != nullptr) fault_.Update(CudaStatus(cudaStreamSynchronize(stream()), "cudaStreamSynchronize"));
}

}  // namespace recmeter::gpu
