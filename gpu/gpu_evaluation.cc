#include "gpu/gpu_evaluation.h"

#include <algorithm>
#include <tuple>
#include <utility>
#include <vector>

#include "gpu/accumulator_memory.h"
#include "gpu/kernels/accumulator_kernels.h"
#include "gpu/kernels/kernels.h"
#include "gpu/move_rows.h"
#include "gpu/passes.h"
#include "gpu/result_slots.h"
#include "gpu/row_gatherer.h"
#include "gpu/run_memory.h"
#include "gpu/runtime/copy.h"
#include "gpu/runtime/trace_range.h"
#include "metrics/cpu/ledger.h"
#include "metrics/cpu/wide_scores.h"
#include "metrics/status_macros.h"
#include "metrics/validation.h"
#include "metrics/voiding.h"

namespace recmeter::gpu {
namespace {

// A ring that grows instead of wrapping. Its memory moves, so its few kernels are launched directly.
class GpuEvaluation final : public Evaluation {
 public:
  GpuEvaluation(DeviceContext& context, const Plan& plan)
      : context_(context),
        plan_(plan.ForEvaluation()),
        ledger_(plan_),
        wide_(plan_),
        gatherer_(
            context, plan_, [this](ReplayHeader& header) { return Describe(header); }, [this] { return Enqueue(); }) {}

  ~GpuEvaluation() override { context_.BeginClosing(closing_guard_); }

  absl::Status Open() {
    RECMETER_ASSIGN_OR_RETURN(results_, ResultSlots::Create(context_.pool(), plan_.tasks.size()));
    return absl::OkStatus();
  }

  absl::Status Reserve(int64_t rows) override {
    return context_.Enter([&] { return MakeRoom(rows); });
  }

  absl::Status ReserveForOrder(const BatchView& batch) override {
    return context_.Enter([&] {
      admitted_.clear();
      RECMETER_RETURN_IF_ERROR(Admit(batch));
      admitted_ = PredictionsOf(batch);
      return absl::OkStatus();
    });
  }

  absl::Status Append(const BatchView& batch) override {
    return context_.Enter([&] {
      RECMETER_RETURN_IF_ERROR(Admit(batch));
      admitted_.clear();
      wide_.Append(batch);
      ledger_.Gather(batch);
      return gatherer_.Add(batch);
    });
  }

  absl::StatusOr<Totals> Wait() override {
    return context_.Enter([&] { return Seal(); });
  }

  absl::StatusOr<int64_t> SealDeviceBytes(int64_t rows) override {
    return context_.Enter([&]() -> absl::StatusOr<int64_t> {
      const int64_t all = std::min(int64_t{rows_} + gatherer_.gathered_rows() + rows, plan_.window_rows);
      Carver sizer;
      if (all > 0) RECMETER_RETURN_IF_ERROR(CarveWorkspace(sizer, static_cast<uint32_t>(all)).status());
      return static_cast<int64_t>(sizer.bytes());
    });
  }

  absl::Status MoveTo(Evaluation& other) override {
    if (!CanMoveEvaluation(plan_)) return Evaluation::MoveTo(other);
    RECMETER_RETURN_IF_ERROR(context_.Enter([&] { return gatherer_.Flush(); }));
    return WaitMoveRows(context_, plan_, {memory_, wide_, rows_}, other);
  }

 private:
  // What sealing needs besides the rows.
  struct Workspace {
    uint64_t* wide_keys;
    std::vector<Refined> refined;  // By task.
    std::byte* scratch;
    ReplayHeader* header;
  };

  // Which bytes they are, not what those hold.
  using ColumnPlace = std::tuple<Dtype, const std::byte*, size_t>;

  static std::vector<ColumnPlace> PredictionsOf(const BatchView& batch) {
    std::vector<ColumnPlace> places;
    for (const TaskColumnsView& task : batch.tasks) {
      places.emplace_back(task.predictions.dtype, task.predictions.bytes.data(), task.predictions.bytes.size());
    }
    return places;
  }

  absl::Status Admit(const BatchView& batch) {
    RECMETER_RETURN_IF_ERROR(CheckShape(plan_, batch));
    RECMETER_RETURN_IF_ERROR(MakeRoom(batch.rows));
    if (admitted_ == PredictionsOf(batch)) return absl::OkStatus();
    return wide_.Admit(batch, [&] { return PrepareToSeal(memory_.view().ring_rows, 0); });
  }

