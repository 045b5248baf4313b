#pragma once

// How a run lies in device memory. Shared by the kernels and the host code that feeds them.

#include <cstddef>
#include <cstdint>

#include "metrics/batch.h"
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

// A level is a list of rows in the order of their rank keys. The base holds the window as it was at the last rebuild.
// Each replay since has added a delta: its entering rows, and its leaving rows with negative weight.
// Levels of like size are merged, kMergeWays at a time.
inline constexpr uint32_t kMaxLevels = 64;
inline constexpr uint32_t kMergeWays = 4;

// A level's entries lie in nodes of one cache line, so a search reads one line for its key's rank and the mass below
// it. Only one entry in nine has a running mass, from which no other is more than four away.
inline constexpr uint32_t kHalfEntries = 4;
inline constexpr uint32_t kNodeEntries = 2 * kHalfEntries + 1;

struct Node {
  Mass middle;  // Summed from the start of the level through this node's first kHalfEntries.
  uint32_t keys[kNodeEntries];
  uint32_t unused;
  Outcome last_outcome;  // Apart, so that the others can be loaded 16 bytes at a time.
  Outcome outcomes[kNodeEntries - 1];
};
static_assert(sizeof(Node) == 128);

// A level ends with ignored entries, at least one.
RECMETER_HOST_DEVICE constexpr uint32_t NodesFor(uint32_t entries) {
  return entries == 0 ? 0 : entries / kNodeEntries + 1;
}

// For searching, the last key of each node is copied to the samples of depth 0, every 16th of those to depth 1, and so
// on.
inline constexpr uint32_t kSampleBits = 4;
inline constexpr uint32_t kSampleStride = 1U << kSampleBits;
inline constexpr uint32_t kSampleDepths = 28 / kSampleBits;

// Where a level lies in each task's `nodes`.
struct Extent {
  uint32_t begin;  // Its first node.
  uint32_t entries;

  RECMETER_HOST_DEVICE uint32_t Nodes() const { return NodesFor(entries); }
  bool operator==(const Extent&) const = default;
};

// Nothing is merged if the target has no entries, as in a warm-up. Otherwise every source has some.
struct LevelMerge {
  Extent sources[kMergeWays];
  Extent target;
};

// A place in a merge's target: how many entries of each source come before it, and their mass. See merge_levels.cu.
struct MergeCut {
  uint32_t counts[kMergeWays];
  Mass mass;
};

inline constexpr uint32_t kSplitterStride = 128;
inline constexpr uint32_t kCutSplitters = 13;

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
  TaskSet unfolded;        // Their probabilities are staged as they came, and the device folds them.
  TaskSet rounded;         // Some of their predictions have lost digits.
  uint32_t earlier_count;
  Extent earlier[kMaxLevels];
};

enum class ColumnUse : uint8_t {
  kFloats,
  kWidePredictions,  // Floats that keep the digits that folding can, and are noted if they lose any.
  kKeys,
  kReals,  // An input that is not of integers.
};

// Rows of one column that the device has fetched as they were sent, and where in the tiles they belong. A replay's lie
// before its header, the first one nearest.
struct FetchedColumn {
  const std::byte* values;  // If null, each is 1.
  uint32_t rows;
  uint32_t place;        // Of the first, among the replay's rows.
  uint32_t tile_offset;  // Where the column begins in each tile, in bytes.
  Dtype dtype;
  ColumnUse use;
  bool is_probability;
  uint16_t task;
};
static_assert(kMaxTasks <= 1 << 16);

// Describes some rows: the mass of those with the highest key, and that of the others.
struct RankedMass {
  Mass below;
  Mass top;
  uint32_t top_key;
};

struct EnteringSums {
  BlockTotals totals;
  InvalidRows invalid_rows;
};

// What the blocks of one kernel leave for the next to add up, in a fixed order.
struct TaskPartials {
  EnteringSums entering[kMaxReplayTiles];
  RankedMass chunks[kMaxChunks];
  double own_pairs[kMaxChunks];
  double cross_pairs[kMaxPairBlocks];
  HistogramSums histogram[kHistogramBlocks];
  GroupSums groups[kMaxChunks];
};

// One task's device memory. What its plan does not need is null.
struct TaskView {
  TaskKind kind;
  bool auc;
  DeviceTask* state;
  TaskPartials* partials;
  // The rows. Ignored rows and unused places have kIgnoredKey and no weight.
  uint32_t* ring_keys;
  Outcome* ring_outcomes;
  BlockTotals* block_sums;
  BlockTotals* span_sums;
  Node* nodes;  // An evaluation has no levels.
  uint32_t* samples[kSampleDepths];
  MergeCut* cuts;
  Mass* bucket_mass;
  uint32_t* bucket_marks;
};

struct TaskRange {
  uint32_t first;
  uint32_t count;
};

// What a kernel needs to know of a run. The pointers are the device's.
struct RunView {
  const ReplayHeader* header;  // The tiles follow it.
  uint32_t tile_bytes;
  const TaskView* tasks;
  uint32_t task_count;
  uint32_t first_task;  // Its number in the header and the tiles.
  uint32_t ring_rows;
  uint64_t* ring_groups;

  // Narrows the view to some tasks. It must not be used to read grouping keys from the tiles.
  RunView Only(TaskRange range) const {
    RunView view = *this;
    view.tasks += range.first;
    view.first_task += range.first;
    view.task_count = range.count;
    return view;
  }
};

// Consecutive rows of a replay, or those that consecutive places of its list name.
struct RowRange {
  // One block of threads sums a range, and a portion has as many as it takes.
  static constexpr uint32_t kMostRows = 2048;

  uint32_t begin;
  uint32_t rows;
  uint32_t is_listed;
};

}  // namespace recmeter::gpu
