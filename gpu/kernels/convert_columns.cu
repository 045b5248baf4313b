// Turns columns that the device has fetched, in the dtypes that they were sent in, into the static input's tiles. It
// gives the values that the host's staging gives.

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <type_traits>

#include "gpu/kernels/block_sum.cuh"
#include "gpu/kernels/kernels.h"
#include "gpu/runtime/cuda_status.h"

namespace recmeter::gpu {
namespace {

// Writes one value to its column in a tile. Returns whether a prediction has lost digits.
template <typename T>
__device__ bool ConvertValue(const FetchedColumn& column, bool folds, T value, std::byte* out, uint32_t offset) {
  const auto narrow = static_cast<float>(value);
  if (column.use == ColumnUse::kKeys) {
    if constexpr (std::is_integral_v<T>) reinterpret_cast<uint64_t*>(out)[offset] = static_cast<uint64_t>(value);
    return false;
  }
  if (column.use == ColumnUse::kReals) {
    reinterpret_cast<double*>(out)[offset] = narrow;
    return false;
  }
  double wide = narrow;
  if constexpr (std::is_arithmetic_v<T>) {
    if (column.use == ColumnUse::kWidePredictions) wide = static_cast<double>(value);
  }
  reinterpret_cast<float*>(out)[offset] = folds ? Folded(wide) : narrow;
  const double rounded = static_cast<float>(wide);
  return rounded < wide || rounded > wide;
}

template <typename T>
__device__ void ConvertRows(const FetchedColumn& column, ReplayHeader* header, uint32_t tile_bytes) {
  constexpr uint32_t kThreadRows = kTileRows / kThreads;
  const uint32_t first = blockIdx.x * kTileRows + threadIdx.x;
  const auto* sent = reinterpret_cast<const T*>(column.values);
  T values[kThreadRows];
#pragma unroll
  for (uint32_t i = 0; i < kThreadRows; ++i) {
    values[i] = sent == nullptr ? static_cast<T>(1.0F) : sent[min(first + i * kThreads, column.rows - 1)];
  }
  const bool folds = column.is_probability && !header->unfolded.Has(column.task);
  std::byte* out = reinterpret_cast<std::byte*>(header + 1) + column.tile_offset;
  bool rounded = false;
#pragma unroll
  for (uint32_t i = 0; i < kThreadRows; ++i) {
    const uint32_t row = first + i * kThreads;
    const uint32_t place = column.place + row;
    if (row >= column.rows) break;
    rounded |= ConvertValue(column, folds, values[i], out + size_t{place / kTileRows} * tile_bytes, place % kTileRows);
  }
  if (__syncthreads_or(rounded) == 0 || threadIdx.x != 0) return;
  atomicOr(&header->rounded.words[column.task / 32], 1U << column.task % 32);
}

// Along x, a tile's worth of rows; along y, columns.
__global__ void __launch_bounds__(kThreads) ConvertColumns(ReplayHeader* header, uint32_t tile_bytes) {
  const FetchedColumn column = *(reinterpret_cast<const FetchedColumn*>(header) - 1 - blockIdx.y);
  if (blockIdx.x * kTileRows >= column.rows) return;
  switch (column.dtype) {
    case Dtype::kFloat32:
      return ConvertRows<float>(column, header, tile_bytes);
    case Dtype::kFloat16:
      return ConvertRows<__half>(column, header, tile_bytes);
    case Dtype::kBfloat16:
      return ConvertRows<__nv_bfloat16>(column, header, tile_bytes);
    case Dtype::kFloat64:
      return ConvertRows<double>(column, header, tile_bytes);
    case Dtype::kUint8:
      return ConvertRows<uint8_t>(column, header, tile_bytes);
    case Dtype::kInt32:
      return ConvertRows<int32_t>(column, header, tile_bytes);
    case Dtype::kInt64:
      return ConvertRows<int64_t>(column, header, tile_bytes);
  }
}

}  // namespace

absl::Status EnqueueConvertColumns(ReplayHeader* header, uint32_t tile_bytes, uint32_t columns, uint32_t most_rows,
                                   cudaStream_t stream) {
  ConvertColumns<<<dim3(DivideUp(most_rows, kTileRows), columns), kThreads, 0, stream>>>(header, tile_bytes);
  return Launched("ConvertColumns");
}

}  // namespace recmeter::gpu
