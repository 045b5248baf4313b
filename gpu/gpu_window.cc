#include "gpu/gpu_window.h"

#include <algorithm>
#include <bit>
#include <utility>
#include <vector>

#include "gpu/accumulator_memory.h"
#include "gpu/delta_replay.h"
#include "gpu/kernels/accumulator_kernels.h"
#include "gpu/kernels/kernels.h"
#include "gpu/level_table.h"
#include "gpu/lifetime_transfer.h"
#include "gpu/made_up_batch.h"
#include "gpu/passes.h"
#include "gpu/portion_results.h"
#include "gpu/result_slots.h"
#include "gpu/row_gatherer.h"
#include "gpu/run_memory.h"
#include "gpu/runtime/pipeline.h"
#include "gpu/runtime/trace_range.h"
#include "metrics/cores.h"
#include "metrics/cpu/histogram_set.h"
#include "metrics/cpu/ledger.h"
#include "metrics/precision.h"
#include "metrics/sharing.h"
#include "metrics/status_macros.h"
#include "metrics/validation.h"
#include "metrics/voiding.h"

namespace recmeter::gpu {
namespace {

// Bucket `b` serves replays of up to 2^b tiles.
size_t BucketOf(uint32_t rows) { return std::bit_width(std::max(DivideUp(rows, kTileRows), 1U) - 1); }

bool IsSpoilt(const DeviceTask& state) { return LostPrecision(state.gross, state.totals.window_pairs); }

class GpuWindow final : public Window {
 public:
  GpuWindow(DeviceContext& context, const Plan& plan)
      : context_(context),
        plan_(plan),
        window_rows_(static_cast<uint32_t>(plan.window_rows)),
        has_auc_(std::ranges::any_of(plan.tasks, &TaskPlan::auc)),
        levels_(window_rows_),
        ledger_(plan),
        portion_planner_(plan_),
        portions_(plan.tasks.size()),
        gatherer_(
            context, plan_, [this](ReplayHeader& header) { return DescribeReplay(header); },
            [this] { return EnqueueReplay(); }),
        rebuild_(context, [this] { return EnqueueRebuildReplay(context_, memory_, gatherer_.max_tiles()); }),
        full_pass_(context, [this] { return EnqueueFullPass(context_.scratch().data(), context_.stream()); }) {}

  ~GpuWindow() override { context_.BeginClosing(closing_guard_); }

  absl::Status Open() {
    size_t scratch_bytes = 0;
    if (has_auc_) {
      const size_t last_bucket = BucketOf(std::min(gatherer_.max_tiles() * kTileRows, levels_.MaxDeltaRows()));
      for (size_t bucket = 0; bucket <= last_bucket; ++bucket) {
        deltas_.emplace_back(context_, plan_, memory_, 1U << bucket);
      }
      RECMETER_ASSIGN_OR_RETURN(const size_t lifetime_bytes, LifetimeScratchBytes());
      const auto task_count = static_cast<uint32_t>(plan_.tasks.size());
      scratch_bytes = std::max(DeltaScratchBytes(task_count, 1U << last_bucket), lifetime_bytes);
    }
    for (uint32_t tiles = 1; !plan_.accumulators.empty() && tiles <= gatherer_.max_tiles(); tiles *= 2) {
      cudaStream_t stream = context_.sums_branch().stream();
      updates_.emplace_back(
          context_, [this, tiles, stream] { return accumulators_.EnqueueUpdate(tiles, stream); }, stream);
    }
    RECMETER_RETURN_IF_ERROR(Allocate(scratch_bytes));
    RECMETER_RETURN_IF_ERROR(Clear());
    RECMETER_RETURN_IF_ERROR(WarmUp());
    for (DeltaReplay& delta : deltas_) {
      RECMETER_RETURN_IF_ERROR(delta.Capture());
      Yield();
    }
    for (Pipeline& update : updates_) {
      RECMETER_RETURN_IF_ERROR(update.Capture());
      Yield();
    }
    RECMETER_RETURN_IF_ERROR(rebuild_.Capture());
    return full_pass_.Capture();
  }

