#include "gpu/accumulator_memory.h"

#include "gpu/kernels/accumulator_kernels.h"
#include "gpu/runtime/copy.h"
#include "gpu/tiles.h"

namespace recmeter::gpu {

void AccumulatorMemory::Carve(Carver& carver, const Plan& plan, uint32_t capacity, size_t scratch_bytes) {
  array_bytes_ = AccumulatorSet::ArrayBytes(plan, capacity);
  for (const size_t bytes : array_bytes_) arrays_.push_back(carver.Take<std::byte>(bytes));
  update_scratch_ = carver.Take<std::byte>(scratch_bytes);
}

absl::StatusOr<AccumulatorMemory::Size> AccumulatorMemory::Measure(const Plan& plan, uint32_t capacity) {
  if (plan.accumulators.empty()) return Size{};
  RECMETER_ASSIGN_OR_RETURN(const AccumulatorScratch scratch, MeasureAccumulators(plan, capacity));
  Carver carver;
  AccumulatorMemory().Carve(carver, plan, capacity, scratch.update_bytes);
  return Size{carver.bytes(), scratch.deepen_bytes};
}

absl::StatusOr<AccumulatorMemory> AccumulatorMemory::Create(DeviceContext& context, const Plan& plan,
                                                            uint32_t capacity) {
  AccumulatorMemory memory;
  if (plan.accumulators.empty()) return memory;
  RECMETER_ASSIGN_OR_RETURN(const Size size, Measure(plan, capacity));
  RECMETER_ASSIGN_OR_RETURN(memory.buffer_, context.pool().Allocate(size.bytes));
  Carver carver(memory.buffer_.get());
  memory.Carve(carver, plan, capacity, 0);  // The scratch memory is all the rest.
  memory.accumulator_set_ = AccumulatorSet::In(plan, capacity, memory.arrays_);
  memory.header_ = context.StagingFor(plan)->static_buffer();
  memory.tile_layout_ = LayOutTiles(plan);
  RECMETER_RETURN_IF_ERROR(memory.EnqueueClear(context.stream()));
  return memory;
}

absl::Status AccumulatorMemory::EnqueueWriteTables(cudaStream_t stream) const {
  RECMETER_RETURN_IF_ERROR(
      EnqueueCopy(accumulator_set_.feed_table, accumulator_set_.feeds.data(), accumulator_set_.feeds.size(), stream));
  return EnqueueCopy(accumulator_set_.account_table, accumulator_set_.accounts.data(), accumulator_set_.accounts.size(),
                     stream);
}

absl::Status AccumulatorMemory::EnqueueClear(cudaStream_t stream) const {
  if (empty()) return absl::OkStatus();
  RECMETER_CUDA(cudaMemsetAsync(buffer_.get(), 0, update_scratch_ - buffer_.get(), stream));
  return EnqueueWriteTables(stream);
}

absl::Status AccumulatorMemory::EnqueueCopyFrom(const AccumulatorMemory& old, cudaStream_t stream) const {
  if (empty()) return absl::OkStatus();
  for (size_t i = 0; i < old.arrays_.size(); ++i) {
    RECMETER_RETURN_IF_ERROR(EnqueueCopy(arrays_[i], old.arrays_[i], old.array_bytes_[i], stream));
  }
  return EnqueueWriteTables(stream);
}

absl::Status AccumulatorMemory::EnqueueUpdate(uint32_t tiles, cudaStream_t stream) const {
  if (empty()) return absl::OkStatus();
  return EnqueueUpdateAccumulators(accumulator_set_, header_, tile_layout_, tiles * kTileRows, update_scratch_, stream);
}

absl::Status AccumulatorMemory::EnqueueDeepen(const WindowRows& window, std::byte* scratch, cudaStream_t stream) const {
  return empty() ? absl::OkStatus() : EnqueueDeepenAccumulators(accumulator_set_, window, scratch, stream);
}

absl::Status AccumulatorMemory::EnqueueRead(Sums* out, size_t count, cudaStream_t stream) const {
  return EnqueueCopy(out, accumulator_set_.results, count, stream);
}

absl::StatusOr<std::vector<Sums>> AccumulatorMemory::WaitRead(size_t count, cudaStream_t stream) const {
  std::vector<Sums> results(count);
  if (count > 0) RECMETER_RETURN_IF_ERROR(WaitCopy(results.data(), accumulator_set_.results, count, stream));
  return results;
}

absl::Status AccumulatorMemory::EnqueueWrite(std::span<const Sums> results, cudaStream_t stream) const {
  return EnqueueCopy(accumulator_set_.results, results.data(), results.size(), stream);
}

absl::StatusOr<std::vector<Sums>> WaitAnswer(DeviceContext& context, const Question& question,
                                             const WindowRows& window) {
  std::vector<Sums> answer(question.AnswerSize());
  if (window.places == 0) return answer;
  RECMETER_ASSIGN_OR_RETURN(const size_t bytes, AnswerScratchBytes(question, window));
  RECMETER_ASSIGN_OR_RETURN(const DeviceBuffer scratch, context.pool().AllocateAside(bytes));
  RECMETER_ASSIGN_OR_RETURN(const Branch side, Branch::Create(context.stream(), Priority::kBackground));
  RECMETER_RETURN_IF_ERROR(side.EnqueueFork());
  const absl::Status status = side.WaitAside([&]() -> absl::Status {
    RECMETER_ASSIGN_OR_RETURN(const Sums* on_device, EnqueueAnswer(question, window, scratch.get(), side.stream()));
    // A copy to pageable memory would wait for the kernels inside the driver.
    RECMETER_CUDA(cudaStreamSynchronize(side.stream()));
    return EnqueueCopy(answer.data(), on_device, answer.size(), side.stream());
  });
  RECMETER_RETURN_IF_ERROR(status);
  return answer;
}

}  // namespace recmeter::gpu
