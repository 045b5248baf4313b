#pragma once

#include <algorithm>
#include <bit>
#include <compare>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "metrics/accumulator.h"
#include "metrics/row.h"

namespace recmeter {

// Row positions fit 32 bits with room to spare.
inline constexpr int64_t kMaxWindowRows = 1'000'000'000;
inline constexpr int64_t kDefaultWindowRows = 10'000'000;
inline constexpr int kMaxTasks = 4096;
inline constexpr uint32_t kMaxClasses = 256;
inline constexpr size_t kMaxAccumulators = 65'536;

// The most that an engine takes in at once. Rows so wide that kLeastReplayRows of them pass kMaxReplayBytes come in
// replays of that many.
inline constexpr uint32_t kLeastReplayRows = 1024;
inline constexpr uint32_t kMaxRowBytes = 64 << 10;
inline constexpr uint32_t kMaxReplayRows = 1 << 18;
inline constexpr uint32_t kMaxReplayBytes = 16 << 20;

// What an engine computes for one task. The additive sums are always on.
struct TaskPlan {
  TaskKind kind = TaskKind::kProbability;
  bool auc = true;  // Of the window and the lifetime.
  bool grouped_auc = false;
  uint32_t classes = 0;
  std::optional<double> positive_label;
  bool graded = false;         // Every metric takes any finite label.
  bool rounds_scores = false;  // A wider prediction counts as the nearest float32.

  // How many a multiclass row has. 0 for the other kinds.
  uint32_t Scores() const { return kind == TaskKind::kMulticlass ? classes : 0; }
};

// A named column that the tasks share.
struct InputPlan {
  std::string name;
  bool integer = false;
  bool session = false;

  auto operator<=>(const InputPlan&) const = default;
};

// What an engine computes for a run.
struct Plan {
  std::vector<TaskPlan> tasks;  // 1 to kMaxTasks.
  int64_t window_rows = 0;      // 1 to kMaxWindowRows. For an evaluation, the most rows it may grow to.
  bool keeps_keys = false;      // Even without grouped AUC.
  std::vector<Accumulator> accumulators;
  std::vector<InputPlan> inputs;  // One name may come several times, for different uses.
  bool voids_invalid = false;     // See voiding.h.
  // A window is read again and again. An evaluation is usually read once, and has no lifetime beyond its rows.
  bool is_evaluation = false;
  // Further integer columns, each a hash of these inputs' values. No batch has them; ReadShared derives them.
  std::vector<std::vector<int32_t>> crosses;
  // The shared columns that the run is sliced by. A slice is a place in this list and a value of that column.
  std::vector<int32_t> slice_columns;
  // The most that the host keeps beside the engine for each row of a window. See queries/layer.h.
  int64_t query_row_bytes = 0;

  // The inputs and then the crosses, as an accumulator numbers them.
  size_t SharedColumns() const { return inputs.size() + crosses.size(); }

  // What an engine opens an evaluation with.
  Plan ForEvaluation() const {
    Plan plan = *this;
    plan.is_evaluation = true;
    for (Accumulator& one : plan.accumulators) {
      if ((one.flags & kGlobalIds) != 0) one.flags = (one.flags & ~kJoinsBatches) | kWholePass;
    }
    return plan;
  }

  bool HasGroupedAuc() const { return std::ranges::any_of(tasks, &TaskPlan::grouped_auc); }

  // Whether batches must carry grouping keys. If not, an engine disregards them.
  bool NeedsKeys() const { return keeps_keys || HasGroupedAuc(); }

  // If so, an engine joins no batches, and cuts one only after each ReplayRows().
  bool NeedsWholeBatches() const {
    return std::ranges::any_of(accumulators, [](const auto& one) { return FamilyOf(one.recipe) == Family::kPerBatch; });
  }

  // Whether such a cut would change a value. If so, no batch may have more rows.
  bool LimitsBatches() const {
    return std::ranges::any_of(accumulators, [](const Accumulator& one) {
      return FamilyOf(one.recipe) == Family::kPerBatch && (one.flags & (kJoinsBatches | kWholePass)) == 0;
    });
  }

  // As an engine holds it, with room for a grouping key.
  size_t RowBytes() const {
    size_t bytes = (1 + SharedColumns()) * sizeof(uint64_t);
    for (const TaskPlan& task : tasks) bytes += sizeof(Row) + task.Scores() * sizeof(float);
    return bytes;
  }

  // A power of two.
  uint32_t ReplayRows() const {
    return std::clamp(std::bit_floor(static_cast<uint32_t>(kMaxReplayBytes / RowBytes())), kLeastReplayRows,
                      kMaxReplayRows);
  }
};

}  // namespace recmeter
