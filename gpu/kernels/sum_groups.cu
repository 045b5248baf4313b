// Grouped AUC, in a time that does not depend on the number of groups.
//
// One sort by group and score, then two scans: the first totals each run of ties, the second stacks the runs of each
// group. Both start afresh at each border, so a light group is as exact as a heavy neighbour.

#include <thrust/iterator/counting_iterator.h>
#include <thrust/iterator/transform_iterator.h>

#include <algorithm>
#include <bit>
#include <cub/device/device_radix_sort.cuh>
#include <cub/device/device_scan.cuh>

#include "gpu/kernels/block_sum.cuh"
#include "gpu/kernels/kernels.h"
#include "gpu/kernels/mass.cuh"
#include "gpu/runtime/cuda_status.h"
#include "metrics/passes/search.h"

namespace recmeter::gpu {
namespace {

// In the second sort a key is the group's number above the rank key.
struct GroupOf {
  __host__ __device__ uint32_t operator()(uint64_t key) const { return static_cast<uint32_t>(key >> 32); }
};

// A run of ties at its last row, and nothing at the others.
struct RunAt {
  const uint64_t* keys;
  const Mass* run_mass;
  uint32_t rows;

  __host__ __device__ PairSums operator()(uint32_t i) const {
    return i + 1 == rows || keys[i + 1] != keys[i] ? TiedPairs(run_mass[i]) : PairSums{};
  }
};

struct StackPairs {
  __host__ __device__ PairSums operator()(const PairSums& a, const PairSums& b) const { return Stack(a, b); }
};

// The scratch memory, and the CUB calls that work in it. Until it has storage they only measure what they need.
class GroupWork {
 public:
  static absl::StatusOr<GroupWork> Carve(Carver& carver, uint32_t rows, cudaStream_t stream) {
    GroupWork work(rows, stream);
    size_t temporary_bytes = 0;
    for (auto call :
         {&GroupWork::SortByGroup, &GroupWork::SortByGroupAndScore, &GroupWork::TotalRuns, &GroupWork::StackRuns}) {
      RECMETER_CUDA((work.*call)());
      temporary_bytes = std::max(temporary_bytes, work.temporary_bytes_);
    }
    // Each side of the sorts is one range, so that the idle side can hold a Mass per row afterwards.
    uint64_t* sides[] = {carver.Take<uint64_t>(size_t{2} * rows), carver.Take<uint64_t>(size_t{2} * rows)};
    work.numbers = carver.Take<uint32_t>(rows);
    work.stacked = carver.Take<PairSums>(rows);
    work.temporary_ = carver.Take<std::byte>(temporary_bytes);
    work.temporary_bytes_ = temporary_bytes;
    if (work.temporary_ == nullptr) return work;
    work.keys = {sides[0], sides[1]};
    work.places = {reinterpret_cast<uint32_t*>(sides[0] + rows), reinterpret_cast<uint32_t*>(sides[1] + rows)};
    work.outcomes = {reinterpret_cast<Outcome*>(sides[0] + rows), reinterpret_cast<Outcome*>(sides[1] + rows)};
    return work;
  }

  cudaError_t SortByGroup() {
    return cub::DeviceRadixSort::SortPairs(temporary_, temporary_bytes_, keys, places, rows_, 0, 64, stream_);
  }

  cudaError_t SortByGroupAndScore() {
    const int key_bits = 32 + static_cast<int>(std::bit_width(rows_ - 1));
    return cub::DeviceRadixSort::SortPairs(temporary_, temporary_bytes_, keys, outcomes, rows_, 0, key_bits, stream_);
  }

  cudaError_t TotalRuns() {
    return cub::DeviceScan::InclusiveScanByKey(temporary_, temporary_bytes_, keys.Current(),
                                               thrust::make_transform_iterator(outcomes.Current(), MassOfOutcome{}),
                                               RunMass(), AddMass{}, rows_, cuda::std::equal_to<>{}, stream_);
  }

  cudaError_t StackRuns() {
    const auto runs = thrust::make_transform_iterator(thrust::counting_iterator<uint32_t>(0),
                                                      RunAt{keys.Current(), RunMass(), rows_});
    return cub::DeviceScan::InclusiveScanByKey(temporary_, temporary_bytes_,
                                               thrust::make_transform_iterator(keys.Current(), GroupOf{}), runs,
                                               stacked, StackPairs{}, rows_, cuda::std::equal_to<>{}, stream_);
  }

  cub::DoubleBuffer<uint64_t> keys;
  cub::DoubleBuffer<uint32_t> places;
  cub::DoubleBuffer<Outcome> outcomes;
  uint32_t* numbers = nullptr;  // By place in the ring.
  PairSums* stacked = nullptr;

