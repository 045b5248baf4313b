#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "gpu/runtime/device_context.h"
#include "gpu/runtime/layout.h"
#include "metrics/passes/executor.h"
#include "metrics/plan.h"

namespace recmeter::gpu {

// A lifetime histogram takes 20 MiB on the device, and on the host only what its scores touch. The host is slower.
inline bool KeepsHistogramsOnHost(const Plan& plan) { return std::ranges::count_if(plan.tasks, &TaskPlan::auc) > 512; }

// The device memory of one window or evaluation, in one allocation. An evaluation has rows and state only.
class RunMemory {
 public:
  static size_t Bytes(const Plan& plan, uint32_t ring_rows);

  // The memory comes cleared. That of a window steps aside as it comes and goes.
  static absl::StatusOr<RunMemory> Create(DeviceContext& context, const Plan& plan, uint32_t ring_rows,
                                          uint32_t tile_bytes);

  RunMemory() = default;

  // Makes it hold no rows.
  absl::Status EnqueueClear(cudaStream_t stream) const;

  // Takes over the state and the first `rows` rows of an evaluation that has outgrown `old`.
  absl::Status EnqueueCopyFrom(const RunMemory& old, size_t rows, cudaStream_t stream) const;

  // Copies every task's state to pinned or device memory.
  absl::Status EnqueueReadStates(DeviceTask* out, cudaStream_t stream) const;

  // From here on, Rows and ToRank give these keys in place of the ring's. They may be read for as long as they last.
  void RankBy(size_t task, Refined refined) { refined_[task] = refined; }

  // The first `places` of each ring.
  WindowRows Rows(uint32_t places) const;
  TaskView ToRank(size_t task) const;
  CountedRows OwnRows(size_t task) const {
    return {tasks_[task].kind, tasks_[task].ring_keys, tasks_[task].ring_outcomes};
  }

  // The memory from which a rebuild gets all that a window of `rows` rows has, its lifetime apart.
  std::vector<std::span<std::byte>> FilledParts(uint32_t rows) const;

  const RunView& view() const { return view_; }
  // The host's copy of `view().tasks`.
  const std::vector<TaskView>& tasks() const { return tasks_; }

 private:
  void LayOut(Carver& carver, const Plan& plan, uint32_t ring_rows);

  DeviceBuffer buffer_;
  size_t zeroed_bytes_ = 0;  // The arrays that start as zeros come first.
  TaskView* device_tasks_ = nullptr;
  RunView view_{};
  std::vector<TaskView> tasks_;
  std::vector<Refined> refined_;
};

}  // namespace recmeter::gpu
