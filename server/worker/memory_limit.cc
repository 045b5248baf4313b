#include "server/worker/memory_limit.h"

#include <algorithm>
#include <functional>
#include <utility>

#include "absl/strings/str_cat.h"
#include "metrics/sharing.h"
#include "metrics/status_macros.h"
#include "server/base/limits.h"

namespace recmeter::server {
namespace {

// One object's part of a budget.
class Charge {
 public:
  Charge(Engine& engine, const MemoryProbe& held_bytes, MemoryBudget& budget)
      : engine_(engine), held_bytes_(held_bytes), budget_(budget) {}

  // Past the budget, what `allocate` took stays charged until Free.
  absl::Status Grow(const char* what, const std::function<absl::Status()>& allocate) {
    const Sharing::Scope alone(nullptr);
    const std::lock_guard lock(budget_.mu);
    // What is already over the budget would otherwise grow with every try.
    if (bytes_ == 0 || budget_.used_bytes <= budget_.bytes) {
      RECMETER_ASSIGN_OR_RETURN(const int64_t before, Level());
      RECMETER_RETURN_IF_ERROR(allocate());
      RECMETER_ASSIGN_OR_RETURN(const int64_t after, Level());
      const int64_t taken = std::max<int64_t>(after - before, 0);
      bytes_ += taken;
      budget_.used_bytes += taken;
      if (budget_.used_bytes <= budget_.bytes) return absl::OkStatus();
    }
    return Refuse(what, bytes_);
  }

  // For memory that is yet to be taken. On error the charge stays as it was.
  absl::Status SetScratch(const char* what, int64_t bytes) {
    const std::lock_guard lock(budget_.mu);
    const int64_t more = bytes - scratch_bytes_;
    if (more > 0 && budget_.used_bytes + more > budget_.bytes) return Refuse(what, bytes_ + bytes);
    budget_.used_bytes += more;
    scratch_bytes_ = bytes;
    return absl::OkStatus();
  }

  template <typename T>
  void Free(std::unique_ptr<T>& object) {
    object.reset();
    const std::lock_guard lock(budget_.mu);
    budget_.used_bytes -= std::exchange(bytes_, 0) + std::exchange(scratch_bytes_, 0);
  }

 private:
  absl::Status Refuse(const char* what, int64_t needed_bytes) const {
    const int64_t others_bytes = budget_.used_bytes - bytes_ - scratch_bytes_;
    return LimitError(absl::StrCat(what, " needs ", needed_bytes, " bytes, and ", others_bytes, " are in use"),
                      "device_memory_bytes", budget_.bytes);
  }

  // It rises by what the engine takes. A device's free bytes would also move with every other process on it.
  absl::StatusOr<int64_t> Level() const {
    if (held_bytes_) return held_bytes_();
    RECMETER_ASSIGN_OR_RETURN(const int64_t free_bytes, engine_.FreeBytes());
    return -free_bytes;
  }

  Engine& engine_;
  const MemoryProbe& held_bytes_;
  MemoryBudget& budget_;
  int64_t bytes_ = 0;
  int64_t scratch_bytes_ = 0;
};

class LimitedWindow final : public Window {
 public:
  explicit LimitedWindow(Charge charge) : charge_(charge) {}
  ~LimitedWindow() override { charge_.Free(window_); }

  absl::Status Open(Engine& engine, const Plan& plan) {
    return charge_.Grow("the window", [&]() -> absl::Status {
      RECMETER_ASSIGN_OR_RETURN(window_, engine.OpenWindow(plan));
      return absl::OkStatus();
    });
  }

  absl::Status Reserve(std::span<const BatchView> parts) override { return window_->Reserve(parts); }
  absl::Status Append(const BatchView& batch) override { return window_->Append(batch); }
  void Mark(uint64_t mark) override { window_->Mark(mark); }
  Portions TakePortions() override { return window_->TakePortions(); }
  absl::Status Flush() override { return window_->Flush(); }
  absl::StatusOr<std::optional<Totals>> Poll() override { return window_->Poll(); }
  absl::StatusOr<Totals> Wait(Depth depth) override { return window_->Wait(depth); }
  absl::StatusOr<std::vector<Sums>> WaitAnswer(const Question& question) override {
    constexpr const char* kWhat = "the window, with the scratch for this question,";
    RECMETER_ASSIGN_OR_RETURN(const int64_t scratch_bytes, window_->AnswerDeviceBytes(question));
    RECMETER_RETURN_IF_ERROR(charge_.SetScratch(kWhat, scratch_bytes));
    absl::StatusOr<std::vector<Sums>> answer = window_->WaitAnswer(question);
    charge_.SetScratch(kWhat, 0).IgnoreError();
    return answer;
  }
  absl::Status Reset() override { return window_->Reset(); }
  absl::StatusOr<LifetimeState> SaveLifetime() override { return window_->SaveLifetime(); }
  absl::Status RestoreLifetime(const LifetimeState& state) override { return window_->RestoreLifetime(state); }
  absl::Status Save(const ByteSink& sink) override { return window_->Save(sink); }
  absl::Status Restore(const ByteSource& source) override { return window_->Restore(source); }

