#include "metrics/cpu/cpu_engine.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "metrics/cores.h"
#include "metrics/cpu/budget.h"
#include "metrics/cpu/shared_store.h"
#include "metrics/status_macros.h"
#include "metrics/validation.h"
#include "metrics/voiding.h"

namespace recmeter {
namespace {

absl::Status DoesNotFit(const char* what, int64_t rows, const absl::Status& cause) {
  return absl::ResourceExhaustedError(absl::StrFormat("%s of %d rows does not fit: %s", what, rows, cause.message()));
}

class CpuWindow final : public Window {
 public:
  CpuWindow(Plan plan, cpu::Neighbourhood& neighbourhood)
      : plan_(std::move(plan)), state_(plan_, neighbourhood), portions_(plan_) {}

  absl::Status Allocate() {
    // A size above the default is held to the budget at once. Up to that, it is only an upper bound for many runs.
    const int64_t most_bytes = plan_.window_rows > kDefaultWindowRows ? cpu::BudgetBytes() : cpu::MachineBytes();
    const int64_t full_bytes = state_->GrowthBytes(plan_.window_rows);
    if (full_bytes <= most_bytes) return MakeRoom(0);
    const absl::Status status =
        DoesNotFit("a window", plan_.window_rows, cpu::Shortage(full_bytes, cpu::UnpromisedBytes()));
    return {status.code(), absl::StrCat(status.message(), "; give the run a smaller window",
                                        plan_.tasks.size() > 1 ? ", or spread its tasks over several daemons" : "")};
  }

  absl::Status Reserve(std::span<const BatchView> parts) override {
    RECMETER_RETURN_IF_ERROR(MakeRoom(RowsOf(parts)));
    return cpu::ScoreHistogram::CheckRoom(plan_, parts, state_.threads(),
                                          [&](int64_t task) { return state_->histogram(task); });
  }

  absl::Status Append(const BatchView& batch) override {
    RECMETER_RETURN_IF_ERROR(CheckShape(plan_, batch));
    RECMETER_RETURN_IF_ERROR(MakeRoom(batch.rows));
    state_.Pass(batch.rows, [&] {
      const bool is_marked = mark_ != 0 && batch.rows > 0;
      if (is_marked) portions_.Begin(batch, mark_);
      state_->Append(batch, is_marked ? &portions_ : nullptr);
    });
    return absl::OkStatus();
  }

  void Mark(uint64_t mark) override { mark_ = mark; }

  Portions TakePortions() override { return portions_.Take(); }

  absl::Status Flush() override { return absl::OkStatus(); }

  absl::StatusOr<std::optional<Totals>> Poll() override { return std::optional<Totals>(); }

  absl::StatusOr<Totals> Wait(Depth depth) override {
    return state_.Pass([&] { return state_->Compute(depth); });
  }

  absl::StatusOr<std::vector<Sums>> WaitAnswer(const Question& question) override {
    // A comparison is slow even for few rows.
    return state_.Pass(kMaxWindowRows, [&]() -> absl::StatusOr<std::vector<Sums>> {
      RECMETER_RETURN_IF_ERROR(CheckNotVoid(plan_, question, state_->Compute(Depth::kStreaming)));
      return cpu::Answer(question, state_->Window(), state_.threads());
    });
  }

  absl::Status Reset() override {
    state_.Pass(0, [&] { state_->Clear(); });
    portions_.Clear();
    return absl::OkStatus();
  }

  absl::StatusOr<LifetimeState> SaveLifetime() override {
    return state_.Pass([&] { return state_->SaveLifetime(); });
  }

  absl::Status RestoreLifetime(const LifetimeState& state) override {
    return state_.Pass(std::clamp<int64_t>(state.rows, 0, kMaxWindowRows), [&] {
      RECMETER_RETURN_IF_ERROR(CheckLifetime(plan_, state_->Rows(), state));
      state_->RestoreLifetime(state);
      return absl::OkStatus();
    });
  }

  absl::Status Save(const ByteSink& sink) override {
    Archive archive = Archive::To(sink);
    int64_t rows = state_->Rows();
    archive.Value(rows);
    state_.Pass([&] { state_->Transfer(archive); });
    return archive.status();
  }

  absl::Status Restore(const ByteSource& source) override {
    Archive archive = Archive::From(source);
    state_->Clear();
    portions_.Clear();
    int64_t rows = 0;
    archive.Value(rows);
    RECMETER_RETURN_IF_ERROR(MakeRoom(rows));
    state_.Pass(rows, [&] { state_->Transfer(archive); });
    if (!archive.status().ok()) state_->Clear();
    return archive.status();
  }

