#pragma once

#include <array>
#include <condition_variable>
#include <deque>
#include <functional>
#include <future>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <thread>

#include "absl/base/thread_annotations.h"
#include "absl/status/statusor.h"
#include "metrics/engine.h"
#include "server/base/clock.h"
#include "server/base/counters.h"
#include "server/worker/memory_limit.h"
#include "server/worker/pacer.h"

namespace recmeter::server {

using EngineFactory = std::function<absl::StatusOr<std::unique_ptr<Engine>>()>;

// Told of a runtime's first device fault, on its worker thread. It must not block.
using FaultHandler = std::function<void(const absl::Status&)>;

// What an engine also is if it chooses its processor by where its writers train.
class Follower {
 public:
  // Comes before the first batch from the GPU of that UUID.
  virtual void Follow(const std::array<uint8_t, 16>& gpu) = 0;
  // What it has decided since the last call, for the writers.
  virtual std::vector<std::string> TakeNotices() = 0;

 protected:
  ~Follower() = default;
};

// What a tenant wants of the worker, if nobody wakes it first.
struct Needs {
  Time turn_at = kNever;
  bool pass = false;
};

// One worker thread and the engine that only it touches, from creation to destruction.
class Runtime {
 public:
  // A user of the worker. Tenants take turns in order, and so do their passes.
  class Tenant {
   public:
    virtual ~Tenant() = default;

    // A short stretch of work.
    virtual Needs TakeTurn() = 0;

    // Work for readers, which may be long. A turn follows it.
    virtual void TakePass() = 0;

   private:
    friend class Runtime;

    // Guarded by the runtime's mutex.
    bool awaits_turn_ = false;
    bool awaits_pass_ = false;
    std::optional<std::multimap<Time, std::shared_ptr<Tenant>>::iterator> timer_;
  };

  static absl::StatusOr<std::unique_ptr<Runtime>> Create(std::optional<int> device, const EngineFactory& create_engine,
                                                         FaultHandler on_fault, MemoryProbe held_bytes = {});

  // The tenants must have freed all that they opened in the engine.
  ~Runtime();

  std::optional<int> device() const { return device_; }
  Pacer& pacer() { return pacer_; }
  RuntimeCounters& counters() { return counters_; }

  // Gives `tenant` a turn soon.
  void Wake(const std::shared_ptr<Tenant>& tenant);

  // Runs `work` on the worker, between turns, and waits for it.
  void Call(std::function<void()> work);

  // Comes before anything is opened in the engine.
  void LimitMemory(std::shared_ptr<MemoryBudget> budget);

  // The rest is for the worker thread.

  Engine& engine() { return *engine_; }
  // Null unless the engine is one.
  Follower* follower() { return follower_; }
  int64_t HeldBytes() const { return held_bytes_ ? held_bytes_() : 0; }

  // Every status from the engine goes through here. A device fault is recorded and comes back as fault().
  absl::Status NoteFault(absl::Status status);

  template <typename T>
  absl::StatusOr<T> NoteFault(absl::StatusOr<T> result) {
    if (!result.ok()) return NoteFault(result.status());
    return result;
  }

  // As NoteFault, for a call that takes memory. If there is too little, it is repeated after others have given theirs
  // back.
  template <typename Work>
  auto Allocate(const Work& work) {
    auto result = NoteFault(work());
    while (IsExhausted(result) && Reclaim()) result = NoteFault(work());
    return result;
  }

  // `give_back` frees the memory of `owner` if that can spare it, and says whether it did. Null withdraws the offer.
  void OfferMemory(const void* owner, std::function<bool()> give_back);

  // UNAVAILABLE from the first device fault on.
  const absl::Status& fault() const { return fault_; }

 private:
  using Lock = std::unique_lock<std::mutex>;

  Runtime(std::optional<int> device, FaultHandler on_fault, MemoryProbe held_bytes);

  static bool IsExhausted(const absl::Status& status) { return absl::IsResourceExhausted(status); }
  template <typename T>
  static bool IsExhausted(const absl::StatusOr<T>& result) {
    return IsExhausted(result.status());
  }

  // Takes up one offer, if it can.
  bool Reclaim();

  void Work();
  // Each of these releases `lock` while it works, and says whether there was anything to do.
  bool RunCall(Lock& lock);
  bool RunTurn(Lock& lock);
  bool RunPass(Lock& lock);
  void QueueTurn(std::shared_ptr<Tenant> tenant);

  const std::optional<int> device_;
  const FaultHandler on_fault_;
  const MemoryProbe held_bytes_;
  Pacer pacer_;
  RuntimeCounters counters_;
  std::unique_ptr<Engine> engine_;
  Follower* follower_ = nullptr;
  absl::Status fault_;
  std::map<const void*, std::function<bool()>> offers_;

  std::mutex mu_;
  std::condition_variable wake_;
  bool stopping_ ABSL_GUARDED_BY(mu_) = false;
  std::deque<std::packaged_task<void()>> calls_ ABSL_GUARDED_BY(mu_);
  std::deque<std::shared_ptr<Tenant>> turns_ ABSL_GUARDED_BY(mu_);
  std::deque<std::shared_ptr<Tenant>> passes_ ABSL_GUARDED_BY(mu_);
  std::multimap<Time, std::shared_ptr<Tenant>> timers_ ABSL_GUARDED_BY(mu_);
  std::thread worker_;
};

}  // namespace recmeter::server
