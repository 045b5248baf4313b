#include "gpu/delta_replay.h"

#include <algorithm>

#include "gpu/kernels/kernels.h"
#include "gpu/passes.h"
#include "metrics/status_macros.h"

namespace recmeter::gpu {
namespace {

// The host takes about as long to launch a lane as the device to copy half of this.
constexpr size_t kLeastLaneBytes = size_t{3} << 19;

uint32_t LaneCount(const Plan& plan, uint32_t tiles) {
  const size_t task_bytes = plan.tasks.size() * kTaskTileBytes;
  if (LayOutTiles(plan).bytes > task_bytes || !plan.accumulators.empty()) return 1;
  const size_t most = std::min<size_t>(plan.tasks.size(), DeviceContext::kMaxLanes);
  return static_cast<uint32_t>(std::clamp<size_t>(tiles * task_bytes / kLeastLaneBytes, 1, most));
}

}  // namespace

DeltaReplay::DeltaReplay(DeviceContext& context, const Plan& plan, const RunMemory& memory, uint32_t tiles)
    : context_(context), memory_(memory) {
  const auto task_count = static_cast<uint32_t>(plan.tasks.size());
  const uint32_t lanes = LaneCount(plan, tiles);
  for (uint32_t lane = 0; lane < lanes; ++lane) {
    const uint32_t first = lane * task_count / lanes;
    const TaskRange tasks = {first, (lane + 1) * task_count / lanes - first};
    lanes_.push_back({tasks, Pipeline(context, [&context, &memory, tiles, tasks] {
                        return EnqueueDeltaReplay(context, memory, tiles, tasks);
                      })});
  }
}

absl::Status DeltaReplay::Capture() {
  for (Lane& lane : lanes_) RECMETER_RETURN_IF_ERROR(lane.pipeline.Capture());
  return absl::OkStatus();
}

absl::Status DeltaReplay::EnqueuePrepare(RowGatherer& gatherer, const std::optional<LevelMerge>& merge) const {
  if (lanes_.size() > 1) gatherer.CopyByTask();
  return merge.has_value() ? context_.levels_branch().EnqueueFork() : absl::OkStatus();
}

absl::Status DeltaReplay::Enqueue(const RowGatherer& gatherer, const std::optional<LevelMerge>& merge) {
  const Branch& merging = context_.levels_branch();
  RECMETER_RETURN_IF_ERROR(gatherer.EnqueueCopy(lanes_[0].tasks));
  if (merge.has_value()) RECMETER_RETURN_IF_ERROR(EnqueueMergeLevels(memory_.view(), *merge, merging.stream()));
  if (lanes_.size() == 1) {
    if (merge.has_value()) RECMETER_RETURN_IF_ERROR(merging.EnqueueJoin());
    return lanes_[0].pipeline.Enqueue();
  }
  for (size_t i = 0; i < lanes_.size(); ++i) {
    const Branch& branch = context_.lane(i);
    RECMETER_RETURN_IF_ERROR(branch.EnqueueFork());
    if (i + 1 < lanes_.size()) RECMETER_RETURN_IF_ERROR(gatherer.EnqueueCopy(lanes_[i + 1].tasks));
    if (merge.has_value()) RECMETER_RETURN_IF_ERROR(merging.EnqueueJoin(branch.stream()));
    RECMETER_RETURN_IF_ERROR(lanes_[i].pipeline.Enqueue(&branch));
  }
  for (size_t i = 0; i < lanes_.size(); ++i) RECMETER_RETURN_IF_ERROR(context_.lane(i).EnqueueJoin());
  return absl::OkStatus();
}

}  // namespace recmeter::gpu
