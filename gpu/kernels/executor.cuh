#pragma once

#include <cuda_runtime_api.h>

#include <algorithm>
#include <cstdint>

#include "absl/status/status.h"
#include "gpu/kernels/block_sum.cuh"
#include "gpu/runtime/cuda_status.h"
#include "metrics/passes/executor.h"

namespace recmeter::gpu {

template <typename F>
__global__ void __launch_bounds__(kThreads) ForEachKernel(uint32_t n, F f) {
  const uint32_t i = blockIdx.x * kThreads + threadIdx.x;
  if (i < n) f(i);
}

template <typename F, typename G>
__global__ void __launch_bounds__(kThreads) ReduceKernel(uint32_t items, F f, G done) {
  Sums sum{};
  for (uint32_t item = threadIdx.x; item < items; item += kThreads) sum = sum + f(blockIdx.x, item);
  sum = BlockSum(sum);
  if (threadIdx.x == 0) done(blockIdx.x, sum);
}

__device__ inline void AddAtomically(Sums& to, const Sums& terms) {
  for (int i = 0; i < kTermCount; ++i) {
    if (terms.term[i] != 0.0) atomicAdd(&to.term[i], terms.term[i]);
  }
}

// A block sums into its own copy of the first `shared_bins`, or rows would queue at a few addresses.
template <typename F>
__global__ void __launch_bounds__(kThreads) BinKernel(uint32_t n, F f, Sums* bins, uint32_t shared_bins) {
  extern __shared__ Sums own_bins[];
  for (uint32_t bin = threadIdx.x; bin < shared_bins; bin += kThreads) own_bins[bin] = {};
  __syncthreads();
  for (uint32_t i = blockIdx.x * kThreads + threadIdx.x; i < n; i += gridDim.x * kThreads) {
    const auto binned = f(i);
    if (binned.bin < shared_bins) {
      AddAtomically(own_bins[binned.bin], binned.terms);
    } else {
      AddAtomically(bins[binned.bin], binned.terms);
    }
  }
  __syncthreads();
  for (uint32_t bin = threadIdx.x; bin < shared_bins; bin += kThreads) AddAtomically(bins[bin], own_bins[bin]);
}

// See metrics/passes/executor.h. Everything is safe to capture. After an error it enqueues nothing more.
class Executor : public Carver {
 public:
  explicit Executor(std::byte* scratch = nullptr, cudaStream_t stream = nullptr) : Carver(scratch), stream_(stream) {}

  template <typename F>
  void ForEach(uint32_t n, F f) {
    if (!Enqueues() || n == 0) return;
    ForEachKernel<<<DivideUp(n, kThreads), kThreads, 0, stream_>>>(n, f);
    status_.Update(Launched("ForEachKernel"));
  }

  template <typename F, typename G>
  void Reduce(uint32_t groups, uint32_t items, F f, G done) {
    if (!Enqueues() || groups == 0) return;
    ReduceKernel<<<groups, kThreads, 0, stream_>>>(items, f, done);
    status_.Update(Launched("ReduceKernel"));
  }

  template <typename F>
  void AddToBins(uint32_t n, F f, Sums* bins, uint32_t count) {
    constexpr uint32_t kMostSharedBins = 1024;
    constexpr uint32_t kMostBlocks = 1024;
    if (!Enqueues() || n == 0) return;
    const uint32_t shared_bins = std::min(count, kMostSharedBins);
    const uint32_t blocks = std::min(DivideUp(n, 4 * kThreads), kMostBlocks);
    BinKernel<<<blocks, kThreads, shared_bins * sizeof(Sums), stream_>>>(n, f, bins, shared_bins);
    status_.Update(Launched("BinKernel"));
  }

  void Sort(uint64_t* keys, uint32_t* rows, uint32_t n, int bits);
  void RunningSums(const uint64_t* keys, int shift, Mass* values, uint32_t n);
  CountedRows SortDown(CountedRows rows, uint32_t n);

  const absl::Status& status() const { return status_; }

 private:
  bool Enqueues() const { return !measuring() && status_.ok(); }

  // Asks a CUB algorithm how much storage it needs, and then enqueues it with that.
  template <typename Call>
  void WithStorage(const char* name, Call call);

  cudaStream_t stream_;
  absl::Status status_;
};

}  // namespace recmeter::gpu
