#pragma once

#include <array>
#include <memory>
#include <optional>

#include "absl/status/statusor.h"
#include "gpu/runtime/branch.h"
#include "gpu/runtime/device_guard.h"
#include "gpu/runtime/fetcher.h"
#include "gpu/runtime/handles.h"
#include "gpu/runtime/memory_pool.h"
#include "gpu/runtime/options.h"
#include "gpu/runtime/scratch.h"
#include "gpu/runtime/staging.h"
#include "gpu/runtime/team.h"

namespace recmeter::gpu {

inline constexpr size_t kWideTileBytes = size_t{kMaxRowBytes} * kTileRows;
inline bool HasWideTiles(const Plan& plan) { return plan.RowBytes() * kTileRows > kMaxReplayBytes; }

// What the windows and evaluations of one engine share. All their work goes in order through one stream, or a branch
// that soon joins it, which is what lets them share the static input buffer and the scratch memory. Only long
// passes, which use neither, have streams of their own.
class DeviceContext {
 public:
  static constexpr uint32_t kMaxLanes = 4;

  // `check` runs on the device before anything is made there.
  static absl::StatusOr<std::unique_ptr<DeviceContext>> Create(const GpuOptions& options, absl::Status (*check)());
  ~DeviceContext() { BeginClosing(closing_guard_); }

  // Every entry into the engine goes through here. Runs `work` on this runtime's device, and keeps the first fault.
  template <typename Work>
  auto Enter(Work work) -> decltype(work()) {
    if (!fault_.ok()) return fault_;
    const DeviceGuard guard(selector_, options_.device);
    if (!guard.status().ok()) return guard.status();
    auto result = work();
    if (absl::IsInternal(StatusOf(result))) fault_ = StatusOf(result);
    return result;
  }

  // For destructors: selects the device and waits until it is idle. `guard` must be the owner's first member, so that
  // it lasts while the others are destroyed.
  void BeginClosing(std::optional<DeviceGuard>& guard);

  const GpuOptions& options() const { return options_; }
  EngineCounters& counters() { return counters_; }
  cudaStream_t stream() const { return stream_.get(); }
  const Branch& sums_branch() const { return sums_branch_; }
  const Branch& levels_branch() const { return levels_branch_; }
  // For the parts of a large replay, each with some of its tasks.
  const Branch& lane(size_t index) const { return lanes_[index]; }
  Fetcher& fetcher() { return fetcher_; }
  MemoryPool& pool() { return *pool_; }
  Scratch& scratch() { return *scratch_; }
  Staging& staging() { return *staging_; }
  // That for the rows of `plan`. Plans whose tiles are too large for the usual one share another, which lasts for as
  // long as anybody holds it. The second call needs somebody to do so.
  absl::StatusOr<std::shared_ptr<Staging>> HoldStaging(const Plan& plan);
  std::shared_ptr<Staging> StagingFor(const Plan& plan) const {
    return HasWideTiles(plan) ? wide_staging_.lock() : staging_;
  }
  Team& team() { return team_; }

 private:
  explicit DeviceContext(const GpuOptions& options);
  absl::Status Initialise();

  static const absl::Status& StatusOf(const absl::Status& status) { return status; }
  template <typename T>
  static const absl::Status& StatusOf(const absl::StatusOr<T>& result) {
    return result.status();
  }

  std::optional<DeviceGuard> closing_guard_;
  GpuOptions options_;
  DeviceSelector& selector_;
  EngineCounters own_counters_;
  EngineCounters& counters_;
  absl::Status fault_;
  Stream stream_;
  Branch sums_branch_;
  Branch levels_branch_;
  std::array<Branch, kMaxLanes> lanes_;
  Fetcher fetcher_;
  std::unique_ptr<MemoryPool> pool_;
  std::unique_ptr<Scratch> scratch_;
  std::shared_ptr<Staging> staging_;
  std::weak_ptr<Staging> wide_staging_;
  Team team_;
};

}  // namespace recmeter::gpu
