#pragma once

#include <cstdint>
#include <functional>
#include <memory>

#include "absl/status/status.h"
#include "gpu/runtime/device_context.h"
#include "gpu/runtime/layout.h"
#include "gpu/tiles.h"
#include "metrics/batch.h"
#include "metrics/plan.h"

namespace recmeter::gpu {

// Takes in one run's batches, joining and cutting them into replays. If the plan needs whole batches, each is a replay
// of its own. The device fetches the rows that it can, and the host copies the others into pinned tiles.
class RowGatherer {
 public:
  // Fills in the header of a replay, whose `rows` is set.
  using Describe = std::function<absl::Status(ReplayHeader&)>;
  // Enqueues the work on that replay, after its copy to the static buffer.
  using Launch = std::function<absl::Status()>;

  // `plan` must outlive it, and somebody must be holding its staging.
  RowGatherer(DeviceContext& context, const Plan& plan, Describe describe, Launch launch);
  ~RowGatherer() { Discard(); }
  RowGatherer(const RowGatherer&) = delete;
  RowGatherer& operator=(const RowGatherer&) = delete;

  // Sends off each replay that fills up. The batch must have passed CheckShape, and has been read on return.
  absl::Status Add(const BatchView& batch);

  // Sends off the rows gathered, if there are any.
  absl::Status Flush();

  // Sends off a replay even if it has no rows.
  absl::Status Send();

  void Discard();

  // Describe may call the first, if the tiles hold nothing but the tasks' rows. Launch then calls the second for every
  // task, before it enqueues work that reads that task's rows.
  void CopyByTask() { contents_.by_task = contents_.columns == 0; }
  absl::Status EnqueueCopy(TaskRange tasks) const;

  // The most tiles in a replay: a power of two.
  uint32_t max_tiles() const { return max_tiles_; }
  uint32_t tile_bytes() const { return layout_.bytes; }
  uint32_t gathered_rows() const { return open_ == nullptr ? 0 : open_->rows; }

 private:
  absl::Status Open();
  Tiles OpenTiles() const;
  absl::Status AddParts(const BatchView& batch);
  // These two put rows after those of the open replay. The first returns whether it could.
  absl::StatusOr<bool> EnqueueFetch(const BatchView& batch, int64_t first_row, uint32_t rows);
  void Stage(const BatchView& batch, int64_t first_row, uint32_t rows);
  // From here on, a task's probabilities are folded before they reach the open replay's tiles.
  void FoldEarly(size_t task);
  // Notes in the open header the tasks of which float32 would round those rows.
  void NoteRounding(const BatchView& batch, int64_t first_row, uint32_t rows);

  DeviceContext& context_;
  const std::shared_ptr<Staging> staging_;
  Describe describe_;
  Launch launch_;
  const Plan& plan_;
  TileLayout layout_;
  uint32_t max_tiles_;
  bool needs_whole_batches_;
  TaskSet probabilities_{};
  ReplayHeader* open_ = nullptr;

  // How the rows of the open replay have come.
  struct Contents {
    uint32_t staged_end = 0;  // The host has written no row from here on.
    uint32_t columns = 0;
    uint32_t longest_column = 0;
    size_t landed_bytes = 0;
    bool by_task = false;
  };
  Contents contents_;
};

}  // namespace recmeter::gpu