  absl::StatusOr<Workspace> CarveWorkspace(Carver& carver, uint32_t rows) const {
    RECMETER_ASSIGN_OR_RETURN(const size_t ring_bytes, WholeRingScratchBytes(plan_, rows));
    RECMETER_ASSIGN_OR_RETURN(const AccumulatorMemory::Size accumulator_set, AccumulatorMemory::Measure(plan_, rows));
    size_t refine_bytes = 0;
    if (!wide_.empty()) {
      RECMETER_ASSIGN_OR_RETURN(refine_bytes, RefineScratchBytes(rows));
    }
    Workspace workspace = {carver.Take<uint64_t>(wide_.empty() ? 0 : rows)};
    for (size_t task = 0; task < plan_.tasks.size(); ++task) {
      workspace.refined.push_back(wide_.Has(task) ? Refined{carver.Take<uint32_t>(rows), carver.Take<uint32_t>(rows)}
                                                  : Refined{});
    }
    workspace.scratch =
        carver.Take<std::byte>(std::max({ring_bytes, accumulator_set.deepen_scratch_bytes, refine_bytes}));
    workspace.header = carver.Take<ReplayHeader>(1);
    return workspace;
  }

  // Rows that could never be sealed are better refused now, while the earlier ones can still give a result.
  absl::Status PrepareToSeal(uint32_t capacity, size_t other_bytes) {
    Carver sealing;
    RECMETER_RETURN_IF_ERROR(CarveWorkspace(sealing, capacity).status());
    RECMETER_RETURN_IF_ERROR(MemoryPool::CheckRoom(other_bytes + sealing.bytes()));
    std::vector<cpu::Need> needs;
    wide_.ListNeeds(capacity, needs);
    return cpu::GrowAll(needs);
  }

  absl::Status EnqueueRefineTasks(const Workspace& workspace, cudaStream_t stream) {
    uint64_t* wide = workspace.wide_keys;
    for (uint32_t task = 0; task < plan_.tasks.size(); ++task) {
      if (!wide_.Has(task)) continue;
      RECMETER_RETURN_IF_ERROR(EnqueueCopy(wide, wide_.Keys(task), rows_, stream));
      RECMETER_RETURN_IF_ERROR(EnqueueRefine(memory_.OwnRows(task), accumulators_.RingOf(task), wide, rows_,
                                             workspace.refined[task], workspace.scratch, stream));
      memory_.RankBy(task, workspace.refined[task]);
    }
    return absl::OkStatus();
  }

  absl::Status MakeRoom(int64_t rows) {
    workspace_.reset();
    const int64_t held = int64_t{rows_} + gatherer_.gathered_rows();
    RECMETER_RETURN_IF_ERROR(CheckEvaluationRoom(plan_, held, rows));
    const int64_t needed = held + rows;
    const int64_t capacity = memory_.view().ring_rows;
    if (needed <= capacity) return absl::OkStatus();
    const absl::Status doubled =
        Grow(std::min(std::max({needed, 2 * capacity, kFirstCapacityRows}), plan_.window_rows));
    return absl::IsResourceExhausted(doubled) ? Grow(needed) : doubled;
  }

  absl::Status Grow(int64_t capacity) {
    const auto rows = static_cast<uint32_t>(capacity);
    RECMETER_ASSIGN_OR_RETURN(const AccumulatorMemory::Size accumulator_size, AccumulatorMemory::Measure(plan_, rows));
    RECMETER_RETURN_IF_ERROR(PrepareToSeal(rows, RunMemory::Bytes(plan_, rows) + accumulator_size.bytes));
    RECMETER_ASSIGN_OR_RETURN(RunMemory grown, RunMemory::Create(context_, plan_, rows, gatherer_.tile_bytes()));
    RECMETER_ASSIGN_OR_RETURN(AccumulatorMemory grown_accumulators, AccumulatorMemory::Create(context_, plan_, rows));
    if (rows_ > 0) RECMETER_RETURN_IF_ERROR(grown.EnqueueCopyFrom(memory_, rows_, context_.stream()));
    RECMETER_RETURN_IF_ERROR(grown_accumulators.EnqueueCopyFrom(accumulators_, context_.stream()));
    memory_ = std::move(grown);
    accumulators_ = std::move(grown_accumulators);
    return absl::OkStatus();
  }

  absl::Status Describe(ReplayHeader& header) {
    header.ring_position = rows_;
    rows_ += header.rows;
    staged_rows_ = header.rows;
    return absl::OkStatus();
  }

