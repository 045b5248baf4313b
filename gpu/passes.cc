#include "gpu/passes.h"

#include <algorithm>

#include "gpu/kernels/kernels.h"
#include "metrics/status_macros.h"

namespace recmeter::gpu {

absl::StatusOr<size_t> WholeRingScratchBytes(const Plan& plan, uint32_t ring_rows) {
  size_t sort_bytes = 0;
  size_t group_bytes = 0;
  if (std::ranges::any_of(plan.tasks, &TaskPlan::auc)) {
    RECMETER_ASSIGN_OR_RETURN(sort_bytes, RingSortScratchBytes(ring_rows));
  }
  if (plan.HasGroupedAuc()) {
    RECMETER_ASSIGN_OR_RETURN(group_bytes, GroupScratchBytes(ring_rows));
  }
  return std::max(sort_bytes, group_bytes);
}

absl::Status EnqueueDeltaReplay(DeviceContext& context, const RunMemory& memory, uint32_t tiles) {
  const RunView& run = memory.view();
  std::byte* scratch = context.scratch().data();
  cudaStream_t stream = context.stream();
  const Branch& sums = context.sums_branch();
  const Branch& levels = context.levels_branch();
  PairPartials partials;

  // A merge needs nothing of this replay, and nothing here reads its target.
  RECMETER_RETURN_IF_ERROR(levels.EnqueueFork());
  RECMETER_RETURN_IF_ERROR(EnqueueExchangeRows(run, tiles, scratch, stream));
  RECMETER_RETURN_IF_ERROR(EnqueueMergeLevels(run, levels.stream()));

  RECMETER_RETURN_IF_ERROR(sums.EnqueueFork());
  RECMETER_ASSIGN_OR_RETURN(const SortedRows delta, EnqueueMergeTiles(run, tiles, scratch, stream));
  RECMETER_RETURN_IF_ERROR(EnqueueUpdateSums(run, tiles, sums.stream()));

  // From here both streams read the delta in the scratch memory.
  RECMETER_RETURN_IF_ERROR(levels.EnqueueFork());
  RECMETER_ASSIGN_OR_RETURN(partials.cross, EnqueueCountCrossPairs(run, delta, stream));
  RECMETER_RETURN_IF_ERROR(EnqueueWriteLevel(run, delta, delta.stride, levels.stream()));
  RECMETER_ASSIGN_OR_RETURN(partials.own, EnqueueCountOwnPairs(run, delta.stride, levels.stream()));

  RECMETER_RETURN_IF_ERROR(sums.EnqueueJoin());
  RECMETER_RETURN_IF_ERROR(levels.EnqueueJoin());
  return EnqueuePublish(run, partials, stream);
}

absl::Status EnqueueRebuildReplay(DeviceContext& context, const RunMemory& memory, uint32_t tiles) {
  const RunView& run = memory.view();
  RECMETER_RETURN_IF_ERROR(EnqueueStoreRows(run, tiles, context.stream()));
  RECMETER_RETURN_IF_ERROR(EnqueueUpdateSums(run, tiles, context.stream()));
  return EnqueueBase(memory, run.ring_rows, context.scratch().data(), context.stream());
}

absl::Status EnqueueBase(const RunMemory& memory, uint32_t ring_rows, std::byte* scratch, cudaStream_t stream) {
  PairPartials partials;
  for (uint32_t i = 0; i < memory.view().task_count; ++i) {
    const TaskView task = memory.ToRank(i);
    if (task.level_keys == nullptr) continue;
    const RunView only = memory.view().Only(i);
    RECMETER_ASSIGN_OR_RETURN(const SortedRows rows, EnqueueSortRing(task, ring_rows, scratch, stream));
    RECMETER_RETURN_IF_ERROR(EnqueueWriteLevel(only, rows, ring_rows, stream));
    RECMETER_ASSIGN_OR_RETURN(partials.own, EnqueueCountOwnPairs(only, ring_rows, stream));
  }
  return EnqueuePublish(memory.view(), partials, stream);
}

absl::Status EnqueueGroups(const RunMemory& memory, const Plan& plan, uint32_t ring_rows, std::byte* scratch,
                           cudaStream_t stream) {
  if (!plan.HasGroupedAuc()) return absl::OkStatus();
  RECMETER_RETURN_IF_ERROR(EnqueueNumberGroups(memory.view().ring_groups, ring_rows, scratch, stream));
  for (size_t i = 0; i < plan.tasks.size(); ++i) {
    if (!plan.tasks[i].grouped_auc) continue;
    RECMETER_RETURN_IF_ERROR(EnqueueSumGroups(memory.ToRank(i), ring_rows, scratch, stream));
  }
  return absl::OkStatus();
}

}  // namespace recmeter::gpu
