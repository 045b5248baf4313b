#pragma once

#include <functional>
#include <list>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "gpu/gpu_engine.h"
#include "server/worker/runtime.h"

namespace recmeter::server {

// The engine of a daemon that is a guest beside a trainer. A window or an evaluation goes to the GPU that its first
// rows come from, if all that it has there then takes at most a twentieth of the GPU's memory and twice its need is
// free. Otherwise it goes to the CPU, as does an evaluation that outgrows that share. No CUDA context is made before
// then.
class FollowingEngine final : public Engine, public Follower {
 public:
  // The way to a GPU, for which a test can stand in.
  struct Gpus {
    std::function<decltype(gpu::FindDevice)> find = gpu::FindDevice;
    std::function<decltype(gpu::ListDevices)> list = gpu::ListDevices;
    std::function<absl::StatusOr<std::unique_ptr<Engine>>(int device)> create_engine;
    std::function<decltype(gpu::EstimateWindowBytes)> window_bytes = gpu::EstimateWindowBytes;
    std::function<decltype(gpu::EstimateEvaluationBytes)> evaluation_bytes = gpu::EstimateEvaluationBytes;
  };

  FollowingEngine(std::unique_ptr<Engine> cpu, Gpus gpus) : gpus_(std::move(gpus)), cpu_(std::move(cpu)) {}

  // That of the latest Append or Wait.
  std::string_view Backend() const override { return latest_->Backend(); }
  absl::StatusOr<int64_t> FreeBytes() override { return cpu_->FreeBytes(); }
  absl::StatusOr<std::unique_ptr<Pin>> PinMemory(std::span<const std::byte> memory) override;
  absl::StatusOr<std::unique_ptr<Window>> OpenWindow(const Plan& plan) override;
  absl::StatusOr<std::unique_ptr<Evaluation>> OpenEvaluation(const Plan& plan) override;

  void Follow(const gpu::DeviceUuid& gpu) override { followed_ = followed_.value_or(gpu); }
  std::vector<std::string> TakeNotices() override { return std::exchange(notices_, {}); }

 private:
  class Share;
  class LatePin;
  class FollowingWindow;
  class FollowingEvaluation;

  absl::StatusOr<gpu::FoundDevice> FindFollowed() const;
  // Makes the GPU's engine if it is the first to be needed. An error says why `more_bytes` are not to be had.
  absl::Status MakeRoom(int64_t more_bytes, bool looks_at_free_memory);
  // Each text is told once.
  void Tell(const std::string& notice);

  const Gpus gpus_;
  const std::unique_ptr<Engine> cpu_;
  std::unique_ptr<Engine> gpu_;
  const Engine* latest_ = cpu_.get();
  std::optional<gpu::DeviceUuid> followed_;
  gpu::FoundDevice device_;
  absl::Status failure_;  // Of making the GPU's engine.
  int64_t used_bytes_ = 0;
  std::list<LatePin*> pins_;
  std::set<std::string> told_;
  std::vector<std::string> notices_;
};

}  // namespace recmeter::server
