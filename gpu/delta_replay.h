#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "absl/status/status.h"
#include "gpu/row_gatherer.h"
#include "gpu/run_memory.h"
#include "gpu/runtime/pipeline.h"

namespace recmeter::gpu {

// Enqueues a window's replays that add a delta of at most so many tiles, and lets kernels run while the rows are copied
// to the device. A merge of levels needs none of the rows. And a large replay is cut into lanes, each with some of the
// tasks, which start as soon as their own rows are there.
class DeltaReplay {
 public:
  // `memory` must outlive it, and need not be allocated yet.
  DeltaReplay(DeviceContext& context, const Plan& plan, const RunMemory& memory, uint32_t tiles);

  absl::Status Capture();

  // For the gatherer's Describe and Launch.
  absl::Status EnqueuePrepare(RowGatherer& gatherer, const std::optional<LevelMerge>& merge) const;
  absl::Status Enqueue(const RowGatherer& gatherer, const std::optional<LevelMerge>& merge);

 private:
  struct Lane {
    TaskRange tasks;
    Pipeline pipeline;
  };

  DeviceContext& context_;
  const RunMemory& memory_;
  std::vector<Lane> lanes_;
};

}  // namespace recmeter::gpu
