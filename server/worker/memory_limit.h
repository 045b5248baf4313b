#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>

#include "absl/base/thread_annotations.h"
#include "metrics/engine.h"

namespace recmeter::server {

// The memory that the engines of one device may take between them. The host has metrics/cpu/budget.h.
struct MemoryBudget {
  int64_t bytes = 0;
  std::mutex mu;  // Held while an engine allocates, so that no other's memory is taken for its own.
  int64_t used_bytes ABSL_GUARDED_BY(mu) = 0;
};

// The memory that an engine holds. Called on its worker, and destroyed after the engine.
using MemoryProbe = std::function<int64_t()>;

// Charges each window and evaluation with what it added to `held_bytes` or, if that is null, took of the engine's free
// bytes, and with the scratch of a question or a seal. Refuses one that passes the budget.
std::unique_ptr<Engine> LimitMemory(std::unique_ptr<Engine> engine, MemoryProbe held_bytes,
                                    std::shared_ptr<MemoryBudget> budget);

}  // namespace recmeter::server
