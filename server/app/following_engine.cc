#include "server/app/following_engine.h"

#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "metrics/status_macros.h"

namespace recmeter::server {
namespace {

constexpr int64_t kShareOfMemory = 20;
// A CUDA context and an engine without runs, on an H100.
constexpr int64_t kEngineBytes = int64_t{700} << 20;

std::string Gigabytes(int64_t bytes) { return absl::StrFormat("%.1f GB", static_cast<double>(bytes) / 1e9); }

}  // namespace

// One object's part of the GPU's memory.
class FollowingEngine::Share {
 public:
  explicit Share(FollowingEngine& engine) : engine_(engine) {}
  Share(const Share&) = delete;
  Share& operator=(const Share&) = delete;
  ~Share() { Release(); }

  absl::Status GrowTo(int64_t bytes) {
    if (bytes <= bytes_) return absl::OkStatus();
    // Asking for the free memory takes longer than a batch, so it is done when the share has doubled.
    const bool has_doubled = bytes / 2 >= looked_at_bytes_;
    RECMETER_RETURN_IF_ERROR(engine_.MakeRoom(bytes - bytes_, has_doubled));
    if (has_doubled) looked_at_bytes_ = bytes;
    engine_.used_bytes_ += bytes - std::exchange(bytes_, bytes);
    return absl::OkStatus();
  }

  void Release() { engine_.used_bytes_ -= std::exchange(bytes_, 0); }

 private:
  FollowingEngine& engine_;
  int64_t bytes_ = 0;
  int64_t looked_at_bytes_ = 0;
};

// It takes effect once there is a GPU engine.
class FollowingEngine::LatePin final : public Pin {
 public:
  LatePin(FollowingEngine& engine, std::span<const std::byte> memory) : engine_(engine), memory_(memory) {
    engine_.pins_.push_back(this);
    if (engine_.gpu_) Take();
  }
  ~LatePin() override { engine_.pins_.remove(this); }

  void Take() {
    if (auto pin = engine_.gpu_->PinMemory(memory_); pin.ok()) pin_ = *std::move(pin);
  }

 private:
  FollowingEngine& engine_;
  const std::span<const std::byte> memory_;
  std::unique_ptr<Pin> pin_;
};

// It is on the CPU until its first rows come.
class FollowingEngine::FollowingWindow final : public Window {
 public:
  FollowingWindow(FollowingEngine& engine, Plan plan, std::unique_ptr<Window> on_cpu)
      : engine_(engine), plan_(std::move(plan)), share_(engine), window_(std::move(on_cpu)) {}

  absl::Status Reserve(std::span<const BatchView> parts) override {
    if (RowsOf(parts) > 0) Place();
    return window_->Reserve(parts);
  }
  absl::Status Append(const BatchView& batch) override {
    Place();
    window_->Mark(mark_);
    return NoteUse(window_->Append(batch));
  }
  void Mark(uint64_t mark) override { mark_ = mark; }
  Portions TakePortions() override { return window_->TakePortions(); }
  absl::Status Flush() override { return window_->Flush(); }
  absl::StatusOr<std::optional<Totals>> Poll() override { return window_->Poll(); }
  absl::StatusOr<Totals> Wait(Depth depth) override { return NoteUse(window_->Wait(depth)); }
  absl::StatusOr<std::vector<Sums>> WaitAnswer(const Question& question) override {
    return window_->WaitAnswer(question);
  }
  absl::Status Reset() override { return window_->Reset(); }
  absl::StatusOr<LifetimeState> SaveLifetime() override { return window_->SaveLifetime(); }
  absl::Status RestoreLifetime(const LifetimeState& state) override {
    is_placed_ = true;
    return window_->RestoreLifetime(state);
  }

  absl::Status Save(const ByteSink& sink) override {
    const std::array<bool, 2> place = {is_placed_, is_on_gpu_};
    RECMETER_RETURN_IF_ERROR(sink(std::as_bytes(std::span(place))));
    return window_->Save(sink);
  }

