#include "metrics/cpu_engine.h"

#include <algorithm>

#include "absl/strings/str_format.h"
#include "metrics/cores.h"
#include "metrics/cpu/pages.h"
#include "metrics/cpu/row_store.h"
#include "metrics/cpu/scratch.h"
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
  CpuWindow(const Plan& plan, cpu::Scratch& scratch, int threads)
      : plan_(plan), threads_(threads), state_(plan_, cpu::Purpose::kWindow, scratch, threads), portions_(plan_) {}

  absl::Status Allocate() {
    const absl::Status status = state_.Grow(plan_.window_rows);
    return status.ok() ? status : DoesNotFit("a window", plan_.window_rows, status);
  }

  absl::Status Append(const BatchView& batch) override {
    RECMETER_RETURN_IF_ERROR(CheckShape(plan_, batch));
    const bool is_marked = mark_ != 0 && batch.rows > 0;
    if (is_marked) portions_.Begin(batch, mark_);
    state_.Append(batch, is_marked ? &portions_ : nullptr);
    return absl::OkStatus();
  }

  void Mark(uint64_t mark) override { mark_ = mark; }

  Portions TakePortions() override { return portions_.Take(); }

  absl::Status Flush() override { return absl::OkStatus(); }

  absl::StatusOr<std::optional<Totals>> Poll() override { return std::optional<Totals>(); }

  absl::StatusOr<Totals> Wait(Depth depth) override { return state_.Compute(depth); }

  absl::StatusOr<std::vector<Sums>> WaitAnswer(const Question& question) override {
    RECMETER_RETURN_IF_ERROR(CheckNotVoid(plan_, question, state_.Compute(Depth::kStreaming)));
    return cpu::Answer(question, state_.Window(), threads_);
  }

  absl::Status Reset() override {
    state_.Clear();
    portions_.Clear();
    return absl::OkStatus();
  }

  absl::StatusOr<LifetimeState> SaveLifetime() override { return state_.SaveLifetime(); }

  absl::Status RestoreLifetime(const LifetimeState& state) override {
    RECMETER_RETURN_IF_ERROR(CheckLifetime(plan_, state_.Rows(), state));
    state_.RestoreLifetime(state);
    return absl::OkStatus();
  }

  absl::Status Save(const ByteSink& sink) override {
    Archive archive = Archive::To(sink);
    state_.Transfer(archive);
    return archive.status();
  }

  absl::Status Restore(const ByteSource& source) override {
    Archive archive = Archive::From(source);
    state_.Clear();
    state_.Transfer(archive);
    if (!archive.status().ok()) state_.Clear();
    return archive.status();
  }

 private:
  Plan plan_;
  int threads_;
  cpu::RowStore state_;
  uint64_t mark_ = 0;
  cpu::BatchPortions portions_;
};

class CpuEvaluation final : public Evaluation {
 public:
  CpuEvaluation(const Plan& plan, cpu::Scratch& scratch, int threads)
      : plan_(plan.ForEvaluation()), state_(plan_, cpu::Purpose::kEvaluation, scratch, threads) {}

  absl::Status Reserve(int64_t rows) override {
    if (rows < 0) {
      return absl::InvalidArgumentError(absl::StrFormat("room for %d rows; the count cannot be negative", rows));
    }
    if (rows > plan_.window_rows - state_.Rows()) {
      return absl::ResourceExhaustedError(
          absl::StrFormat("the evaluation has %d rows, and %d more would pass its limit of %d", state_.Rows(), rows,
                          plan_.window_rows));
    }
    const int64_t needed = state_.Rows() + rows;
    if (needed <= state_.Capacity()) return absl::OkStatus();
    // Growing ahead makes growth rare, but is no reason to refuse rows that fit.
    const int64_t ahead = std::min(plan_.window_rows, state_.Capacity() + state_.Capacity() / 2);
    if (ahead > needed && state_.Grow(ahead).ok()) return absl::OkStatus();
    const absl::Status status = state_.Grow(needed);
    return status.ok() ? status : DoesNotFit("an evaluation", needed, status);
  }

  absl::Status ReserveForOrder(const BatchView& batch) override {
    RECMETER_RETURN_IF_ERROR(CheckShape(plan_, batch));
    RECMETER_RETURN_IF_ERROR(Reserve(batch.rows));
    const absl::Status status = state_.Admit(batch);
    return status.ok() ? status : DoesNotFit("a float64 evaluation", state_.Rows() + batch.rows, status);
  }

  absl::Status Append(const BatchView& batch) override {
    RECMETER_RETURN_IF_ERROR(ReserveForOrder(batch));
    state_.Append(batch);
    return absl::OkStatus();
  }

  absl::StatusOr<Totals> Wait() override {
    if (state_.Rows() == 0) return EmptyTotals(plan_);
    Totals totals = state_.Compute(Depth::kFull);
    for (TaskTotals& task : totals.tasks) task.lifetime_pairs = {task.window_pairs, 0.0};
    return totals;
  }

 private:
  Plan plan_;
  cpu::RowStore state_;
};

class CpuEngine final : public Engine {
 public:
  explicit CpuEngine(int threads) : threads_(threads) {}

  std::string_view Backend() const override { return "cpu"; }

  absl::StatusOr<int64_t> FreeBytes() override { return cpu::UnpromisedBytes(); }

  absl::StatusOr<std::unique_ptr<Window>> OpenWindow(const Plan& plan) override {
    RECMETER_RETURN_IF_ERROR(CheckPlan(plan));
    auto window = std::make_unique<CpuWindow>(plan, scratch_, threads_);
    RECMETER_RETURN_IF_ERROR(window->Allocate());
    return window;
  }

  absl::StatusOr<std::unique_ptr<Evaluation>> OpenEvaluation(const Plan& plan) override {
    RECMETER_RETURN_IF_ERROR(CheckPlan(plan));
    return std::make_unique<CpuEvaluation>(plan, scratch_, threads_);
  }

 private:
  int threads_;
  cpu::Scratch scratch_;
};

}  // namespace

std::unique_ptr<Engine> CreateCpuEngine(const CpuOptions& options) {
  return std::make_unique<CpuEngine>(options.threads > 0 ? options.threads : UsableCores());
}

}  // namespace recmeter
