#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "gpu/runtime/device_context.h"
#include "gpu/runtime/layout.h"
#include "metrics/accumulator_set.h"
#include "metrics/analysis.h"
#include "metrics/passes/executor.h"

namespace recmeter::gpu {

// The device memory of a run's accumulators, in one allocation. Its updates have scratch memory of their own there, so
// that they can run beside the rest of a replay.
class AccumulatorMemory {
 public:
  struct Size {
    size_t bytes;
    size_t deepen_scratch_bytes;
  };

  // Nothing for a plan without accumulators.
  static absl::StatusOr<Size> Measure(const Plan& plan, uint32_t capacity);

  // The memory comes cleared.
  static absl::StatusOr<AccumulatorMemory> Create(DeviceContext& context, const Plan& plan, uint32_t capacity);

  AccumulatorMemory() = default;

  // Without accumulators every call does nothing.
  bool empty() const { return buffer_ == nullptr; }

  std::vector<std::span<std::byte>> FilledParts(uint32_t rows) const { return accumulator_set_.FilledParts(rows); }

  const Row* RingOf(uint32_t task) const { return accumulator_set_.RingOf(task); }

  absl::Status EnqueueClear(cudaStream_t stream) const;

  // Takes over all that the accumulator set of an evaluation held before it grew.
  absl::Status EnqueueCopyFrom(const AccumulatorMemory& old, cudaStream_t stream) const;

  // Takes in the replay in the static buffer, which has at most `tiles` tiles. This and the next are safe to capture.
  absl::Status EnqueueUpdate(uint32_t tiles, cudaStream_t stream) const;
  absl::Status EnqueueDeepen(const WindowRows& window, std::byte* scratch, cudaStream_t stream) const;

  // The first `count` results.
  absl::Status EnqueueRead(Sums* out, size_t count, cudaStream_t stream) const;
  absl::StatusOr<std::vector<Sums>> WaitRead(size_t count, cudaStream_t stream) const;
  absl::Status EnqueueWrite(std::span<const Sums> results, cudaStream_t stream) const;

 private:
  void Carve(Carver& carver, const Plan& plan, uint32_t capacity, size_t scratch_bytes);
  absl::Status EnqueueWriteTables(cudaStream_t stream) const;

  DeviceBuffer buffer_;
  std::vector<size_t> array_bytes_;
  std::vector<std::byte*> arrays_;
  std::byte* update_scratch_ = nullptr;
  AccumulatorSet accumulator_set_;
  const ReplayHeader* header_ = nullptr;
  TileLayout tile_layout_{};
};

// Takes the device memory that it needs for the time of the call, and works aside on a stream of its own.
absl::StatusOr<std::vector<Sums>> WaitAnswer(DeviceContext& context, const Question& question,
                                             const WindowRows& window);

}  // namespace recmeter::gpu
