#pragma once

// The stages of a replay. Each covers every task of `run` in one launch unless it takes a single task. None allocates,
// synchronises or reads a device value on the host, so all are safe to capture.
//
// `tiles` is the most tiles that the header will ever announce to that launch.

#include <cuda_runtime_api.h>

#include <cstddef>
#include <cstdint>
#include <span>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "gpu/runtime/layout.h"
#include "metrics/lifetime_state.h"

namespace recmeter::gpu {

// Whether this build has code that the current device can run.
absl::Status CheckKernelsLoad();

// Rows in the order of their rank keys. Task `t` has its own `stride` entries.
struct SortedRows {
  uint32_t* keys;
  Outcome* outcomes;
  uint32_t stride;

  SortedRows From(uint32_t task) const {
    return {keys + size_t{task} * stride, outcomes + size_t{task} * stride, stride};
  }
};

// Writes the `columns` FetchedColumns that precede `header` to the tiles that follow it. None has more than
// `most_rows`.
absl::Status EnqueueConvertColumns(ReplayHeader* header, uint32_t tile_bytes, uint32_t columns, uint32_t most_rows,
                                   cudaStream_t stream);

// Puts the staged rows in the ring.
absl::Status EnqueueStoreRows(const RunView& run, uint32_t tiles, cudaStream_t stream);

// A tile's entering and leaving rows.
inline constexpr uint32_t kTileEntries = 2 * kTileRows;

struct DeltaScratch {
  SortedRows tiles;
  SortedRows merged[2];  // Merges write to them in turn.

  DeltaScratch From(uint32_t task) const { return {tiles.From(task), {merged[0].From(task), merged[1].From(task)}}; }
};

DeltaScratch CarveDelta(Carver& carver, uint32_t task_count, uint32_t tiles);

// Puts the staged rows in the ring, and sorts them, tile by tile, with the rows that they push out. There must be no
// more of them than the ring holds, and `out` must be for a power of two of tiles.
absl::Status EnqueueExchangeRows(const RunView& run, SortedRows out, cudaStream_t stream);

// Merges the tiles that EnqueueExchangeRows sorted into one delta, which stays in `scratch`. So do they.
absl::StatusOr<SortedRows> EnqueueMergeTiles(const RunView& run, DeltaScratch scratch, cudaStream_t stream);

absl::StatusOr<size_t> RingSortScratchBytes(uint32_t ring_rows, size_t spare_bytes);

// Sorts one task's whole ring into `scratch`. It works in `spare` too, if that is large enough to help.
absl::StatusOr<SortedRows> EnqueueSortRing(const TaskView& task, uint32_t ring_rows, std::byte* scratch,
                                           std::span<std::byte> spare, cudaStream_t stream);

// Weighs the ordered pairs among the rows of the header's level, and writes that level if the run has levels. Returns
// how many partial sums that leaves per task.
absl::StatusOr<uint32_t> EnqueueWriteLevel(const RunView& run, SortedRows rows, cudaStream_t stream);

// It reads neither the header nor the tiles.
absl::Status EnqueueMergeLevels(const RunView& run, const LevelMerge& merge, cudaStream_t stream);

// How many partial sums each task has.
struct PairPartials {
  uint32_t own = 0;
  uint32_t cross = 0;
};

// Of the header's earlier levels, which need not reach `end`.
struct LevelRange {
  uint32_t begin;
  uint32_t end;
};

// Weighs the ordered pairs between `delta`, of which each tile at least is sorted, and those levels. At most twice in a
// replay.
absl::Status EnqueueCountCrossPairs(const RunView& run, SortedRows delta, LevelRange levels, PairPartials& partials,
                                    cudaStream_t stream);

// Sums the staged rows, and adds them to the lifetime histogram.
absl::Status EnqueueSumEnteringRows(const RunView& run, uint32_t tiles, cudaStream_t stream);

// After that, and once the rows are in the ring: adds their sums to the lifetime's, and sums again the parts of the
// ring that they changed.
absl::Status EnqueueUpdateSums(const RunView& run, uint32_t tiles, cudaStream_t stream);

// Adds the partial pair sums to the state, which a base replaces, and copies the state to the header's result slot.
absl::Status EnqueuePublish(const RunView& run, PairPartials partials, cudaStream_t stream);

// Sums the lifetime histogram into the state.
absl::Status EnqueueSumHistogram(const RunView& run, cudaStream_t stream);

// Scratch memory for the buckets of one histogram that hold rows.
struct PackedHistogram {
  SavedBucket* buckets;
  uint32_t* count;
  std::byte* temporary;
  size_t temporary_bytes;
};

absl::StatusOr<PackedHistogram> CarvePackedHistogram(Carver& carver);

absl::Status EnqueuePackHistogram(const TaskView& task, PackedHistogram packed, cudaStream_t stream);

// Replaces the task's histogram by `buckets`, which are in device memory.
absl::Status EnqueueUnpackHistogram(const TaskView& task, const SavedBucket* buckets, uint32_t count,
                                    cudaStream_t stream);

absl::StatusOr<size_t> GroupScratchBytes(uint32_t ring_rows);

// Gives each row of the ring a small number that stands for its grouping key. They stay in `scratch`.
absl::Status EnqueueNumberGroups(const uint64_t* ring_groups, uint32_t rows, std::byte* scratch, cudaStream_t stream);

// Sums the AUCs of one task's groups into its state, after EnqueueNumberGroups.
absl::Status EnqueueSumGroups(const TaskView& task, uint32_t ring_rows, std::byte* scratch, cudaStream_t stream);

}  // namespace recmeter::gpu
