#include "tests/server/fake_engine.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <deque>
#include <thread>
#include <utility>

#include "metrics/cpu/cpu_engine.h"
#include "metrics/sharing.h"
#include "metrics/status_macros.h"

namespace recmeter::server {
namespace {

constexpr std::chrono::seconds kPatience(60);

BatchView Slice(BatchView batch, int64_t begin, int64_t end) {
  const auto cut = [&](ColumnView& column) {
    const size_t width = DtypeBytes(column.dtype);
    column.bytes = column.bytes.subspan(begin * width, (end - begin) * width);
  };
  for (TaskColumnsView& task : batch.tasks) {
    cut(task.predictions);
    cut(task.labels);
    if (task.weights) cut(*task.weights);
  }
  if (batch.grouping_keys) cut(*batch.grouping_keys);
  batch.rows = end - begin;
  return batch;
}

// Where an object was made, and so where it must be used.
struct Origin {
  FakeDevice* device;
  int engine;
  int64_t window_rows = 0;
  Sharing* worker = Sharing::OfThread();

  void CheckThread() const { EXPECT_EQ(Sharing::OfThread(), worker) << "an engine was used off its worker"; }

  absl::Status Enter(const std::string& name) const {
    // A memory limit hides the worker from the calls that it measures.
    if (name != "OpenWindow" && name != "Reserve") CheckThread();
    const auto enter = [&] { return device->Enter({name, engine, window_rows}); };
    return device->aside.contains(name) ? Aside(enter) : enter();
  }

  Origin Of(const Plan& plan) const { return {device, engine, plan.window_rows, worker}; }
};

class FakeWindow final : public Window {
 public:
  FakeWindow(Origin origin, std::unique_ptr<Window> real) : origin_(origin), real_(std::move(real)) {
    origin_.device->Take(origin_.window_rows);
  }

  ~FakeWindow() override {
    origin_.device->Take(-origin_.window_rows);
    origin_.Enter("~Window").IgnoreError();
  }

  absl::Status Reserve(std::span<const BatchView> parts) override { return real_->Reserve(parts); }

  absl::Status Append(const BatchView& batch) override {
    RECMETER_RETURN_IF_ERROR(origin_.Enter("Append"));
    if (!origin_.device->poll_lag) return real_->Append(batch);
    for (const BatchView& half : {Slice(batch, 0, batch.rows / 2), Slice(batch, batch.rows / 2, batch.rows)}) {
      RECMETER_RETURN_IF_ERROR(real_->Append(half));
      RECMETER_ASSIGN_OR_RETURN(in_flight_.emplace_back(), real_->Wait(Depth::kStreaming));
    }
    return absl::OkStatus();
  }

  absl::Status Flush() override { return origin_.Enter("Flush"); }

  absl::StatusOr<std::optional<Totals>> Poll() override {
    origin_.CheckThread();
    std::optional<Totals> newest;
    for (; in_flight_.size() > origin_.device->poll_lag.value_or(0); in_flight_.pop_front())
      newest = in_flight_.front();
    return newest;
  }

  absl::StatusOr<Totals> Wait(Depth depth) override {
    RECMETER_RETURN_IF_ERROR(origin_.Enter(depth == Depth::kFull ? "Wait full" : "Wait streaming"));
    in_flight_.clear();
    return real_->Wait(depth);
  }

  absl::StatusOr<std::vector<Sums>> WaitAnswer(const Question& question) override {
    RECMETER_RETURN_IF_ERROR(origin_.Enter("WaitAnswer"));
    return real_->WaitAnswer(question);
  }

  absl::StatusOr<int64_t> AnswerDeviceBytes(const Question& /*question*/) override { return origin_.window_rows; }

  absl::Status Reset() override {
    origin_.CheckThread();
    in_flight_.clear();
    return real_->Reset();
  }

  absl::StatusOr<LifetimeState> SaveLifetime() override {
    RECMETER_RETURN_IF_ERROR(origin_.Enter("SaveLifetime"));
    return real_->SaveLifetime();
  }

  absl::Status RestoreLifetime(const LifetimeState& state) override {
    RECMETER_RETURN_IF_ERROR(origin_.Enter("RestoreLifetime"));
    return real_->RestoreLifetime(state);
  }

  absl::Status Save(const ByteSink& sink) override {
    RECMETER_RETURN_IF_ERROR(origin_.Enter("Save"));
    return real_->Save(sink);
  }

  absl::Status Restore(const ByteSource& source) override {
    RECMETER_RETURN_IF_ERROR(origin_.Enter("Restore"));
    in_flight_.clear();
    return real_->Restore(source);
  }