 private:
  GroupWork(uint32_t rows, cudaStream_t stream) : rows_(rows), stream_(stream) {}

  Mass* RunMass() { return reinterpret_cast<Mass*>(keys.Alternate()); }

  uint32_t rows_;
  cudaStream_t stream_;
  std::byte* temporary_ = nullptr;
  size_t temporary_bytes_ = 0;
};

__global__ void ListGroups(const uint64_t* ring_groups, uint32_t rows, uint64_t* keys, uint32_t* places) {
  const uint32_t i = blockIdx.x * kThreads + threadIdx.x;
  if (i >= rows) return;
  keys[i] = ring_groups[i];
  places[i] = i;
}

// A group's number is where it begins in the sorted keys.
__global__ void NumberGroups(const uint64_t* keys, const uint32_t* places, uint32_t rows, uint32_t* numbers) {
  const uint32_t i = blockIdx.x * kThreads + threadIdx.x;
  if (i < rows) numbers[places[i]] = RunBegin(keys, i);
}

__global__ void ListRows(TaskView task, const uint32_t* numbers, uint32_t rows, uint64_t* keys, Outcome* outcomes) {
  const uint32_t i = blockIdx.x * kThreads + threadIdx.x;
  if (i >= rows) return;
  keys[i] = uint64_t{numbers[i]} << 32 | task.ring_keys[i];
  outcomes[i] = task.ring_outcomes[i];
}

__global__ void __launch_bounds__(kThreads)
    SumGroupEnds(TaskView task, const uint64_t* keys, const PairSums* stacked, uint32_t rows) {
  GroupSums sum{};
  for (uint32_t i = blockIdx.x * kThreads + threadIdx.x; i < rows; i += gridDim.x * kThreads) {
    if (i + 1 == rows || GroupOf{}(keys[i + 1]) != GroupOf{}(keys[i])) sum = sum + GroupTerms(stacked[i]);
  }
  sum = BlockSum(sum);
  if (threadIdx.x == 0) task.partials->groups[blockIdx.x] = sum;
}

__global__ void __launch_bounds__(kThreads) FoldGroups(TaskView task, uint32_t partials) {
  const GroupSums sum = BlockSum(task.partials->groups, partials);
  if (threadIdx.x == 0) task.state->totals.groups = sum;
}

}  // namespace

absl::StatusOr<size_t> GroupScratchBytes(uint32_t ring_rows) {
  Carver carver;
  RECMETER_RETURN_IF_ERROR(GroupWork::Carve(carver, ring_rows, nullptr).status());
  return carver.bytes();
}

absl::Status EnqueueNumberGroups(const uint64_t* ring_groups, uint32_t rows, std::byte* scratch, cudaStream_t stream) {
  const uint32_t blocks = DivideUp(rows, kThreads);
  Carver carver(scratch);
  RECMETER_ASSIGN_OR_RETURN(GroupWork work, GroupWork::Carve(carver, rows, stream));
  ListGroups<<<blocks, kThreads, 0, stream>>>(ring_groups, rows, work.keys.Current(), work.places.Current());
  RECMETER_RETURN_IF_ERROR(Launched("ListGroups"));
  RECMETER_CUDA(work.SortByGroup());
  NumberGroups<<<blocks, kThreads, 0, stream>>>(work.keys.Current(), work.places.Current(), rows, work.numbers);
  return Launched("NumberGroups");
}

absl::Status EnqueueSumGroups(const TaskView& task, uint32_t ring_rows, std::byte* scratch, cudaStream_t stream) {
  const uint32_t blocks = DivideUp(ring_rows, kThreads);
  Carver carver(scratch);
  RECMETER_ASSIGN_OR_RETURN(GroupWork work, GroupWork::Carve(carver, ring_rows, stream));
  ListRows<<<blocks, kThreads, 0, stream>>>(task, work.numbers, ring_rows, work.keys.Current(),
                                            work.outcomes.Current());
  RECMETER_RETURN_IF_ERROR(Launched("ListRows"));
  RECMETER_CUDA(work.SortByGroupAndScore());
  RECMETER_CUDA(work.TotalRuns());
  RECMETER_CUDA(work.StackRuns());
  const uint32_t partials = std::min(blocks, kMaxChunks);
  SumGroupEnds<<<partials, kThreads, 0, stream>>>(task, work.keys.Current(), work.stacked, ring_rows);
  RECMETER_RETURN_IF_ERROR(Launched("SumGroupEnds"));
  FoldGroups<<<1, kThreads, 0, stream>>>(task, partials);
  return Launched("FoldGroups");
}

}  // namespace recmeter::gpu
