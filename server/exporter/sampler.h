#pragma once

#include <cstdint>
#include <future>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "server/run/registry.h"

namespace recmeter::server {

struct EngineMemory {
  int64_t used_bytes = 0;
  int64_t free_bytes = 0;
};

// Asks the workers for what only they can tell. A question that a busy worker has yet to answer is not asked again.
// For one thread at a time.
class Sampler {
 public:
  // `registry` outlives it.
  explicit Sampler(const Registry& registry);

  // Brings the snapshot caches of `runs` to within `max_age`, and measures the engines' memory. Gives up waiting at
  // `deadline`. No run is loaded or kept loaded by this.
  void Refresh(const std::vector<std::shared_ptr<Run>>& runs, Duration max_age, Time deadline);

  // As last measured, by device. The host is the one without a number.
  std::map<std::optional<int>, EngineMemory> Memory() const;

 private:
  class MemoryMeter;

  std::vector<std::shared_ptr<MemoryMeter>> meters_;
  std::map<std::string, std::future<void>> reads_;  // By run id.
};

}  // namespace recmeter::server
