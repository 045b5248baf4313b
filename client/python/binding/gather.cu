// Copies a batch's tensors into a record of the ring, which is mapped host memory, and then marks it as landed.

#include "gather.h"

namespace recmeter::client {
namespace {

__device__ unsigned int finished_blocks[kGatherCounters];

template <typename Element>
__device__ void Copy(const GatherArray& array, char* record) {
  const int64_t first = int64_t{blockIdx.x} * kGatherThreads + threadIdx.x;
  const int64_t threads = int64_t{gridDim.x} * kGatherThreads;
  const char* const from = reinterpret_cast<const char*>(array.source);
  Element* const to = reinterpret_cast<Element*>(record + array.target);
  const bool is_one_row = array.elements == array.row_elements;
  for (int64_t index = first; index < array.elements; index += threads) {
    const int64_t row = is_one_row ? 0 : index / array.row_elements;
    const int64_t offset =
        row * array.row_stride_bytes + (index - row * array.row_elements) * array.element_stride_bytes;
    to[index] = *reinterpret_cast<const Element*>(from + offset);
  }
}

}  // namespace

// One row of the grid serves each array.
extern "C" __global__ void recmeter_gather(const GatherArguments arguments) {
  const GatherArray array = arguments.arrays[blockIdx.y];
  char* const record = reinterpret_cast<char*>(arguments.record);
  if (array.element_bytes == 1) Copy<uint8_t>(array, record);
  if (array.element_bytes == 2) Copy<uint16_t>(array, record);
  if (array.element_bytes == 4) Copy<uint32_t>(array, record);
  if (array.element_bytes == 8) Copy<uint64_t>(array, record);
  if (array.element_bytes == 16) Copy<uint4>(array, record);

  // The block that counts itself last knows that every write is visible to the host.
  __threadfence_system();
  __syncthreads();
  const unsigned int last = gridDim.x * gridDim.y - 1;
  if (threadIdx.x == 0 && arguments.lands != 0 && atomicInc(&finished_blocks[arguments.counter], last) == last) {
    __threadfence_system();
    *reinterpret_cast<volatile uint64_t*>(record) = 1;
  }
}

}  // namespace recmeter::client