 private:
  Charge charge_;
  std::unique_ptr<Window> window_;
};

class LimitedEvaluation final : public Evaluation {
 public:
  LimitedEvaluation(Charge charge, std::unique_ptr<Evaluation> evaluation)
      : charge_(charge), evaluation_(std::move(evaluation)) {}
  ~LimitedEvaluation() override { charge_.Free(evaluation_); }

  absl::Status Reserve(int64_t rows) override {
    if (rows <= reserved_rows_) return absl::OkStatus();
    RECMETER_RETURN_IF_ERROR(ChargeSeal(rows));
    RECMETER_RETURN_IF_ERROR(charge_.Grow("the evaluation", [&] { return evaluation_->Reserve(rows); }));
    reserved_rows_ = rows;
    return absl::OkStatus();
  }

  absl::Status ReserveForOrder(const BatchView& batch) override {
    RECMETER_RETURN_IF_ERROR(Reserve(batch.rows));
    const auto is_wide = [](const TaskColumnsView& task) { return IsWide(task.predictions.dtype); };
    if (std::ranges::none_of(batch.tasks, is_wide)) return absl::OkStatus();
    RECMETER_RETURN_IF_ERROR(charge_.Grow("the evaluation", [&] { return evaluation_->ReserveForOrder(batch); }));
    return ChargeSeal(reserved_rows_);
  }

  absl::Status Append(const BatchView& batch) override {
    RECMETER_RETURN_IF_ERROR(ReserveForOrder(batch));
    RECMETER_RETURN_IF_ERROR(evaluation_->Append(batch));
    reserved_rows_ -= batch.rows;
    return absl::OkStatus();
  }

  absl::StatusOr<Totals> Wait() override { return evaluation_->Wait(); }

 private:
  // Rows that could never be sealed are better refused now, while the earlier ones can still give a result.
  absl::Status ChargeSeal(int64_t more_rows) {
    RECMETER_ASSIGN_OR_RETURN(const int64_t bytes, evaluation_->SealDeviceBytes(more_rows));
    return charge_.SetScratch("the evaluation, with the scratch to seal it,", bytes);
  }

  Charge charge_;
  std::unique_ptr<Evaluation> evaluation_;
  int64_t reserved_rows_ = 0;
};

class LimitedEngine final : public Engine {
 public:
  LimitedEngine(std::unique_ptr<Engine> engine, MemoryProbe held_bytes, std::shared_ptr<MemoryBudget> budget)
      : engine_(std::move(engine)), held_bytes_(std::move(held_bytes)), budget_(std::move(budget)) {}

  std::string_view Backend() const override { return engine_->Backend(); }

  absl::StatusOr<int64_t> FreeBytes() override {
    RECMETER_ASSIGN_OR_RETURN(const int64_t free_bytes, engine_->FreeBytes());
    const std::lock_guard lock(budget_->mu);
    return std::min(free_bytes, std::max<int64_t>(budget_->bytes - budget_->used_bytes, 0));
  }

  absl::StatusOr<std::unique_ptr<Pin>> PinMemory(std::span<const std::byte> memory) override {
    return engine_->PinMemory(memory);
  }

  absl::StatusOr<std::unique_ptr<Window>> OpenWindow(const Plan& plan) override {
    auto window = std::make_unique<LimitedWindow>(Charge(*engine_, held_bytes_, *budget_));
    RECMETER_RETURN_IF_ERROR(window->Open(*engine_, plan));
    return window;
  }

  absl::StatusOr<std::unique_ptr<Evaluation>> OpenEvaluation(const Plan& plan) override {
    RECMETER_ASSIGN_OR_RETURN(std::unique_ptr<Evaluation> evaluation, engine_->OpenEvaluation(plan));
    return std::make_unique<LimitedEvaluation>(Charge(*engine_, held_bytes_, *budget_), std::move(evaluation));
  }

 private:
  const std::unique_ptr<Engine> engine_;
  const MemoryProbe held_bytes_;
  const std::shared_ptr<MemoryBudget> budget_;
};

}  // namespace

std::unique_ptr<Engine> LimitMemory(std::unique_ptr<Engine> engine, MemoryProbe held_bytes,
                                    std::shared_ptr<MemoryBudget> budget) {
  return std::make_unique<LimitedEngine>(std::move(engine), std::move(held_bytes), std::move(budget));
}

}  // namespace recmeter::server
