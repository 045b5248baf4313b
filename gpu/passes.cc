#include "gpu/passes.h"

#include <algorithm>

#include "gpu/kernels/kernels.h"
#include "gpu/level_table.h"
#include "metrics/status_macros.h"

namespace recmeter::gpu {
namespace {

// A rebuild has no use for the levels that it replaces, so its sort works in their memory.
size_t LevelBytes(uint32_t ring_rows) { return size_t{LevelTable::CapacityNodes(ring_rows)} * sizeof(Node); }

}  // namespace

absl::StatusOr<size_t> WholeRingScratchBytes(const Plan& plan, uint32_t ring_rows) {
  RECMETER_ASSIGN_OR_RETURN(const size_t sort_bytes, BaseScratchBytes(plan, ring_rows));
  RECMETER_ASSIGN_OR_RETURN(const size_t group_bytes, GroupsScratchBytes(plan, ring_rows));
  return std::max(sort_bytes, group_bytes);
}

absl::StatusOr<size_t> BaseScratchBytes(const Plan& plan, uint32_t ring_rows) {
  if (std::ranges::none_of(plan.tasks, &TaskPlan::auc)) return size_t{0};
  return RingSortScratchBytes(ring_rows, plan.is_evaluation ? 0 : LevelBytes(ring_rows));
}

absl::StatusOr<size_t> GroupsScratchBytes(const Plan& plan, uint32_t ring_rows) {
  if (!plan.HasGroupedAuc()) return size_t{0};
  return GroupScratchBytes(ring_rows);
}

bool HasLongFullPass(const Plan& plan) {
  constexpr int64_t kMostSortedRows = 1 << 18;
  const auto sorts = [](const Accumulator& one) { return FamilyOf(one.recipe) == Family::kSortedWindow; };
  const int64_t passes =
      std::ranges::count_if(plan.tasks, &TaskPlan::grouped_auc) + std::ranges::count_if(plan.accumulators, sorts);
  return passes * plan.window_rows > kMostSortedRows;
}

size_t DeltaScratchBytes(uint32_t task_count, uint32_t tiles) {
  Carver carver;
  CarveDelta(carver, task_count, tiles);
  return carver.bytes();
}

absl::Status EnqueueDeltaReplay(DeviceContext& context, const RunMemory& memory, uint32_t tiles, TaskRange tasks) {
  const RunView run = memory.view().Only(tasks);
  Carver carver(context.scratch().data());
  const DeltaScratch scratch = CarveDelta(carver, memory.view().task_count, tiles).From(tasks.first);
  cudaStream_t stream = context.stream();
  const Branch& sums = context.sums_branch();
  const Branch& levels = context.levels_branch();
  PairPartials partials;

  RECMETER_RETURN_IF_ERROR(sums.EnqueueFork());
  RECMETER_RETURN_IF_ERROR(EnqueueExchangeRows(run, scratch.tiles, stream));
  RECMETER_RETURN_IF_ERROR(EnqueueSumEnteringRows(run, tiles, sums.stream()));

  RECMETER_RETURN_IF_ERROR(sums.EnqueueFork());
  // One task leaves most of the device idle while its tiles are merged. The search of the longest level can use that
  // time: hardly two entries meet the same node there, so it gains little from their order.
  const uint32_t early = memory.view().task_count == 1 ? 1 : 0;
  if (early > 0) RECMETER_RETURN_IF_ERROR(levels.EnqueueFork());
  RECMETER_ASSIGN_OR_RETURN(const SortedRows delta, EnqueueMergeTiles(run, scratch, stream));
  RECMETER_RETURN_IF_ERROR(EnqueueUpdateSums(run, tiles, sums.stream()));
  if (early > 0) {
    RECMETER_RETURN_IF_ERROR(EnqueueCountCrossPairs(run, scratch.tiles, {0, early}, partials, levels.stream()));
  }

  // From here both streams read the delta in the scratch memory.
  RECMETER_RETURN_IF_ERROR(levels.EnqueueFork());
  RECMETER_ASSIGN_OR_RETURN(partials.own, EnqueueWriteLevel(run, delta, stream));
  RECMETER_RETURN_IF_ERROR(EnqueueCountCrossPairs(run, delta, {early, kMaxLevels}, partials, levels.stream()));

  RECMETER_RETURN_IF_ERROR(sums.EnqueueJoin());
  RECMETER_RETURN_IF_ERROR(levels.EnqueueJoin());
  return EnqueuePublish(run, partials, stream);
}

absl::Status EnqueueRebuildReplay(DeviceContext& context, const RunMemory& memory, uint32_t tiles) {
  const RunView& run = memory.view();
  RECMETER_RETURN_IF_ERROR(EnqueueStoreRows(run, tiles, context.stream()));
  RECMETER_RETURN_IF_ERROR(EnqueueSumEnteringRows(run, tiles, context.stream()));
  RECMETER_RETURN_IF_ERROR(EnqueueUpdateSums(run, tiles, context.stream()));
  return EnqueueBase(memory, run.header, run.ring_rows, context.scratch().data(), context.stream());
}

absl::Status EnqueueBase(const RunMemory& memory, const ReplayHeader* header, uint32_t ring_rows, std::byte* scratch,
                         cudaStream_t stream) {
  RunView run = memory.view();
  run.header = header;
  PairPartials partials;
  for (uint32_t i = 0; i < run.task_count; ++i) {
    const TaskView task = memory.ToRank(i);
    if (!task.auc) continue;
    const std::span spare(reinterpret_cast<std::byte*>(task.nodes), task.nodes == nullptr ? 0 : LevelBytes(ring_rows));
    RECMETER_ASSIGN_OR_RETURN(const SortedRows rows, EnqueueSortRing(task, ring_rows, scratch, spare, stream));
    RECMETER_ASSIGN_OR_RETURN(partials.own, EnqueueWriteLevel(run.Only({i, 1}), rows, stream));
  }
  return EnqueuePublish(run, partials, stream);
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
