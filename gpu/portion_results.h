#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <vector>

#include "absl/status/status.h"
#include "gpu/portion_plan.h"
#include "gpu/runtime/handles.h"
#include "gpu/runtime/layout.h"
#include "gpu/runtime/memory_pool.h"

namespace recmeter::gpu {

// The portions of one window's replays, on their way from the device. Each replay in flight has a pinned buffer with
// its ranges, its list and room for its sums. The buffers grow as they are needed, and are used again.
class PortionResults {
 public:
  explicit PortionResults(size_t task_count) : task_count_(task_count) {}

  // For the replay in the static buffer, after which the window has `rows`. If there is no memory for its portions, it
  // has none.
  absl::Status Enqueue(const PortionPlan& plan, int64_t rows, const RunView& run, MemoryPool& pool,
                       cudaStream_t stream);

  // Reads those of the replays up to `rows`, which the device has finished.
  void Collect(int64_t rows);

  // Those collected.
  Portions Take();

  // Forgets them all. Nothing may be in flight.
  void Clear();

 private:
  struct Buffer {
    PinnedBuffer memory;
    size_t bytes = 0;
  };

  struct Launch {
    int64_t rows;
    std::vector<Portion> portions;
    Buffer buffer;  // The sums come first.
  };

  size_t task_count_;
  std::deque<Launch> in_flight_;
  std::vector<Buffer> spare_;
  Portions collected_;
};

}  // namespace recmeter::gpu
