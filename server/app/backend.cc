#include "server/app/backend.h"

#include <algorithm>
#include <iterator>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "metrics/cpu/budget.h"
#include "metrics/cpu/cpu_engine.h"
#include "metrics/status_macros.h"
#include "server/app/following_engine.h"
#include "server/base/log.h"

namespace recmeter::server {
namespace {

using Runtimes = std::vector<std::unique_ptr<Runtime>>;

absl::StatusOr<std::vector<gpu::DeviceInfo>> ChooseDevices(const std::vector<int>& wanted, const Gpus& gpus) {
  RECMETER_ASSIGN_OR_RETURN(std::vector<gpu::DeviceInfo> visible, gpus.list());
  if (wanted.empty()) return visible;
  std::vector<gpu::DeviceInfo> chosen;
  for (const int device : wanted) {
    const auto found = std::ranges::find(visible, device, &gpu::DeviceInfo::device);
    if (found == visible.end()) {
      return absl::OutOfRangeError(
          absl::StrCat("--devices names device ", device, ", but the visible devices are 0 to ", visible.size() - 1));
    }
    chosen.push_back(*found);
  }
  return chosen;
}

gpu::GpuOptions OptionsFor(int device, const BackendOptions& options, gpu::EngineCounters* counters = nullptr) {
  return {.device = device,
          .cuda_graph = options.cuda_graph,
          .warmup_iterations = options.warmup_iterations,
          .counters = counters};
}

absl::StatusOr<Runtimes> StartOnDevice(int device, const BackendOptions& options, const FaultHandler& on_fault,
                                       const Gpus& gpus) {
  Runtimes runtimes;
  for (int i = 0; i < options.num_runtimes; ++i) {
    const auto counters = std::make_shared<gpu::EngineCounters>();
    const EngineFactory create = [&] { return gpus.create_engine(OptionsFor(device, options, counters.get())); };
    const MemoryProbe held_bytes = [counters] { return counters->device_bytes; };
    RECMETER_ASSIGN_OR_RETURN(runtimes.emplace_back(), Runtime::Create(device, create, on_fault, held_bytes));
  }
  return runtimes;
}

absl::StatusOr<Runtimes> StartOnGpus(const BackendOptions& options, const FaultHandler& on_fault, const Gpus& gpus) {
  RECMETER_ASSIGN_OR_RETURN(const std::vector<gpu::DeviceInfo> devices, ChooseDevices(options.devices, gpus));
  Runtimes runtimes;
  std::vector<std::string> failures;
  for (const gpu::DeviceInfo& info : devices) {
    absl::StatusOr<Runtimes> started = StartOnDevice(info.device, options, on_fault, gpus);
    if (!started.ok()) {
      failures.emplace_back(started.status().message());
      continue;
    }
    std::ranges::move(*started, std::back_inserter(runtimes));
    Log(LogLevel::kInfo,
        absl::StrFormat("device %d: %s, %d MiB", info.device, info.name, info.total_bytes / (int64_t{1} << 20)));
  }
  if (runtimes.empty()) return absl::UnavailableError(absl::StrJoin(failures, "; "));
  for (const std::string& failure : failures) Log(LogLevel::kWarning, failure + "; the daemon uses the other devices");
  return runtimes;
}

absl::StatusOr<Runtimes> StartOnCpu(const BackendOptions& options, const FaultHandler& on_fault, const Gpus& gpus) {
  const auto create_on_gpu = [options, gpus](int device) { return gpus.create_engine(OptionsFor(device, options)); };
  const EngineFactory create = [&]() -> absl::StatusOr<std::unique_ptr<Engine>> {
    if (options.backend != Backend::kFollow) return CreateCpuEngine();
    return std::make_unique<FollowingEngine>(CreateCpuEngine(), FollowingEngine::Gpus{.create_engine = create_on_gpu});
  };
  // The CPU engines draw on one budget, so the first reports for all.
  const MemoryProbe held_bytes = cpu::PromisedBytes;
  Runtimes runtimes;
  for (int i = 0; i < options.num_runtimes; ++i) {
    RECMETER_ASSIGN_OR_RETURN(runtimes.emplace_back(),
                              Runtime::Create(std::nullopt, create, on_fault, i == 0 ? held_bytes : nullptr));
  }
  return runtimes;
}

}  // namespace

absl::StatusOr<Runtimes> StartRuntimes(const BackendOptions& options, const FaultHandler& on_fault, const Gpus& gpus) {
  if (options.backend == Backend::kCpu || options.backend == Backend::kFollow) {
    Log(LogLevel::kInfo,
        options.backend == Backend::kCpu
            ? "using the cpu engine, as --backend asks"
            : "using the GPU that a run's rows come from if it has room, and otherwise the cpu engine");
    return StartOnCpu(options, on_fault, gpus);
  }
  absl::StatusOr<Runtimes> runtimes = StartOnGpus(options, on_fault, gpus);
  const bool automatic = options.backend == Backend::kAuto;
  if (runtimes.ok()) {
    Log(LogLevel::kInfo,
        absl::StrCat("using the gpu engine, ", automatic ? "since a device is usable" : "as --backend asks"));
    return runtimes;
  }
  // A device number that does not exist is a mistake to report, not a reason to fall back.
  if (absl::IsOutOfRange(runtimes.status())) return runtimes;
  if (!automatic) {
    return absl::UnavailableError(absl::StrCat("--backend gpu needs a usable device: ", runtimes.status().message()));
  }
  Log(LogLevel::kInfo, absl::StrCat("using the cpu engine, since no device is usable: ", runtimes.status().message()));
  return StartOnCpu(options, on_fault, gpus);
}

}  // namespace recmeter::server