  absl::Status Reserve(std::span<const BatchView> parts) override {
    return host_histograms_ ? host_histograms_->CheckRoom(parts) : absl::OkStatus();
  }

  absl::Status Append(const BatchView& batch) override {
    RECMETER_RETURN_IF_ERROR(CheckShape(plan_, batch));
    if (host_histograms_) {
      const auto add = [&] { host_histograms_->Add(batch); };
      plan_.NeedsWholeBatches() ? add() : Aside(add);  // Another run would send off the parts gathered so far.
    }
    return context_.Enter([&]() -> absl::Status {
      // A plan that needs whole batches replays each by itself anyway.
      if (portion_planner_.IsFullBefore(mark_) && !plan_.NeedsWholeBatches()) {
        RECMETER_RETURN_IF_ERROR(gatherer_.Flush());
      }
      portion_planner_.Add(batch, mark_);
      ledger_.Gather(batch);
      return gatherer_.Add(batch);
    });
  }

  void Mark(uint64_t mark) override { mark_ = mark; }

  Portions TakePortions() override { return portions_.Take(); }

  absl::Status Flush() override {
    return context_.Enter([&] { return gatherer_.Flush(); });
  }

  absl::StatusOr<std::optional<Totals>> Poll() override {
    return context_.Enter([&]() -> absl::StatusOr<std::optional<Totals>> {
      while (true) {
        RECMETER_ASSIGN_OR_RETURN(const bool ready, results_.Ready());
        if (!ready) break;
        RECMETER_RETURN_IF_ERROR(TakeResult(Depth::kStreaming));
      }
      if (!std::exchange(latest_is_news_, false)) return std::nullopt;
      return latest_;
    });
  }

  absl::StatusOr<Totals> Wait(Depth depth) override {
    return context_.Enter([&]() -> absl::StatusOr<Totals> {
      RECMETER_RETURN_IF_ERROR(Settle(depth));
      if (host_histograms_ && depth == Depth::kFull) Aside([&] { host_histograms_->Sum(latest_.tasks); });
      latest_is_news_ = false;
      return latest_;
    });
  }

  absl::StatusOr<std::vector<Sums>> WaitAnswer(const Question& question) override {
    return context_.Enter([&]() -> absl::StatusOr<std::vector<Sums>> {
      RECMETER_RETURN_IF_ERROR(Settle(Depth::kStreaming));
      RECMETER_RETURN_IF_ERROR(CheckNotVoid(plan_, question, latest_));
      return gpu::WaitAnswer(context_, question, memory_.Rows(FilledRows()));
    });
  }

  absl::StatusOr<int64_t> AnswerDeviceBytes(const Question& question) override {
    return context_.Enter([&]() -> absl::StatusOr<int64_t> {
      RECMETER_RETURN_IF_ERROR(gatherer_.Flush());
      if (rows_ == 0) return 0;
      RECMETER_ASSIGN_OR_RETURN(const size_t bytes, AnswerScratchBytes(question, memory_.Rows(FilledRows())));
      return static_cast<int64_t>(bytes);
    });
  }

  absl::Status Reset() override {
    return context_.Enter([&] { return Clear(); });
  }

  absl::StatusOr<LifetimeState> SaveLifetime() override {
    return context_.Enter([&] { return WaitLifetime(); });
  }

  absl::Status RestoreLifetime(const LifetimeState& state) override {
    return context_.Enter([&] { return ReplaceLifetime(state); });
  }

  // The archive's errors stay outside Enter, which would take an INTERNAL one for a device fault.
  absl::Status Save(const ByteSink& sink) override {
    Archive archive = Archive::To(sink);
    const absl::Status device = context_.Enter([&]() -> absl::Status {
      RECMETER_ASSIGN_OR_RETURN(LifetimeState lifetime, WaitLifetime());
      return WaitTransferAll(archive, lifetime);
    });
    return device.ok() ? archive.status() : device;
  }

  absl::Status Restore(const ByteSource& source) override {
    Archive archive = Archive::From(source);
    const absl::Status device = context_.Enter([&]() -> absl::Status {
      RECMETER_RETURN_IF_ERROR(Clear());
      LifetimeState lifetime;
      RECMETER_RETURN_IF_ERROR(WaitTransferAll(archive, lifetime));
      taken_rows_ = rows_;
      return archive.status().ok() ? ReplaceLifetime(lifetime) : Clear();
    });
    return device.ok() ? archive.status() : device;
  }

