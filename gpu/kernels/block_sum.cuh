#pragma once

#include <cstdint>
#include <cub/block/block_reduce.cuh>

namespace recmeter::gpu {

// The block size of every kernel that does not say otherwise.
inline constexpr uint32_t kThreads = 256;

inline constexpr uint32_t kWarpSize = 32;
inline constexpr uint32_t kWholeWarp = 0xFFFFFFFFU;

// The sum over a block of kThreads, in thread 0 only. All its threads must call it. The order of additions is fixed.
template <typename T>
__device__ T BlockSum(T value) {
  using Reduce = cub::BlockReduce<T, kThreads>;
  __shared__ typename Reduce::TempStorage storage;
  const T sum = Reduce(storage).Reduce(value, [](const T& a, const T& b) { return a + b; });
  __syncthreads();  // The next call shares the storage.
  return sum;
}

// The sum of this thread's share of an array.
template <typename T>
__device__ T ThreadSum(const T* values, uint32_t count) {
  T sum{};
  for (uint32_t i = threadIdx.x; i < count; i += kThreads) sum = sum + values[i];
  return sum;
}

template <typename T>
__device__ T BlockSum(const T* values, uint32_t count) {
  return BlockSum(ThreadSum(values, count));
}

}  // namespace recmeter::gpu
