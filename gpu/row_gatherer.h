#pragma once

#include <cstdint>
#include <functional>

#include "absl/status/status.h"
#include "gpu/kernels/layout.h"
#include "gpu/runtime/device_context.h"
#include "gpu/tiles.h"
#include "metrics/batch.h"
#include "metrics/plan.h"

namespace recmeter::gpu {

// Copies one run's batches into pinned tiles, joining and cutting them into replays. If the plan needs whole
// batches, each is a replay of its own.
class RowGatherer {
 public:
  // Fills in the header of a replay, whose `rows` is set.
  using Describe = std::function<absl::Status(ReplayHeader&)>;
  // Enqueues the work on that replay, after its copy to the static buffer.
  using Launch = std::function<absl::Status()>;

  // `plan` must outlive it.
  RowGatherer(DeviceContext& context, const Plan& plan, Describe describe, Launch launch);
  ~RowGatherer() { Discard(); }
  RowGatherer(const RowGatherer&) = delete;
  RowGatherer& operator=(const RowGatherer&) = delete;

  // Sends off each replay that fills up. The batch must have passed CheckShape.
  absl::Status Add(const BatchView& batch);

  // Sends off the rows gathered, if there are any.
  absl::Status Flush();

  // Sends off a replay even if it has no rows.
  absl::Status Send();

  void Discard();

  // The most tiles in a replay: a power of two.
  uint32_t max_tiles() const { return max_tiles_; }
  uint32_t tile_bytes() const { return layout_.bytes; }
  uint32_t gathered_rows() const { return open_ == nullptr ? 0 : open_->rows; }

 private:
  absl::Status Open();
  Tiles OpenTiles() const;
  // Notes in the open header the tasks of which float32 would round those rows. Only the host can fold them.
  void NoteRounding(const BatchView& batch, int64_t first_row, uint32_t rows);

  DeviceContext& context_;
  Describe describe_;
  Launch launch_;
  const Plan& plan_;
  TileLayout layout_;
  uint32_t max_tiles_;
  bool needs_whole_batches_;
  TaskSet probabilities_{};
  ReplayHeader* open_ = nullptr;
};

}  // namespace recmeter::gpu