 private:
  absl::StatusOr<LifetimeState> WaitLifetime() {
    RECMETER_RETURN_IF_ERROR(Drain());
    RECMETER_ASSIGN_OR_RETURN(const std::vector<Sums> results, WaitAllResults());
    LifetimeState state = {.rows = LifetimeRows(rows_)};
    ledger_.SaveLifetime(results, state);
    for (const TaskView& task : memory_.tasks()) {
      RECMETER_ASSIGN_OR_RETURN(state.tasks.emplace_back(), WaitSaveLifetime(context_, task));
      Yield();
    }
    if (host_histograms_) Aside([&] { host_histograms_->Save(state.tasks); });
    return state;
  }

  // It ends with a rebuild, which derives the levels from the ring.
  absl::Status ReplaceLifetime(const LifetimeState& state) {
    RECMETER_RETURN_IF_ERROR(Drain());
    RECMETER_RETURN_IF_ERROR(CheckLifetime(plan_, FilledRows(), state));
    for (size_t i = 0; i < state.tasks.size(); ++i) {
      RECMETER_RETURN_IF_ERROR(EnqueueRestoreLifetime(context_, memory_.tasks()[i], state.tasks[i]));
      Yield();
    }
    if (host_histograms_) Aside([&] { host_histograms_->Restore(state.tasks); });
    RECMETER_ASSIGN_OR_RETURN(std::vector<Sums> results, WaitAllResults());
    ledger_.RestoreLifetime(state, results);
    RECMETER_RETURN_IF_ERROR(accumulators_.EnqueueWrite(results, context_.stream()));
    restored_rows_ = state.rows - rows_;
    return Refresh();
  }

  // Nothing may be in flight.
  absl::Status WaitTransferAll(Archive& archive, LifetimeState& lifetime) {
    archive.Value(rows_);
    RECMETER_RETURN_IF_ERROR(WaitTransfer(archive, memory_.FilledParts(FilledRows()), context_.stream()));
    RECMETER_RETURN_IF_ERROR(WaitTransfer(archive, accumulators_.FilledParts(FilledRows()), context_.stream()));
    ledger_.TransferWindows(archive);
    Transfer(archive, lifetime);
    return absl::OkStatus();
  }

  int64_t LifetimeRows(int64_t replayed_rows) const { return restored_rows_ + replayed_rows; }
  uint32_t FilledRows() const { return static_cast<uint32_t>(std::min<int64_t>(rows_, window_rows_)); }

  absl::StatusOr<std::vector<Sums>> WaitAllResults() const {
    return accumulators_.WaitRead(ledger_.layout().count, context_.stream());
  }

  absl::Status Allocate(size_t least_scratch_bytes) {
    RECMETER_ASSIGN_OR_RETURN(const size_t base_bytes, BaseScratchBytes(plan_, window_rows_));
    RECMETER_ASSIGN_OR_RETURN(const size_t group_bytes, GroupsScratchBytes(plan_, window_rows_));
    RECMETER_ASSIGN_OR_RETURN(const AccumulatorMemory::Size accumulator_set,
                              AccumulatorMemory::Measure(plan_, window_rows_));
    const size_t pass_bytes = std::max(group_bytes, accumulator_set.deepen_scratch_bytes);
    const size_t own_bytes = HasLongFullPass(plan_) ? pass_bytes : 0;
    const size_t scratch_bytes = std::max({base_bytes, pass_bytes - own_bytes, least_scratch_bytes});
    RECMETER_RETURN_IF_ERROR(MemoryPool::CheckRoom(RunMemory::Bytes(plan_, window_rows_) + accumulator_set.bytes +
                                                   own_bytes + context_.scratch().GrowthBytes(scratch_bytes)));
    if (KeepsHistogramsOnHost(plan_))
      RECMETER_RETURN_IF_ERROR(host_histograms_.emplace(plan_, UsableCores()).Allocate());
    if (own_bytes > 0) {
      RECMETER_ASSIGN_OR_RETURN(side_scratch_, context_.pool().AllocateAside(own_bytes));
      RECMETER_ASSIGN_OR_RETURN(side_, Branch::Create(context_.stream(), Priority::kBackground));
      cudaStream_t stream = side_.stream();
      full_pass_ = Pipeline(context_, [this, stream] { return EnqueueFullPass(side_scratch_.get(), stream); }, stream);
    }
    RECMETER_ASSIGN_OR_RETURN(scratch_claim_, context_.scratch().Reserve(scratch_bytes));
    RECMETER_ASSIGN_OR_RETURN(memory_, RunMemory::Create(context_, plan_, window_rows_, gatherer_.tile_bytes()));
    RECMETER_ASSIGN_OR_RETURN(accumulators_, AccumulatorMemory::Create(context_, plan_, window_rows_));
    RECMETER_ASSIGN_OR_RETURN(
        results_, ResultSlots::Create(context_.pool(), plan_.tasks.size(), ledger_.layout().streaming_count));
    return absl::OkStatus();
  }

