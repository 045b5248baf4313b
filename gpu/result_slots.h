#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

#include "absl/status/statusor.h"
#include "gpu/runtime/handles.h"
#include "gpu/runtime/layout.h"
#include "gpu/runtime/memory_pool.h"

namespace recmeter::gpu {

// The pinned slots to which one run's replays write their results: a queue, oldest first. A slot is written again only
// after the host has taken it.
class ResultSlots {
 public:
  struct Result {
    int64_t rows;                        // As given to EnqueueDone.
    std::span<const DeviceTask> states;  // Valid until the next launch.
    std::span<const Sums> sums;          // Likewise.
  };

  static absl::StatusOr<ResultSlots> Create(MemoryPool& pool, size_t task_count, size_t sum_count = 0);

  ResultSlots() = default;

  size_t size() const { return launched_ - taken_; }
  bool empty() const { return size() == 0; }
  bool full() const { return size() == kSlots; }

  // Where the next launch must write. The queue must not be full.
  DeviceTask* Next() const { return States(launched_); }
  Sums* NextSums() const { return SumsOf(launched_); }

  // Queues that slot, which is complete once the work on `stream` is, with the run's first `rows` rows in it.
  absl::Status EnqueueDone(int64_t rows, cudaStream_t stream);

  // Whether WaitTake would return at once.
  absl::StatusOr<bool> Ready() const;

  // The queue must not be empty.
  absl::StatusOr<Result> WaitTake();

 private:
  static constexpr size_t kSlots = 4;

  struct Slot {
    Event done;
    int64_t rows = 0;
  };

  DeviceTask* States(size_t turn) const {
    return reinterpret_cast<DeviceTask*>(memory_.get()) + turn % kSlots * task_count_;
  }

  Sums* SumsOf(size_t turn) const {
    return reinterpret_cast<Sums*>(memory_.get() + kSlots * task_count_ * sizeof(DeviceTask)) +
           turn % kSlots * sum_count_;
  }

  size_t task_count_ = 0;
  size_t sum_count_ = 0;
  PinnedBuffer memory_;
  std::array<Slot, kSlots> slots_;
  size_t launched_ = 0;
  size_t taken_ = 0;
};

}  // namespace recmeter::gpu
