#include "gpu/run_memory.h"

#include "gpu/level_table.h"
#include "gpu/runtime/copy.h"
#include "metrics/accumulator_set.h"

namespace recmeter::gpu {

void RunMemory::LayOut(Carver& carver, const Plan& plan, uint32_t ring_rows) {
  const size_t task_count = plan.tasks.size();
  const bool is_window = !plan.is_evaluation;
  const bool has_histograms = !KeepsHistogramsOnHost(plan);
  const uint32_t blocks = DivideUp(ring_rows, kBlockRows);
  tasks_.assign(task_count, {});
  refined_.assign(task_count, {});

  auto* states = carver.Take<DeviceTask>(task_count);
  if (plan.NeedsKeys()) view_.ring_groups = carver.Take<uint64_t>(ring_rows);
  for (size_t i = 0; i < task_count; ++i) {
    TaskView& task = tasks_[i];
    task.kind = plan.tasks[i].kind;
    task.auc = plan.tasks[i].auc;
    task.state = states == nullptr ? nullptr : states + i;
    task.ring_outcomes = carver.Take<Outcome>(ring_rows);
    if (!is_window) continue;
    task.block_sums = carver.Take<BlockTotals>(blocks);
    task.span_sums = carver.Take<BlockTotals>(DivideUp(blocks, kSpanBlocks));
    if (!plan.tasks[i].auc || !has_histograms) continue;
    task.bucket_mass = carver.Take<Mass>(kHistogramBuckets);
    task.bucket_marks = carver.Take<uint32_t>(kHistogramBuckets);
  }
  zeroed_bytes_ = carver.bytes();

  for (size_t i = 0; i < task_count; ++i) {
    TaskView& task = tasks_[i];
    task.partials = carver.Take<TaskPartials>(1);
    task.ring_keys = carver.Take<uint32_t>(ring_rows);
    if (!is_window || !plan.tasks[i].auc) continue;
    uint32_t nodes = LevelTable::CapacityNodes(ring_rows);
    task.nodes = carver.Take<Node>(nodes);
    for (uint32_t*& samples : task.samples) {
      samples = carver.Take<uint32_t>(nodes);
      nodes /= kSampleStride;
    }
    // A merge's target takes at most half of the nodes.
    task.cuts = carver.Take<MergeCut>(LevelTable::CapacityNodes(ring_rows) * kNodeEntries / 2 /
                                      (kSplitterStride * kCutSplitters));
  }
  view_.tasks = device_tasks_ = carver.Take<TaskView>(task_count);
  view_.task_count = static_cast<uint32_t>(task_count);
  view_.ring_rows = ring_rows;
}

size_t RunMemory::Bytes(const Plan& plan, uint32_t ring_rows) {
  Carver carver;
  RunMemory().LayOut(carver, plan, ring_rows);
  return carver.bytes();
}

absl::StatusOr<RunMemory> RunMemory::Create(DeviceContext& context, const Plan& plan, uint32_t ring_rows,
                                            uint32_t tile_bytes) {
  RunMemory memory;
  const size_t bytes = Bytes(plan, ring_rows);
  MemoryPool& pool = context.pool();
  RECMETER_ASSIGN_OR_RETURN(memory.buffer_, plan.is_evaluation ? pool.Allocate(bytes) : pool.AllocateAside(bytes));
  Carver carver(memory.buffer_.get());
  memory.LayOut(carver, plan, ring_rows);
  memory.view_.header = context.StagingFor(plan)->static_buffer();
  memory.view_.tile_bytes = tile_bytes;
  RECMETER_RETURN_IF_ERROR(
      EnqueueCopy(memory.device_tasks_, memory.tasks_.data(), memory.tasks_.size(), context.stream()));
  RECMETER_RETURN_IF_ERROR(memory.EnqueueClear(context.stream()));
  return memory;
}

absl::Status RunMemory::EnqueueClear(cudaStream_t stream) const {
  RECMETER_CUDA(cudaMemsetAsync(buffer_.get(), 0, zeroed_bytes_, stream));
  static_assert(kIgnoredKey == 0xFFFFFFFF);
  for (const TaskView& task : tasks_) {
    RECMETER_CUDA(cudaMemsetAsync(task.ring_keys, 0xFF, view_.ring_rows * sizeof(uint32_t), stream));
  }
  return absl::OkStatus();
}

absl::Status RunMemory::EnqueueCopyFrom(const RunMemory& old, size_t rows, cudaStream_t stream) const {
  RECMETER_RETURN_IF_ERROR(old.EnqueueReadStates(tasks_[0].state, stream));
  for (size_t i = 0; i < tasks_.size(); ++i) {
    RECMETER_RETURN_IF_ERROR(EnqueueCopy(tasks_[i].ring_keys, old.tasks_[i].ring_keys, rows, stream));
    RECMETER_RETURN_IF_ERROR(EnqueueCopy(tasks_[i].ring_outcomes, old.tasks_[i].ring_outcomes, rows, stream));
  }
  if (view_.ring_groups == nullptr) return absl::OkStatus();
  return EnqueueCopy(view_.ring_groups, old.view_.ring_groups, rows, stream);
}

WindowRows RunMemory::Rows(uint32_t places) const {
  WindowRows rows = {{}, view_.ring_groups != nullptr, view_.ring_groups, places};
  for (size_t i = 0; i < tasks_.size(); ++i) rows.tasks.push_back(refined_[i].Of(OwnRows(i)));
  return rows;
}

TaskView RunMemory::ToRank(size_t task) const {
  TaskView view = tasks_[task];
  if (refined_[task].keys != nullptr) view.ring_keys = refined_[task].keys;
  return view;
}

std::vector<std::span<std::byte>> RunMemory::FilledParts(uint32_t rows) const {
  const uint32_t blocks = DivideUp(rows, kBlockRows);
  std::vector<std::span<std::byte>> parts = {BytesOf(view_.ring_groups, rows)};
  for (const TaskView& task : tasks_) {
    parts.push_back(BytesOf(task.ring_keys, rows));
    parts.push_back(BytesOf(task.ring_outcomes, rows));
    parts.push_back(BytesOf(task.block_sums, blocks));
    parts.push_back(BytesOf(task.span_sums, DivideUp(blocks, kSpanBlocks)));
  }
  return parts;
}

absl::Status RunMemory::EnqueueReadStates(DeviceTask* out, cudaStream_t stream) const {
  return EnqueueCopy(out, tasks_[0].state, tasks_.size(), stream);
}

}  // namespace recmeter::gpu