  // Runs every pipeline on made-up rows, which loads its kernels, and then forgets them.
  absl::Status WarmUp() {
    const TraceRange range("recmeter.warmup");
    const MadeUpBatch batch(plan_);
    const auto replay = [&](size_t rows) {
      Yield();
      RECMETER_RETURN_IF_ERROR(gatherer_.Add(batch.View(rows)));
      return gatherer_.Flush();
    };
    for (int i = 0; i < context_.options().warmup_iterations; ++i) {
      for (size_t bucket = 0; bucket < deltas_.size(); ++bucket) {
        levels_.Rebuild(0);  // So that the delta has room. The values do not matter.
        RECMETER_RETURN_IF_ERROR(replay(std::min(kTileRows << bucket, levels_.MaxDeltaRows())));
      }
      for (size_t bucket = deltas_.size(); bucket < updates_.size(); ++bucket) {
        RECMETER_RETURN_IF_ERROR(replay(kTileRows << bucket));
      }
      RECMETER_RETURN_IF_ERROR(EnqueueMergeLevels(memory_.view(), {}, context_.stream()));
      rebuild_due_ = true;
      RECMETER_RETURN_IF_ERROR(replay(kTileRows));
      RECMETER_RETURN_IF_ERROR(Settle(Depth::kFull));
      RECMETER_RETURN_IF_ERROR(Clear());
      ++context_.counters().warmup_runs;
    }
    return absl::OkStatus();
  }

  absl::Status Clear() {
    gatherer_.Discard();
    while (!results_.empty()) RECMETER_RETURN_IF_ERROR(results_.WaitTake().status());
    portion_planner_.Clear();
    portions_.Clear();
    levels_.Rebuild(0);
    rows_ = 0;
    restored_rows_ = 0;
    base_rows_ = 0;
    rebuild_due_ = false;
    taken_rows_ = 0;
    ledger_.Clear();
    if (host_histograms_) host_histograms_->Clear();
    latest_ = EmptyTotals(plan_);
    latest_is_news_ = false;
    unread_sums_.reset();
    RECMETER_RETURN_IF_ERROR(accumulators_.EnqueueClear(context_.stream()));
    return memory_.EnqueueClear(context_.stream());
  }

  absl::Status DescribeReplay(ReplayHeader& header) {
    if (results_.full()) RECMETER_RETURN_IF_ERROR(TakeResult(Depth::kStreaming));
    header.results = results_.Next();
    header.ring_position = static_cast<uint32_t>(rows_ % window_rows_);
    rows_ += header.rows;
    portion_planner_.Take(header.rows, next_portions_);
    next_update_ = accumulators_.empty() ? nullptr : &updates_[BucketOf(header.rows)];
    if (has_auc_ && !rebuild_due_ && levels_.TryAddDelta(header.rows)) {
      next_delta_ = &deltas_[BucketOf(header.rows)];
      RECMETER_RETURN_IF_ERROR(next_delta_->EnqueuePrepare(gatherer_, levels_.merge()));
      context_.counters().merges += levels_.merge().has_value() ? 1 : 0;
    } else {
      next_delta_ = nullptr;
      levels_.Rebuild(FilledRows());
      base_rows_ = rows_;
      rebuild_due_ = false;
      context_.counters().rebuilds += has_auc_ ? 1 : 0;
    }
    levels_.Describe(header);
    ++context_.counters().replays;
    return absl::OkStatus();
  }