  absl::Status Enqueue() {
    const uint32_t tiles = DivideUp(staged_rows_, kTileRows);
    cudaStream_t stream = context_.stream();
    RECMETER_RETURN_IF_ERROR(EnqueueStoreRows(memory_.view(), tiles, stream));
    RECMETER_RETURN_IF_ERROR(EnqueueSumEnteringRows(memory_.view(), tiles, stream));
    RECMETER_RETURN_IF_ERROR(EnqueueUpdateSums(memory_.view(), tiles, stream));
    RECMETER_RETURN_IF_ERROR(accumulators_.EnqueueUpdate(tiles, stream));
    if (!plan_.NeedsWholeBatches()) return absl::OkStatus();
    RECMETER_ASSIGN_OR_RETURN(const std::vector<Sums> sums,
                              accumulators_.WaitRead(ledger_.layout().streaming_count, stream));
    ledger_.NoteBatch(staged_rows_, sums);
    return absl::OkStatus();
  }

  absl::StatusOr<Totals> Seal() {
    const TraceRange range("recmeter.evaluation");
    RECMETER_RETURN_IF_ERROR(gatherer_.Flush());
    Totals totals = EmptyTotals(plan_);
    totals.rows = totals.window_rows = rows_;
    if (rows_ == 0) return totals;

    // Not the runtime's scratch: moving that would make the graphs of every window stale.
    Carver sizer;
    RECMETER_RETURN_IF_ERROR(CarveWorkspace(sizer, rows_).status());
    workspace_.reset();
    RECMETER_ASSIGN_OR_RETURN(workspace_, context_.pool().AllocateAside(sizer.bytes()));
    Carver carver(workspace_.get());
    RECMETER_ASSIGN_OR_RETURN(const Workspace workspace, CarveWorkspace(carver, rows_));

    RECMETER_ASSIGN_OR_RETURN(const Branch side, Branch::Create(context_.stream(), Priority::kBackground));
    RECMETER_RETURN_IF_ERROR(side.EnqueueFork());
    RECMETER_RETURN_IF_ERROR(side.WaitAside([&] { return WaitTotals(workspace, totals, side.stream()); }));
    return totals;
  }

  // It touches nothing that the engine shares.
  absl::Status WaitTotals(const Workspace& workspace, Totals& totals, cudaStream_t stream) {
    const ReplayHeader header = {.results = results_.Next(), .level = {0, rows_}};
    RECMETER_RETURN_IF_ERROR(EnqueueCopy(workspace.header, &header, 1, stream));
    RECMETER_RETURN_IF_ERROR(EnqueueRefineTasks(workspace, stream));
    RECMETER_RETURN_IF_ERROR(EnqueueGroups(memory_, plan_, rows_, workspace.scratch, stream));
    RECMETER_RETURN_IF_ERROR(accumulators_.EnqueueDeepen(memory_.Rows(rows_), workspace.scratch, stream));
    RECMETER_RETURN_IF_ERROR(EnqueueBase(memory_, workspace.header, rows_, workspace.scratch, stream));
    RECMETER_RETURN_IF_ERROR(results_.EnqueueDone(rows_, stream));
    RECMETER_ASSIGN_OR_RETURN(const ResultSlots::Result result, results_.WaitTake());
    for (size_t i = 0; i < totals.tasks.size(); ++i) {
      totals.tasks[i] = result.states[i].totals;
      totals.tasks[i].lifetime_pairs = {totals.tasks[i].window_pairs, 0.0};
      ExcuseGrades(plan_.tasks[i], totals.tasks[i]);
    }
    RECMETER_ASSIGN_OR_RETURN(const std::vector<Sums> sums, accumulators_.WaitRead(ledger_.layout().count, stream));
    totals.accumulated = ledger_.Read(sums, Depth::kFull);
    return absl::OkStatus();
  }

  std::optional<DeviceGuard> closing_guard_;
  DeviceContext& context_;
  const Plan plan_;
  uint32_t rows_ = 0;
  uint32_t staged_rows_ = 0;
  Ledger ledger_;
  WideScores wide_;
  std::vector<ColumnPlace> admitted_;  // By the last ReserveForOrder, if no Append has followed.
  RunMemory memory_;
  AccumulatorMemory accumulators_;
  DeviceBuffer workspace_;  // Of the last seal. Giving it back is slow, so the totals do not wait for that.
  ResultSlots results_;
  RowGatherer gatherer_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Evaluation>> OpenGpuEvaluation(DeviceContext& context, const Plan& plan) {
  RECMETER_ASSIGN_OR_RETURN(const std::shared_ptr<Staging> staging, context.HoldStaging(plan));
  auto evaluation = std::make_unique<GpuEvaluation>(context, plan);
  RECMETER_RETURN_IF_ERROR(evaluation->Open());
  return evaluation;
}

}  // namespace recmeter::gpu
