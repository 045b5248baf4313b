// The full sort behind a rebuild.

#include <cub/device/device_radix_sort.cuh>

#include "gpu/kernels/kernels.h"
#include "gpu/runtime/cuda_status.h"

namespace recmeter::gpu {
namespace {

struct RingSortScratch {
  SortedRows sorted;
  std::byte* temporary;
  size_t temporary_bytes;
};

cudaError_t SortRing(const TaskView& task, uint32_t ring_rows, RingSortScratch& scratch, cudaStream_t stream) {
  return cub::DeviceRadixSort::SortPairs(scratch.temporary, scratch.temporary_bytes, task.ring_keys,
                                         scratch.sorted.keys, task.ring_outcomes, scratch.sorted.outcomes, ring_rows, 0,
                                         32, stream);
}

absl::StatusOr<RingSortScratch> Carve(Carver& carver, uint32_t ring_rows, std::byte* spare, size_t spare_bytes) {
  RingSortScratch scratch{};
  RECMETER_CUDA(SortRing({}, ring_rows, scratch, nullptr));  // Without storage, CUB only says how much it needs.
  scratch.sorted = {carver.Take<uint32_t>(ring_rows), carver.Take<Outcome>(ring_rows), ring_rows};
  scratch.temporary = scratch.temporary_bytes <= spare_bytes ? spare : carver.Take<std::byte>(scratch.temporary_bytes);
  return scratch;
}

}  // namespace

absl::StatusOr<size_t> RingSortScratchBytes(uint32_t ring_rows, size_t spare_bytes) {
  Carver carver;
  RECMETER_RETURN_IF_ERROR(Carve(carver, ring_rows, nullptr, spare_bytes).status());
  return carver.bytes();
}

absl::StatusOr<SortedRows> EnqueueSortRing(const TaskView& task, uint32_t ring_rows, std::byte* scratch,
                                           std::span<std::byte> spare, cudaStream_t stream) {
  Carver carver(scratch);
  RECMETER_ASSIGN_OR_RETURN(RingSortScratch carved, Carve(carver, ring_rows, spare.data(), spare.size()));
  RECMETER_CUDA(SortRing(task, ring_rows, carved, stream));
  return carved.sorted;
}

}  // namespace recmeter::gpu
