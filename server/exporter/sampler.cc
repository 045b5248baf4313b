#include "server/exporter/sampler.h"

#include <condition_variable>
#include <mutex>
#include <utility>

#include "absl/base/thread_annotations.h"

namespace recmeter::server {
namespace {

std::future<void> BeginRead(Run& run, Duration max_age) {
  const auto answered = std::make_shared<std::promise<void>>();
  std::future<void> future = answered->get_future();
  // The answer is in the snapshot cache too, and so is whatever stands in for it after an error.
  run.Read({.max_age = max_age, .passive = true},
           Reply<Reading>([answered](const absl::StatusOr<Reading>& /*reading*/) { answered->set_value(); }));
  return future;
}

}  // namespace

// Only the worker may touch its engine, so this takes a turn there.
class Sampler::MemoryMeter final : public Runtime::Tenant, public std::enable_shared_from_this<MemoryMeter> {
 public:
  explicit MemoryMeter(Runtime& runtime) : runtime_(runtime) {}

  std::optional<int> device() const { return runtime_.device(); }

  void Ask() {
    std::unique_lock lock(mu_);
    asked_ = true;
    lock.unlock();
    runtime_.Wake(shared_from_this());
  }

  void Wait(Time deadline) {
    std::unique_lock lock(mu_);
    answered_.wait_until(lock, deadline, [&] { return !asked_; });
  }

  std::optional<EngineMemory> Latest() {
    const std::lock_guard lock(mu_);
    return latest_;
  }

  Needs TakeTurn() override {
    const absl::StatusOr<int64_t> free_bytes = runtime_.NoteFault(runtime_.engine().FreeBytes());
    const int64_t used_bytes = runtime_.HeldBytes();
    const std::lock_guard lock(mu_);
    latest_ = free_bytes.ok() ? std::optional(EngineMemory{used_bytes, *free_bytes}) : std::nullopt;
    asked_ = false;
    answered_.notify_one();
    return {};
  }

  void TakePass() override {}

 private:
  Runtime& runtime_;
  std::mutex mu_;
  std::condition_variable answered_;
  bool asked_ ABSL_GUARDED_BY(mu_) = false;
  std::optional<EngineMemory> latest_ ABSL_GUARDED_BY(mu_);
};

Sampler::Sampler(const Registry& registry) {
  for (const std::unique_ptr<Runtime>& runtime : registry.runtimes()) {
    meters_.push_back(std::make_shared<MemoryMeter>(*runtime));
  }
}

void Sampler::Refresh(const std::vector<std::shared_ptr<Run>>& runs, Duration max_age, Time deadline) {
  for (const std::shared_ptr<MemoryMeter>& meter : meters_) meter->Ask();
  std::erase_if(reads_, [](const auto& read) { return read.second.wait_for(Duration()) == std::future_status::ready; });
  for (const std::shared_ptr<Run>& run : runs) {
    const std::string id = run->id();
    if (run->snapshots().Loaded() && !reads_.contains(id)) reads_[id] = BeginRead(*run, max_age);
  }
  for (const std::shared_ptr<MemoryMeter>& meter : meters_) meter->Wait(deadline);
  for (const auto& [id, read] : reads_) read.wait_until(deadline);
}

std::map<std::optional<int>, EngineMemory> Sampler::Memory() const {
  std::map<std::optional<int>, EngineMemory> memory;
  for (const std::shared_ptr<MemoryMeter>& meter : meters_) {
    if (const std::optional<EngineMemory> latest = meter->Latest()) {
      EngineMemory& device = memory[meter->device()];
      device.used_bytes += latest->used_bytes;
      device.free_bytes = latest->free_bytes;
    }
  }
  return memory;
}

}  // namespace recmeter::server