  absl::Status EnqueueReplay() {
    const Branch& branch = context_.sums_branch();
    if (next_update_ != nullptr) {
      RECMETER_RETURN_IF_ERROR(branch.EnqueueFork());
      RECMETER_RETURN_IF_ERROR(next_update_->Enqueue());
      RECMETER_RETURN_IF_ERROR(
          accumulators_.EnqueueRead(results_.NextSums(), ledger_.layout().streaming_count, branch.stream()));
    }
    RECMETER_RETURN_IF_ERROR(next_delta_ != nullptr ? next_delta_->Enqueue(gatherer_, levels_.merge())
                                                    : rebuild_.Enqueue());
    RECMETER_RETURN_IF_ERROR(
        portions_.Enqueue(next_portions_, rows_, memory_.view(), context_.pool(), context_.stream()));
    if (next_update_ != nullptr) RECMETER_RETURN_IF_ERROR(branch.EnqueueJoin());
    return results_.EnqueueDone(rows_, context_.stream());
  }

  absl::Status EnqueueFullPass(std::byte* scratch, cudaStream_t stream) {
    RECMETER_RETURN_IF_ERROR(EnqueueSumHistogram(memory_.view(), stream));
    RECMETER_RETURN_IF_ERROR(accumulators_.EnqueueDeepen(memory_.Rows(window_rows_), scratch, stream));
    return EnqueueGroups(memory_, plan_, window_rows_, scratch, stream);
  }

  // Turns the oldest result slot into `latest_`, unless its AUC cannot be trusted. Then nobody gets to see it.
  absl::Status TakeResult(Depth depth) {
    RECMETER_ASSIGN_OR_RETURN(const ResultSlots::Result result, results_.WaitTake());
    portions_.Collect(result.rows);
    const int64_t new_rows = result.rows - std::exchange(taken_rows_, result.rows);
    if (new_rows > 0) ledger_.NoteBatch(new_rows, result.sums);
    if (std::ranges::any_of(result.states, IsSpoilt)) {
      rebuild_due_ = rebuild_due_ || result.rows > base_rows_;  // Otherwise a rebuild is already on its way.
      return absl::OkStatus();
    }
    latest_.rows = LifetimeRows(result.rows);
    latest_.window_rows = std::min<int64_t>(result.rows, window_rows_);
    latest_.depth = depth;
    for (size_t i = 0; i < latest_.tasks.size(); ++i) {
      TaskTotals& totals = latest_.tasks[i] = result.states[i].totals;
      ExcuseGrades(plan_.tasks[i], totals);
      if (!HasBothClasses(totals.window_pairs)) totals.window_pairs.ordered = 0.0;  // Anything else is rounding.
      if (depth == Depth::kFull) continue;
      totals.lifetime_pairs = {};
      totals.groups = {};
    }
    unread_sums_.reset();
    if (depth == Depth::kFull) {
      RECMETER_ASSIGN_OR_RETURN(const std::vector<Sums> all, WaitAllResults());
      latest_.accumulated = ledger_.Read(all, depth);
    } else if (ledger_.IsCheapToRead(new_rows)) {
      latest_.accumulated = ledger_.Read(result.sums, depth);
    } else {
      unread_sums_.emplace(result.sums.begin(), result.sums.end());
    }
    latest_is_news_ = !unread_sums_;
    return absl::OkStatus();
  }

  // Gets `latest_` afresh from a rebuild. Nothing may be in flight.
  absl::Status Refresh() {
    rebuild_due_ = true;
    RECMETER_RETURN_IF_ERROR(gatherer_.Send());
    return TakeResult(Depth::kStreaming);
  }