  absl::Status Restore(const ByteSource& source) override {
    std::array<bool, 2> place{};
    RECMETER_RETURN_IF_ERROR(source(std::as_writable_bytes(std::span(place))));
    if (const absl::Status moved = place[1] && !is_on_gpu_ ? MoveToGpu() : absl::OkStatus(); !moved.ok()) {
      return {moved.code(), absl::StrCat("the run's metrics were on the GPU when it fell idle, and are kept until they "
                                         "can return there, but for now ",
                                         moved.message())};
    }
    is_placed_ = place[0];
    return window_->Restore(source);
  }

 private:
  void Place() {
    if (std::exchange(is_placed_, true) || !engine_.followed_) return;
    const absl::Status moved = MoveToGpu();
    engine_.Tell(moved.ok() ? absl::StrFormat("its metrics are computed on cuda:%d, in about %s of its memory",
                                              engine_.device_.device, Gigabytes(engine_.used_bytes_))
                            : absl::StrFormat("its metrics are computed on the CPU, since %s", moved.message()));
  }

  // After the call, since others may have used the engine while it was aside.
  template <typename Result>
  Result NoteUse(Result result) {
    engine_.latest_ = is_on_gpu_ ? engine_.gpu_.get() : engine_.cpu_.get();
    return result;
  }

  absl::Status MoveToGpu() {
    RECMETER_RETURN_IF_ERROR(share_.GrowTo(engine_.gpus_.window_bytes(plan_)));
    absl::StatusOr<std::unique_ptr<Window>> opened = engine_.gpu_->OpenWindow(plan_);
    is_on_gpu_ = opened.ok();
    is_on_gpu_ ? window_.swap(*opened) : share_.Release();
    return opened.status();
  }

  FollowingEngine& engine_;
  const Plan plan_;
  Share share_;
  std::unique_ptr<Window> window_;
  uint64_t mark_ = 0;
  bool is_placed_ = false;
  bool is_on_gpu_ = false;
};

class FollowingEngine::FollowingEvaluation final : public Evaluation {
 public:
  FollowingEvaluation(FollowingEngine& engine, Plan plan, std::unique_ptr<Evaluation> on_cpu)
      : engine_(engine), plan_(std::move(plan)), share_(engine), on_cpu_(std::move(on_cpu)) {}

  absl::Status Reserve(int64_t rows) override {
    return Do(rows, [&](Evaluation& evaluation) { return evaluation.Reserve(rows); });
  }
  absl::Status ReserveForOrder(const BatchView& batch) override {
    return Do(batch.rows, [&](Evaluation& evaluation) { return evaluation.ReserveForOrder(batch); });
  }
  absl::Status Append(const BatchView& batch) override {
    RECMETER_RETURN_IF_ERROR(Do(batch.rows, [&](Evaluation& evaluation) { return evaluation.Append(batch); }));
    rows_ += batch.rows;
    return absl::OkStatus();
  }
  absl::StatusOr<Totals> Wait() override {
    absl::StatusOr<Totals> totals;
    RECMETER_RETURN_IF_ERROR(Do(0, [&](Evaluation& evaluation) { return (totals = evaluation.Wait()).status(); }));
    return totals;
  }

 private:
  // On the GPU for as long as that has room for `more_rows`.
  template <typename Work>
  absl::Status Do(int64_t more_rows, const Work& work) {
    if (more_rows > 0 && !std::exchange(is_placed_, true) && engine_.followed_ && gpu::CanMoveEvaluation(plan_) &&
        Grow(more_rows).ok()) {
      if (auto opened = engine_.gpu_->OpenEvaluation(plan_); opened.ok()) on_gpu_ = *std::move(opened);
    }
    if (on_gpu_) {
      if (Grow(more_rows).ok()) {
        absl::Status status = work(*on_gpu_);
        engine_.latest_ = engine_.gpu_.get();
        if (!absl::IsResourceExhausted(status)) return status;
      }
      RECMETER_RETURN_IF_ERROR(MoveToCpu());
      engine_.Tell("an evaluation has outgrown its share of the GPU, and goes on in the host's memory");
    }
    share_.Release();
    absl::Status status = work(*on_cpu_);
    engine_.latest_ = engine_.cpu_.get();
    return status;
  }

