#include "gpu/runtime/device_guard.h"

#include <gmock/gmock.h>

#include <thread>
#include <utility>
#include <vector>

#include "tests/gpu/gpu_fixture.h"

namespace recmeter::test {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

constexpr int kCallersDevice = 7;

// Plays a thread that works on another device. The real one stays on device 0 throughout.
class FakeSelector : public gpu::DeviceSelector {
 public:
  absl::StatusOr<std::optional<int>> Current() override { return current; }

  absl::Status Select(int device) override {
    if (!failure.ok()) return failure;
    selected.push_back(device);
    current = device;
    return absl::OkStatus();
  }

  std::vector<int> TakeSelected() { return std::exchange(selected, {}); }

  std::optional<int> current = kCallersDevice;
  std::vector<int> selected;
  absl::Status failure;
};

TEST(DeviceGuardTest, RestoresTheCallersDeviceOnceWhenNested) {
  FakeSelector selector;
  {
    const gpu::DeviceGuard outer(selector, 2);
    const gpu::DeviceGuard inner(selector, 2);
    EXPECT_EQ(selector.current, 2);
  }
  EXPECT_THAT(selector.selected, ElementsAre(2, kCallersDevice));
}

TEST(DeviceGuardTest, TouchesNoOtherDeviceForAThreadThatHadNone) {
  FakeSelector selector;
  selector.current = std::nullopt;
  {
    const gpu::DeviceGuard guard(selector, 2);
  }
  EXPECT_THAT(selector.selected, ElementsAre(2));
}

TEST(DeviceGuardTest, ReportsADeviceThatCannotBeSelected) {
  FakeSelector selector;
  selector.failure = absl::InternalError("gone");
  EXPECT_EQ(gpu::DeviceGuard(selector, 2).status(), selector.failure);
  EXPECT_THAT(selector.selected, IsEmpty());
}

using GpuGuardTest = GpuTest;

TEST_F(GpuGuardTest, ANewThreadHasNoDeviceUntilItSelectsOne) {
  std::thread([] {
    gpu::DeviceSelector& selector = gpu::CudaDeviceSelector();
    EXPECT_EQ(Require(selector.Current()), std::nullopt);
    Require(selector.Select(0));
    EXPECT_EQ(Require(selector.Current()), 0);
  }).join();
}

TEST_F(GpuGuardTest, EveryEntrySelectsTheDeviceAndRestoresTheCallers) {
  FakeSelector selector;
  const Rows rows = FairRows();
  std::unique_ptr<Engine> engine;
  std::unique_ptr<Window> window;
  std::unique_ptr<Evaluation> evaluation;
  LifetimeState state;
  std::vector<std::byte> ring(1 << 20);
  std::unique_ptr<Pin> pin;
  const std::vector<std::pair<const char*, std::function<void()>>> entries = {
      {"create", [&] { engine = CreateEngine({.selector = &selector}); }},
      {"FreeBytes", [&] { Require(engine->FreeBytes()); }},
      {"PinMemory", [&] { pin = Require(engine->PinMemory(ring)); }},
      {"~Pin", [&] { pin.reset(); }},
      {"OpenWindow", [&] { window = Require(engine->OpenWindow(PlanOf(100))); }},
      {"Append", [&] { Require(window->Append(rows.View())); }},
      {"Flush", [&] { Require(window->Flush()); }},
      {"Poll", [&] { Require(window->Poll()); }},
      {"Wait", [&] { ExpectFairWindow(Require(window->Wait(Depth::kFull))); }},
      {"SaveLifetime", [&] { state = Require(window->SaveLifetime()); }},
      {"RestoreLifetime", [&] { Require(window->RestoreLifetime(state)); }},
      {"Reset", [&] { Require(window->Reset()); }},
      {"~Window", [&] { window.reset(); }},
      {"OpenEvaluation", [&] { evaluation = Require(engine->OpenEvaluation(PlanOf(100))); }},
      {"Evaluation::Reserve", [&] { Require(evaluation->Reserve(4)); }},
      {"Evaluation::ReserveForOrder", [&] { Require(evaluation->ReserveForOrder(rows.View())); }},
      {"Evaluation::Append", [&] { Require(evaluation->Append(rows.View())); }},
      {"Evaluation::Wait", [&] { ExpectFairWindow(Require(evaluation->Wait())); }},
      {"~Evaluation", [&] { evaluation.reset(); }},
      {"~Engine", [&] { engine.reset(); }},
  };
  for (const auto& [name, entry] : entries) {
    entry();
    EXPECT_THAT(selector.TakeSelected(), ElementsAre(0, kCallersDevice)) << name;
  }
}

TEST_F(GpuGuardTest, ADeviceThatDoesNotExistIsNamed) {
  const absl::Status status = gpu::CreateGpuEngine({.device = 99}).status();
  EXPECT_THAT(std::string(status.message()), testing::HasSubstr("device 99"));
}

}  // namespace
}  // namespace recmeter::test
