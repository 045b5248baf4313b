#pragma once

// How a run lies in device memory. Shared by the kernels and the host code that feeds them.

#include <cstddef>
#include <cstdint>

#include "metrics/carver.h"
#include "metrics/plan.h"
#include "metrics/totals.h"

namespace recmeter::gpu {

// Rows are staged in tiles. A tile has each task's predictions, labels and weights, then any grouping keys, inputs and
// multiclass scores, so a replay's input is one contiguous range however many batches it joins.
inline constexpr uint32_t kTileRows = 1024;
inline constexpr uint32_t kMaxReplayTiles = 256;
inline constexpr size_t kTaskTileBytes = size_t{3} * kTileRows * sizeof(float);
inline constexpr size_t kKeyTileBytes = kTileRows * sizeof(uint64_t);

// The size of a run's tiles, and where in each its inputs and its scores begin. A row's scores are side by side.
struct TileLayout {
  uint32_t bytes;
  uint32_t inputs;
  uint32_t scores;
};

// The ring's sums are kept per block, and per span of blocks.
inline constexpr uint32_t kBlockRows = 1024;
inline constexpr uint32_t kSpanBlocks = 256;

// A level is a list of rank keys in order, with the running mass at each. The base holds the window as it was at the
// last rebuild. Each replay since has added a delta: its entering rows, and its leaving rows with negative weight.
// Levels of like size are merged, kMergeWays at a time.
inline constexpr uint32_t kMaxLevels = 64;
inline constexpr uint32_t kMergeWays = 4;

// For searching, every 16th key of a level is copied to its samples of depth 1, every 16th of those to depth 2, and so
// on.
inline constexpr uint32_t kSampleBits = 4;
inline constexpr uint32_t kSampleStride = 1U << kSampleBits;
inline constexpr uint32_t kSampleDepths = 31 / kSampleBits;

// Where a level lies in each task's `level_keys` and `level_mass`.
struct Extent {
  uint32_t begin;
  uint32_t entries;

  bool operator==(const Extent&) const = default;
};

// Nothing is merged if the target has no entries. Otherwise every source has some.
struct LevelMerge {
  Extent sources[kMergeWays];
  Extent target;
};

// The most blocks that share one task's reduction.
inline constexpr uint32_t kMaxChunks = 1024;
inline constexpr uint32_t kMaxPairBlocks = 4096;
inline constexpr uint32_t kHistogramBlocks = 256;

struct DeviceTask {
  TaskTotals totals;
  // The mass of the base and of every row that has entered since. The rounding in the ordered pairs scales with it.
  Mass gross;
};

struct TaskSet {
  uint32_t words[kMaxTasks / 32];

  RECMETER_HOST_DEVICE bool Has(size_t task) const { return (words[task / 32] >> task % 32 & 1) != 0; }
  void Add(size_t task) { words[task / 32] |= 1U << task % 32; }
  void Remove(size_t task) { words[task / 32] &= ~(1U << task % 32); }
};

// All that differs between replays, apart from the rows. It comes before them in the static input buffer.
struct alignas(256) ReplayHeader {
  DeviceTask* results;  // A pinned slot with room for every task.
  uint32_t rows;
  uint32_t ring_position;  // Where the first row goes.
  Extent level;            // The one that this replay writes. It is a base if there is no earlier one.
  LevelMerge merge;        // Of earlier levels. Later replays search its target in their place.
  TaskSet unfolded;        // Their probabilities are staged as they came, and the device folds them.
  TaskSet rounded;         // Some of their predictions have lost digits.
  uint32_t earlier_count;
  Extent earlier[kMaxLevels];
};

struct EnteringSums {
  BlockTotals totals;
  InvalidRows invalid_rows;
};

// What the blocks of one kernel leave for the next to add up, in a fixed order.
struct TaskPartials {
  EnteringSums entering[kMaxReplayTiles];
  Mass chunks[kMaxChunks];
  double own_pairs[kMaxPairBlocks];
  double cross_pairs[kMaxPairBlocks];
  HistogramSums histogram[kHistogramBlocks];
  GroupSums groups[kMaxChunks];
};

// One task's device memory. What its plan does not need is null.
struct TaskView {
  TaskKind kind;
  DeviceTask* state;
  TaskPartials* partials;
  // The rows. Ignored rows and unused places have kIgnoredKey and no weight.
  uint32_t* ring_keys;
  Outcome* ring_outcomes;
  BlockTotals* block_sums;
  BlockTotals* span_sums;
  uint32_t* level_keys;
  uint32_t* level_samples[kSampleDepths];  // An evaluation has none.
  Mass* level_mass;                        // Summed from the start of the entry's level, the entry included.
  Mass* bucket_mass;
  uint32_t* bucket_marks;
};

// What a kernel needs to know of a run. The pointers are the device's.
struct RunView {
  const ReplayHeader* header;  // The tiles follow it.
  uint32_t tile_bytes;
  const TaskView* tasks;
  uint32_t task_count;
  uint32_t ring_rows;
  uint64_t* ring_groups;

  // Narrows the view to one task, for the kernels that do not read the tiles.
  RunView Only(uint32_t task) const {
    RunView view = *this;
    view.tasks += task;
    view.task_count = 1;
    return view;
  }
};

}  // namespace recmeter::gpu
