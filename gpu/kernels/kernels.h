#pragma once

// The stages of a replay. Each covers every task of `run` in one launch unless it takes a single task. None allocates,
// synchronises or reads a device value on the host, so all are safe to capture.
//
// `tiles` is the most tiles that the header will ever announce to that launch.

#include <cuda_runtime_api.h>

#include <cstddef>
#include <cstdint>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "gpu/kernels/layout.h"
#include "metrics/lifetime_state.h"

namespace recmeter::gpu {

// Whether this build has code that the current device can run.
absl::Status CheckKernelsLoad();

// Rows in the order of their rank keys. Task `t` has its own `stride` entries.
struct SortedRows {
  uint32_t* keys;
  Outcome* outcomes;
  uint32_t stride;
};

// Puts the staged rows in the ring.
absl::Status EnqueueStoreRows(const RunView& run, uint32_t tiles, cudaStream_t stream);

size_t DeltaScratchBytes(uint32_t task_count, uint32_t tiles);

// Puts the staged rows in the ring, and sorts them, tile by tile, with the rows that they push out. There must be no
// more of them than the ring holds, and `tiles` must be a power of two.
absl::Status EnqueueExchangeRows(const RunView& run, uint32_t tiles, std::byte* scratch, cudaStream_t stream);

// Merges the tiles that EnqueueExchangeRows sorted into one delta, which stays in `scratch`.
absl::StatusOr<SortedRows> EnqueueMergeTiles(const RunView& run, uint32_t tiles, std::byte* scratch,
                                             cudaStream_t stream);

absl::StatusOr<size_t> RingSortScratchBytes(uint32_t ring_rows);

// Sorts one task's whole ring. The keys land in its levels and the outcomes in `scratch`.
absl::StatusOr<SortedRows> EnqueueSortRing(const TaskView& task, uint32_t ring_rows, std::byte* scratch,
                                           cudaStream_t stream);

// Writes the header's level from `rows`, of which there are at most `entries`.
absl::Status EnqueueWriteLevel(const RunView& run, SortedRows rows, uint32_t entries, cudaStream_t stream);

// Does the header's merge, if it has one.
absl::Status EnqueueMergeLevels(const RunView& run, cudaStream_t stream);

// Weighs the ordered pairs within the header's level, once it is written. Returns how many partial sums that leaves per
// task.
absl::StatusOr<uint32_t> EnqueueCountOwnPairs(const RunView& run, uint32_t entries, cudaStream_t stream);

// Likewise for the pairs between `delta` and the earlier levels. It does not read the header's level.
absl::StatusOr<uint32_t> EnqueueCountCrossPairs(const RunView& run, SortedRows delta, cudaStream_t stream);

// Adds the staged rows to the lifetime sums and histogram, and sums again the parts of the ring that they changed.
absl::Status EnqueueUpdateSums(const RunView& run, uint32_t tiles, cudaStream_t stream);

struct PairPartials {
  uint32_t own = 0;
  uint32_t cross = 0;
};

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
