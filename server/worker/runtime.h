#pragma once

#include <array>
#include <functional>
#include <map>
#include <memory>
#include <optional>

#include "absl/status/statusor.h"
#include "metrics/engine.h"
#include "server/worker/memory_limit.h"
#include "server/worker/worker.h"

namespace recmeter::server {

using EngineFactory = std::function<absl::StatusOr<std::unique_ptr<Engine>>()>;

// Told of a runtime's first device fault, on its worker. It must not block.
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

// A worker and the engine that only it touches.
class Runtime final : public Worker {
 public:
  static absl::StatusOr<std::unique_ptr<Runtime>> Create(std::optional<int> device, const EngineFactory& create_engine,
                                                         FaultHandler on_fault, MemoryProbe held_bytes = {});

  // The tenants must have freed all that they opened in the engine.
  ~Runtime();

  std::optional<int> device() const { return device_; }

  // Comes before anything is opened in the engine.
  void LimitMemory(std::shared_ptr<MemoryBudget> budget);

  // The rest is for the worker.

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
    for (Time deadline = kNever; IsExhausted(result) && Reclaim(deadline);) result = NoteFault(work());
    return result;
  }

  // `give_back` frees the memory of `owner` if that can spare it, and says whether it did. Null withdraws the offer.
  // It is called as a piece of the work of the tenant that offers, and never while that is busy with another.
  void OfferMemory(const void* owner, std::function<bool()> give_back);

  // UNAVAILABLE from the first device fault on.
  const absl::Status& fault() const { return fault_; }

 private:
  struct Offer {
    Tenant* tenant;
    std::function<bool()> give_back;
  };

  Runtime(std::optional<int> device, FaultHandler on_fault, MemoryProbe held_bytes);

  static bool IsExhausted(const absl::Status& status) { return absl::IsResourceExhausted(status); }
  template <typename T>
  static bool IsExhausted(const absl::StatusOr<T>& result) {
    return IsExhausted(result.status());
  }

  // Takes up one offer, or waits a little for a busy tenant, which may be about to free memory. False if it does
  // neither. The first wait sets `deadline`, after which there are no more.
  bool Reclaim(Time& deadline);

  const std::optional<int> device_;
  const FaultHandler on_fault_;
  const MemoryProbe held_bytes_;
  std::unique_ptr<Engine> engine_;
  Follower* follower_ = nullptr;
  absl::Status fault_;
  std::map<const void*, Offer> offers_;
};

}  // namespace recmeter::server
