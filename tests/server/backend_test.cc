#include "server/app/backend.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <optional>
#include <set>

#include "absl/strings/str_cat.h"
#include "metrics/cpu/cpu_engine.h"

namespace recmeter::server {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;

// Devices 0 to 2.
Gpus ThreeGpus(const std::set<int>& broken) {
  const auto create_engine = [broken](const gpu::GpuOptions& options) -> absl::StatusOr<std::unique_ptr<Engine>> {
    if (broken.contains(options.device)) return absl::UnavailableError(absl::StrCat("no ", options.device));
    return CreateCpuEngine();
  };
  return {.list = [] { return std::vector<gpu::DeviceInfo>{{0}, {1}, {2}}; }, .create_engine = create_engine};
}

std::vector<std::optional<int>> DevicesUsed(const BackendOptions& options, const std::set<int>& broken) {
  const auto runtimes = StartRuntimes(options, nullptr, ThreeGpus(broken));
  std::vector<std::optional<int>> devices;
  for (const auto& runtime : runtimes.value()) devices.push_back(runtime->device());
  return devices;
}

TEST(BackendTest, UnusableGpuLeavesTheOthers) {
  EXPECT_THAT(DevicesUsed({}, {0}), ElementsAre(1, 2));
  EXPECT_THAT(DevicesUsed({.backend = Backend::kGpu, .num_runtimes = 2}, {1}), ElementsAre(0, 0, 2, 2));
  EXPECT_THAT(DevicesUsed({.devices = {1, 2}}, {2}), ElementsAre(1));
}

TEST(BackendTest, WithNoUsableGpuOnlyAutoTakesTheCpu) {
  EXPECT_THAT(DevicesUsed({}, {0, 1, 2}), ElementsAre(std::nullopt));
  const auto runtimes = StartRuntimes({.backend = Backend::kGpu}, nullptr, ThreeGpus({0, 1, 2}));
  EXPECT_THAT(std::string(runtimes.status().message()), AllOf(HasSubstr("no 0"), HasSubstr("no 2")));
}

}  // namespace
}  // namespace recmeter::server
