#include <thrust/iterator/counting_iterator.h>
#include <thrust/iterator/transform_iterator.h>

#include <cub/device/device_radix_sort.cuh>
#include <cub/device/device_scan.cuh>

#include "gpu/kernels/executor.cuh"
#include "gpu/kernels/mass.cuh"
#include "gpu/runtime/copy.h"

namespace recmeter::gpu {
namespace {

struct ShiftedKey {
  const uint64_t* keys;
  int shift;

  __host__ __device__ uint64_t operator()(uint32_t i) const { return keys[i] >> shift; }
};

}  // namespace

template <typename Call>
void Executor::WithStorage(const char* name, Call call) {
  const Frame frame(*this);
  size_t bytes = 0;
  status_.Update(CudaStatus(call(nullptr, bytes), name));
  std::byte* storage = Take<std::byte>(bytes);
  if (Enqueues()) status_.Update(CudaStatus(call(storage, bytes), name));
}

void Executor::Sort(uint64_t* keys, uint32_t* rows, uint32_t n, int bits) {
  const Frame frame(*this);
  cub::DoubleBuffer<uint64_t> key_sides(keys, Take<uint64_t>(n));
  cub::DoubleBuffer<uint32_t> row_sides(rows, Take<uint32_t>(n));
  WithStorage("SortPairs", [&](void* storage, size_t& bytes) {
    // A pass that is only measured may not know its bits, and more of them take more storage.
    const int end_bit = storage == nullptr ? 64 : bits;
    return cub::DeviceRadixSort::SortPairs(storage, bytes, key_sides, row_sides, n, 0, end_bit, stream_);
  });
  if (Enqueues() && key_sides.Current() != keys) status_.Update(EnqueueCopy(keys, key_sides.Current(), n, stream_));
  if (Enqueues() && row_sides.Current() != rows) status_.Update(EnqueueCopy(rows, row_sides.Current(), n, stream_));
}

void Executor::RunningSums(const uint64_t* keys, int shift, Mass* values, uint32_t n) {
  // The plain scan is several times as fast. Keys are always null while measuring, so then both are measured.
  if (keys == nullptr) {
    WithStorage("InclusiveScan", [&](void* storage, size_t& bytes) {
      return cub::DeviceScan::InclusiveScan(storage, bytes, values, values, AddMass{}, n, stream_);
    });
    if (!measuring()) return;
  }
  const auto shifted = thrust::make_transform_iterator(thrust::counting_iterator<uint32_t>(0), ShiftedKey{keys, shift});
  WithStorage("InclusiveScanByKey", [&](void* storage, size_t& bytes) {
    return cub::DeviceScan::InclusiveScanByKey(storage, bytes, shifted, values, values, AddMass{}, n,
                                               cuda::std::equal_to<>{}, stream_);
  });
}

CountedRows Executor::SortDown(CountedRows rows, uint32_t n) {
  auto* keys = Take<uint32_t>(n);
  auto* outcomes = Take<Outcome>(n);
  WithStorage("SortPairsDescending", [&](void* storage, size_t& bytes) {
    return cub::DeviceRadixSort::SortPairsDescending(storage, bytes, rows.keys, keys, rows.outcomes, outcomes, n, 0, 32,
                                                     stream_);
  });
  return {rows.kind, keys, outcomes};
}

}  // namespace recmeter::gpu