  // Leaves nothing gathered or in flight.
  absl::Status Drain() {
    RECMETER_RETURN_IF_ERROR(gatherer_.Flush());
    while (!results_.empty()) RECMETER_RETURN_IF_ERROR(TakeResult(Depth::kStreaming));
    return absl::OkStatus();
  }

  // Brings `latest_` up to every row and to `depth`.
  absl::Status Settle(Depth depth) {
    RECMETER_RETURN_IF_ERROR(gatherer_.Flush());
    // Behind the replays in flight, the full pass takes no turn of its own on a device that other processes use.
    if (depth == Depth::kFull && !results_.empty()) RECMETER_RETURN_IF_ERROR(WaitFullPass());
    RECMETER_RETURN_IF_ERROR(Drain());
    if (latest_.rows != LifetimeRows(rows_)) RECMETER_RETURN_IF_ERROR(Refresh());
    if (unread_sums_) latest_.accumulated = ledger_.Read(*unread_sums_, Depth::kStreaming);
    unread_sums_.reset();
    return depth <= latest_.depth ? absl::OkStatus() : WaitFullPass();
  }

  // Leaves nothing in flight.
  absl::Status WaitFullPass() {
    const TraceRange range("recmeter.full_pass");
    if (results_.full()) RECMETER_RETURN_IF_ERROR(TakeResult(Depth::kStreaming));
    const bool is_long = side_scratch_ != nullptr;
    if (is_long) RECMETER_RETURN_IF_ERROR(side_.EnqueueFork());
    RECMETER_RETURN_IF_ERROR(full_pass_.Enqueue());
    if (is_long) RECMETER_RETURN_IF_ERROR(side_.WaitAside([] { return absl::OkStatus(); }));
    RECMETER_RETURN_IF_ERROR(memory_.EnqueueReadStates(results_.Next(), context_.stream()));
    RECMETER_RETURN_IF_ERROR(results_.EnqueueDone(rows_, context_.stream()));
    while (results_.size() > 1) RECMETER_RETURN_IF_ERROR(TakeResult(Depth::kStreaming));
    return TakeResult(Depth::kFull);
  }

  std::optional<DeviceGuard> closing_guard_;
  DeviceContext& context_;
  const Plan plan_;
  const uint32_t window_rows_;
  const bool has_auc_;

  int64_t rows_ = 0;           // In the replays launched.
  int64_t taken_rows_ = 0;     // In those whose results have been taken.
  int64_t base_rows_ = 0;      // `rows_` at the last rebuild.
  int64_t restored_rows_ = 0;  // What RestoreLifetime added to the lifetime's count.
  bool rebuild_due_ = false;
  LevelTable levels_;
  Ledger ledger_;
  uint64_t mark_ = 0;
  PortionPlanner portion_planner_;
  PortionPlan next_portions_;
  PortionResults portions_;
  std::optional<cpu::HistogramSet> host_histograms_;
  Totals latest_;
  bool latest_is_news_ = false;
  std::optional<std::vector<Sums>> unread_sums_;  // If set, `latest_.accumulated` is left for Settle to read.

  // The graphs come last, so that they are destroyed before the memory that they point into.
  Scratch::Claim scratch_claim_;
  DeviceBuffer side_scratch_;  // These two are for a long full pass, and otherwise empty.
  Branch side_;
  RunMemory memory_;
  AccumulatorMemory accumulators_;
  ResultSlots results_;
  RowGatherer gatherer_;
  std::vector<DeltaReplay> deltas_;  // By bucket.
  std::vector<Pipeline> updates_;    // Of the accumulator set, by bucket. They run beside the others.
  Pipeline rebuild_;
  Pipeline full_pass_;
  DeltaReplay* next_delta_ = nullptr;  // Otherwise the next replay is a rebuild.
  Pipeline* next_update_ = nullptr;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Window>> OpenGpuWindow(DeviceContext& context, const Plan& plan) {
  RECMETER_ASSIGN_OR_RETURN(const std::shared_ptr<Staging> staging, context.HoldStaging(plan));
  auto window = std::make_unique<GpuWindow>(context, plan);
  RECMETER_RETURN_IF_ERROR(window->Open());
  return window;
}

}  // namespace recmeter::gpu