 private:
  absl::Status MakeRoom(int64_t rows) {
    // Until it has its full size the ring keeps a place free, so its sums go as they would in a ring of that size.
    const int64_t limit = plan_.window_rows;
    const int64_t needed = std::min(limit, std::max(state_->Rows() + std::min(rows, limit) + 1, cpu::kBlockRows));
    const absl::Status status = state_.Grow(needed, limit);
    if (status.ok()) return status;
    return absl::ResourceExhaustedError(absl::StrFormat("the window has %d of its %d rows and cannot grow: %s",
                                                        state_->Rows(), limit, status.message()));
  }

  Plan plan_;
  cpu::SharedStore state_;
  uint64_t mark_ = 0;
  cpu::BatchPortions portions_;
};

class CpuEvaluation final : public Evaluation {
 public:
  CpuEvaluation(const Plan& plan, cpu::Neighbourhood& neighbourhood)
      : plan_(plan.ForEvaluation()), state_(plan_, neighbourhood) {}

  absl::Status Reserve(int64_t rows) override {
    RECMETER_RETURN_IF_ERROR(CheckEvaluationRoom(plan_, state_->Rows(), rows));
    const int64_t needed = state_->Rows() + rows;
    const absl::Status status = state_.Grow(needed, plan_.window_rows);
    return status.ok() ? status : DoesNotFit("an evaluation", needed, status);
  }

  absl::Status ReserveForOrder(const BatchView& batch) override {
    RECMETER_RETURN_IF_ERROR(CheckShape(plan_, batch));
    RECMETER_RETURN_IF_ERROR(Reserve(batch.rows));
    const absl::Status status = state_->Admit(batch);
    return status.ok() ? status : DoesNotFit("a float64 evaluation", state_->Rows() + batch.rows, status);
  }

  absl::Status Append(const BatchView& batch) override {
    RECMETER_RETURN_IF_ERROR(ReserveForOrder(batch));
    state_.Pass(batch.rows, [&] { state_->Append(batch); });
    return absl::OkStatus();
  }

  absl::StatusOr<Totals> Wait() override {
    if (state_->Rows() == 0) return EmptyTotals(plan_);
    Totals totals = state_.Pass([&] { return state_->Compute(Depth::kFull); });
    for (TaskTotals& task : totals.tasks) task.lifetime_pairs = {task.window_pairs, 0.0};
    return totals;
  }

 private:
  Plan plan_;
  cpu::SharedStore state_;
};

class CpuEngine final : public Engine {
 public:
  CpuEngine(int threads, int64_t machine_bytes) : neighbourhood_{.threads = threads}, machine_bytes_(machine_bytes) {}

  std::string_view Backend() const override { return "cpu"; }

  absl::StatusOr<int64_t> FreeBytes() override { return cpu::UnpromisedBytes(); }

  absl::StatusOr<std::unique_ptr<Window>> OpenWindow(const Plan& plan) override {
    RECMETER_RETURN_IF_ERROR(CheckPlan(plan));
    Plan fitted = plan;
    fitted.window_rows = MostWindowRowsOnCpu(plan, machine_bytes_);
    auto window = std::make_unique<CpuWindow>(std::move(fitted), neighbourhood_);
    RECMETER_RETURN_IF_ERROR(window->Allocate());
    return window;
  }

  absl::StatusOr<std::unique_ptr<Evaluation>> OpenEvaluation(const Plan& plan) override {
    RECMETER_RETURN_IF_ERROR(CheckPlan(plan));
    return std::make_unique<CpuEvaluation>(plan, neighbourhood_);
  }

 private:
  cpu::Neighbourhood neighbourhood_;
  const int64_t machine_bytes_;
};

}  // namespace

int64_t MostWindowRowsOnCpu(const Plan& plan, int64_t machine_bytes) {
  constexpr int64_t kRoundRows = 1000;
  int64_t rows = plan.window_rows;
  if (rows != kDefaultWindowRows) return rows;
  if (machine_bytes == 0) machine_bytes = cpu::MachineBytes();
  // With one thread, so that the size does not depend on the cores that happen to be usable.
  cpu::RowStore store(plan, 1);
  const auto full_bytes = [&] { return store.GrowthBytes(rows) + rows * plan.query_row_bytes; };
  if (full_bytes() <= machine_bytes) return rows;
  // It could take all the memory and still not be full, so it leaves half to others, such as its trainer.
  while (rows > kRoundRows && full_bytes() > machine_bytes / 2) rows -= rows / 10;
  return std::max(rows / kRoundRows * kRoundRows, kRoundRows);
}

std::unique_ptr<Engine> CreateCpuEngine(const CpuOptions& options) {
  return std::make_unique<CpuEngine>(options.threads > 0 ? options.threads : UsableCores(), options.machine_bytes);
}

}  // namespace recmeter