  absl::Status Grow(int64_t more_rows) {
    return share_.GrowTo(engine_.gpus_.evaluation_bytes(plan_, rows_ + more_rows));
  }

  absl::Status MoveToCpu() {
    RECMETER_ASSIGN_OR_RETURN(on_cpu_, engine_.cpu_->OpenEvaluation(plan_));  // A failed move leaves some rows behind.
    RECMETER_RETURN_IF_ERROR(on_gpu_->MoveTo(*on_cpu_));
    on_gpu_.reset();
    return absl::OkStatus();
  }

  FollowingEngine& engine_;
  const Plan plan_;
  Share share_;
  std::unique_ptr<Evaluation> on_cpu_;
  std::unique_ptr<Evaluation> on_gpu_;
  int64_t rows_ = 0;
  bool is_placed_ = false;
};

absl::StatusOr<std::unique_ptr<Pin>> FollowingEngine::PinMemory(std::span<const std::byte> memory) {
  return std::make_unique<LatePin>(*this, memory);
}

absl::StatusOr<std::unique_ptr<Window>> FollowingEngine::OpenWindow(const Plan& plan) {
  RECMETER_ASSIGN_OR_RETURN(std::unique_ptr<Window> window, cpu_->OpenWindow(plan));
  return std::make_unique<FollowingWindow>(*this, plan, std::move(window));
}

absl::StatusOr<std::unique_ptr<Evaluation>> FollowingEngine::OpenEvaluation(const Plan& plan) {
  RECMETER_ASSIGN_OR_RETURN(std::unique_ptr<Evaluation> evaluation, cpu_->OpenEvaluation(plan));
  return std::make_unique<FollowingEvaluation>(*this, plan, std::move(evaluation));
}

absl::StatusOr<gpu::FoundDevice> FollowingEngine::FindFollowed() const {
  absl::StatusOr<gpu::FoundDevice> found = gpus_.find(followed_.value_or(gpu::DeviceUuid()));
  if (!absl::IsNotFound(found.status())) return found;
  // Where each rank sees only its own GPU, this daemon sees that of the rank that started it.
  const absl::StatusOr<std::vector<gpu::DeviceInfo>> visible = gpus_.list();
  return visible.ok() && visible->size() == 1 ? gpus_.find(visible->front().uuid) : found;
}

absl::Status FollowingEngine::MakeRoom(int64_t more_bytes, bool looks_at_free_memory) {
  RECMETER_RETURN_IF_ERROR(failure_);
  if (looks_at_free_memory || !gpu_) {
    RECMETER_ASSIGN_OR_RETURN(device_, FindFollowed());
  }
  const int64_t need = more_bytes + (gpu_ ? 0 : kEngineBytes);
  if (used_bytes_ + need > device_.total_bytes / kShareOfMemory) {
    return absl::ResourceExhaustedError(absl::StrFormat(
        "they need %s, which is over 5%% of the memory of cuda:%d; pass device=\"cuda:%d\" to use it all the same",
        Gigabytes(used_bytes_ + need), device_.device, device_.device));
  }
  if (looks_at_free_memory && 2 * need > device_.free_bytes) {
    return absl::ResourceExhaustedError(absl::StrFormat("they need %s, and cuda:%d has only %s free", Gigabytes(need),
                                                        device_.device, Gigabytes(device_.free_bytes)));
  }
  if (gpu_) return absl::OkStatus();
  absl::StatusOr<std::unique_ptr<Engine>> created = gpus_.create_engine(device_.device);
  if (!created.ok()) return failure_ = absl::UnavailableError(created.status().message());
  gpu_ = *std::move(created);
  used_bytes_ += kEngineBytes;
  for (LatePin* const pin : pins_) pin->Take();
  return absl::OkStatus();
}

void FollowingEngine::Tell(const std::string& notice) {
  if (told_.insert(notice).second) notices_.push_back(notice);
}

}  // namespace recmeter::server
