// CUDA tells a device's free memory only to a context, which itself takes hundreds of megabytes. The driver's
// management library tells anyone.

#include <dlfcn.h>

#include <algorithm>
#include <string>

#include "absl/strings/str_format.h"
#include "gpu/gpu_engine.h"
#include "metrics/status_macros.h"

namespace recmeter::gpu {
namespace {

std::string TextOf(const DeviceUuid& uuid) {
  std::string text;
  for (size_t i = 0; i < uuid.size(); ++i) {
    absl::StrAppendFormat(&text, "%s%02x", i == 4 || i == 6 || i == 8 || i == 10 ? "-" : "", uuid[i]);
  }
  return text;
}

absl::StatusOr<int64_t> FreeBytesOf(const DeviceUuid& uuid) {
  struct Memory {
    uint64_t total;
    uint64_t free;
    uint64_t used;
  };
  static void* const library = dlopen("libnvidia-ml.so.1", RTLD_NOW);
  if (library == nullptr) return absl::UnavailableError("the NVIDIA driver's libnvidia-ml.so.1 was not found");
  const auto succeeds = [](const char* name, auto... arguments) {
    const auto function = reinterpret_cast<int (*)(decltype(arguments)...)>(dlsym(library, name));
    return function != nullptr && function(arguments...) == 0;
  };
  static const bool has_started = succeeds("nvmlInit_v2");  // For good, since that takes longer than many batches.
  if (!has_started) return absl::UnavailableError("the NVIDIA driver's management library did not start");
  Memory memory{};
  const bool found = std::ranges::any_of(std::array{"GPU-", "MIG-"}, [&](const char* prefix) {
    void* device = nullptr;
    return succeeds("nvmlDeviceGetHandleByUUID", (prefix + TextOf(uuid)).c_str(), &device) &&
           succeeds("nvmlDeviceGetMemoryInfo", device, &memory);
  });
  if (!found) return absl::UnavailableError("the driver does not tell the free memory of device " + TextOf(uuid));
  return static_cast<int64_t>(memory.free);
}

}  // namespace

absl::StatusOr<FoundDevice> FindDevice(const DeviceUuid& uuid) {
  static const auto& devices = *new absl::StatusOr<std::vector<DeviceInfo>>(ListDevices());
  RECMETER_RETURN_IF_ERROR(devices.status());
  const auto found = std::ranges::find(*devices, uuid, &DeviceInfo::uuid);
  if (found == devices->end()) return absl::NotFoundError("no visible device has the UUID " + TextOf(uuid));
  RECMETER_ASSIGN_OR_RETURN(const int64_t free_bytes, FreeBytesOf(uuid));
  return FoundDevice{found->device, found->total_bytes, free_bytes};
}

}  // namespace recmeter::gpu
