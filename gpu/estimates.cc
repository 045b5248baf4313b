// CUB needs a CUDA context to say how much scratch memory it takes, so these go by what it takes per row.

#include <algorithm>
#include <bit>
#include <numeric>

#include "gpu/gpu_engine.h"
#include "gpu/gpu_evaluation.h"
#include "gpu/passes.h"
#include "gpu/run_memory.h"
#include "metrics/accumulator_set.h"

namespace recmeter::gpu {
namespace {

constexpr int64_t kWindowSortRowBytes = 13;
constexpr int64_t kEvaluationSortRowBytes = 25;
constexpr int64_t kGroupRowBytes = 62;
// The most that the passes over an accumulator set take, per row of the window or of a replay.
constexpr int64_t kAccumulatorRowBytes = 128;
// For saving a histogram, and whatever does not grow with the rows.
constexpr int64_t kLeastScratchBytes = 26 << 20;

int64_t HeldBytes(const Plan& plan, int64_t rows) {
  const size_t bytes = RunMemory::Bytes(plan, static_cast<uint32_t>(rows));
  if (plan.accumulators.empty()) return static_cast<int64_t>(bytes);
  const std::vector<size_t> arrays = AccumulatorSet::ArrayBytes(plan, static_cast<uint32_t>(rows));
  return static_cast<int64_t>(std::accumulate(arrays.begin(), arrays.end(), bytes)) +
         kAccumulatorRowBytes * plan.ReplayRows();
}

int64_t StagingBytes(const Plan& plan) { return HasWideTiles(plan) ? int64_t{kWideTileBytes} + (1 << 20) : 0; }

int64_t ScratchBytes(const Plan& plan, int64_t sort_row_bytes, int64_t rows) {
  const bool sorts = std::ranges::any_of(plan.accumulators, SortsAllRows);
  const int64_t row_bytes = sorts ? kAccumulatorRowBytes : plan.HasGroupedAuc() ? kGroupRowBytes : sort_row_bytes;
  return std::max(row_bytes * rows, kLeastScratchBytes);
}

}  // namespace

int64_t EstimateWindowBytes(const Plan& plan) {
  const uint32_t tiles = std::min(plan.ReplayRows() / kTileRows,
                                  std::bit_ceil(DivideUp(static_cast<uint32_t>(plan.window_rows), kTileRows)));
  const auto delta_bytes = static_cast<int64_t>(DeltaScratchBytes(static_cast<uint32_t>(plan.tasks.size()), tiles));
  const int64_t pass_bytes = ScratchBytes(plan, kWindowSortRowBytes, plan.window_rows);
  const int64_t replay_bytes = std::max({kWindowSortRowBytes * plan.window_rows, kLeastScratchBytes, delta_bytes});
  return HeldBytes(plan, plan.window_rows) + StagingBytes(plan) +
         (HasLongFullPass(plan) ? pass_bytes + replay_bytes : std::max(pass_bytes, replay_bytes));
}

int64_t EstimateEvaluationBytes(const Plan& plan, int64_t rows) {
  const Plan own = plan.ForEvaluation();
  rows = std::min(rows, own.window_rows);
  // The last growth may have come just before the last row, and had the earlier memory beside it.
  const int64_t capacity = std::min(std::max(2 * rows, kFirstCapacityRows), own.window_rows);
  return HeldBytes(own, capacity) + StagingBytes(own) +
         std::max(HeldBytes(own, rows), ScratchBytes(own, kEvaluationSortRowBytes, rows));
}

}  // namespace recmeter::gpu
