#include "gpu/portion_results.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "gpu/kernels/sum_ranges.h"

namespace recmeter::gpu {

absl::Status PortionResults::Enqueue(const PortionPlan& plan, int64_t rows, const RunView& run, MemoryPool& pool,
                                     cudaStream_t stream) {
  if (plan.ranges.empty()) return absl::OkStatus();
  const size_t sum_count = plan.ranges.size() * task_count_;
  const size_t bytes =
      sum_count * sizeof(RowSums) + plan.ranges.size() * sizeof(RowRange) + plan.list.size() * sizeof(uint32_t);
  Buffer buffer;
  if (!spare_.empty()) {
    buffer = std::move(spare_.back());
    spare_.pop_back();
  }
  if (buffer.bytes < bytes) {
    // Freeing pinned memory waits for the device, so a buffer grows seldom.
    constexpr size_t kLeastBytes = 256 << 10;
    buffer.bytes = std::max(std::bit_ceil(bytes), kLeastBytes);
    absl::StatusOr<PinnedBuffer> grown = pool.AllocatePinned(buffer.bytes);
    if (!grown.ok()) return absl::IsResourceExhausted(grown.status()) ? absl::OkStatus() : grown.status();
    buffer.memory = *std::move(grown);
  }
  auto* const sums = reinterpret_cast<RowSums*>(buffer.memory.get());
  auto* const ranges = reinterpret_cast<RowRange*>(sums + sum_count);
  auto* const list = reinterpret_cast<uint32_t*>(std::ranges::copy(plan.ranges, ranges).out);
  std::ranges::copy(plan.list, list);
  in_flight_.push_back({rows, plan.portions, std::move(buffer)});
  return EnqueueSumRanges(run, ranges, static_cast<uint32_t>(plan.ranges.size()), list, sums, stream);
}

void PortionResults::Collect(int64_t rows) {
  for (; !in_flight_.empty() && in_flight_.front().rows <= rows; in_flight_.pop_front()) {
    Launch& launch = in_flight_.front();
    const auto* of_range = reinterpret_cast<const RowSums*>(launch.buffer.memory.get());
    for (const Portion& portion : launch.portions) {
      collected_.list.push_back(portion);
      collected_.sums.insert(collected_.sums.end(), of_range, of_range + task_count_);
      of_range += task_count_;
      RowSums* const own = &collected_.sums[collected_.sums.size() - task_count_];
      for (int64_t done = RowRange::kMostRows; done < portion.rows; done += RowRange::kMostRows) {
        for (size_t task = 0; task < task_count_; ++task) own[task] = own[task] + *of_range++;
      }
    }
    spare_.push_back(std::move(launch.buffer));
  }
}

Portions PortionResults::Take() { return std::exchange(collected_, {}); }

void PortionResults::Clear() {
  Collect(INT64_MAX);
  collected_ = {};
}

}  // namespace recmeter::gpu