 private:
  const Origin origin_;
  const std::unique_ptr<Window> real_;
  std::deque<Totals> in_flight_;
};

class FakeEvaluation final : public Evaluation {
 public:
  FakeEvaluation(Origin origin, std::unique_ptr<Evaluation> real) : origin_(origin), real_(std::move(real)) {}
  ~FakeEvaluation() override { origin_.Enter("~Evaluation").IgnoreError(); }

  absl::Status Reserve(int64_t rows) override {
    RECMETER_RETURN_IF_ERROR(origin_.Enter("Reserve"));
    return real_->Reserve(rows);
  }
  absl::Status ReserveForOrder(const BatchView& batch) override { return real_->ReserveForOrder(batch); }
  absl::Status Append(const BatchView& batch) override { return real_->Append(batch); }
  absl::StatusOr<Totals> Wait() override { return real_->Wait(); }
  absl::StatusOr<int64_t> SealDeviceBytes(int64_t rows) override { return rows; }

 private:
  const Origin origin_;
  const std::unique_ptr<Evaluation> real_;
};

class FakeEngine final : public Engine {
 public:
  explicit FakeEngine(Origin origin) : origin_(origin) {}

  std::string_view Backend() const override { return real_->Backend(); }

  absl::StatusOr<int64_t> FreeBytes() override { return origin_.device->Take(0); }

  absl::StatusOr<std::unique_ptr<Window>> OpenWindow(const Plan& plan) override {
    RECMETER_RETURN_IF_ERROR(origin_.Of(plan).Enter("OpenWindow"));
    RECMETER_ASSIGN_OR_RETURN(std::unique_ptr<Window> window, real_->OpenWindow(plan));
    return std::make_unique<FakeWindow>(origin_.Of(plan), std::move(window));
  }

  absl::StatusOr<std::unique_ptr<Evaluation>> OpenEvaluation(const Plan& plan) override {
    RECMETER_RETURN_IF_ERROR(origin_.Enter("OpenEvaluation"));
    RECMETER_ASSIGN_OR_RETURN(std::unique_ptr<Evaluation> evaluation, real_->OpenEvaluation(plan));
    return std::make_unique<FakeEvaluation>(origin_, std::move(evaluation));
  }

 private:
  const Origin origin_;
  const std::unique_ptr<Engine> real_ = CreateCpuEngine({.threads = 1});
};

}  // namespace

std::unique_ptr<Runtime> FakeDevice::StartRuntime(std::optional<int> device, FaultHandler on_fault) {
  const int engine = engines_++;
  const auto create = [&]() -> std::unique_ptr<Engine> { return std::make_unique<FakeEngine>(Origin{this, engine}); };
  return Runtime::Create(device, create, std::move(on_fault)).value();
}

void FakeDevice::Hold(const std::string& name) {
  const std::lock_guard lock(mu_);
  held_ = name;
  changed_.notify_all();
}

void FakeDevice::FailNext(const std::string& name, absl::Status status) {
  const std::lock_guard lock(mu_);
  failing_ = name;
  failure_ = std::move(status);
}

std::vector<FakeDevice::Call> FakeDevice::Calls(const std::string& name) const {
  const std::lock_guard lock(mu_);
  std::vector<Call> calls = calls_;
  std::erase_if(calls, [&](const Call& call) { return call.name != name; });
  return calls;
}

void FakeDevice::AwaitCalls(const std::string& name, size_t count) const {
  std::unique_lock lock(mu_);
  const auto enough = [&] { return std::cmp_greater_equal(std::ranges::count(calls_, name, &Call::name), count); };
  EXPECT_TRUE(changed_.wait_for(lock, kPatience, enough)) << "too few calls of " << name;
}

absl::Status FakeDevice::Enter(const Call& call) {
  std::unique_lock lock(mu_);
  calls_.push_back(call);
  changed_.notify_all();
  EXPECT_TRUE(changed_.wait_for(lock, kPatience, [&] { return held_ != call.name; })) << call.name << " stayed held";
  return failing_ == call.name ? std::exchange(failure_, absl::OkStatus()) : absl::OkStatus();
}

int64_t FakeDevice::Take(int64_t rows) {
  const std::lock_guard lock(mu_);
  return free_rows -= rows;
}

void Eventually(const std::function<bool()>& condition) {
  const Time deadline = Clock::now() + kPatience;
  while (!condition()) {
    ASSERT_LT(Clock::now(), deadline) << "a condition never came true";
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
}

}  // namespace recmeter::server
