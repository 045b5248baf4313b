#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <optional>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "server/journal/records.h"
#include "server/journal/timeline.h"
#include "server/storage/segment_log.h"

namespace recmeter::server {

// A run's records in its log. Without a data folder it keeps nothing, and everything counts as synced at once. Used
// from the worker thread only.
class Journal {
 public:
  using Synced = std::function<void(const absl::Status&)>;
  using EntryReader = std::function<absl::Status(uint64_t segment, const Entry&, const std::vector<BatchView>& parts)>;

  // `folder` and `log` are both null or both outlive it.
  Journal(RunDescription run, DataFolder* folder, SegmentLog* log, const Limits& limits);

  bool stored() const { return log_ != nullptr; }

  // Once it is set, the run in memory is no longer the run on disk. Nothing more may be written or shown, and the run
  // has to be loaded again.
  const absl::Status& failure() const { return failure_; }
  void Fail(const absl::Status& reason) { failure_.Update(reason); }

  // Says whether it worked.
  bool Write(const Record& record, std::vector<std::string_view> payload = {});

  // RESOURCE_EXHAUSTED if the disk, or the daemon's share of it, has no room for a batch.
  absl::Status CheckRoomForBatch(int64_t bytes);
  // A smaller change may use the room that batches must leave.
  absl::Status CheckRoomForChange() const;

  // Calls `done` once all that is written is synced, or with the reason why it will not be.
  void AfterSync(Synced done);
  // The same, and brings the sync forward.
  void AfterSyncSoon(Synced done);
  void Hurry();
  // Takes in what the sync thread has done.
  void Advance();
  void Abandon(const absl::Status& reason);

  // The rest is for a stored run only.

  Timeline& timeline() { return timeline_; }
  const Timeline& timeline() const { return timeline_; }
  SegmentLog& log() const { return *log_; }

  // For batches. It may be negative.
  int64_t Room() const { return Room(FreeBytes()); }
  uint64_t Segment() const { return stored() ? log_->End().segment : 0; }
  // Disk comes back only in whole segments, so they get smaller as room runs out.
  bool SegmentIsFull() const;
  bool SegmentHasEntries() const { return segment_has_entries_; }

  // Starts the next segment. `state` is the whole run, and `timeline` becomes the journal's. On error nothing changes.
  absl::Status BeginSegment(Record state, const LifetimeState& lifetime, Timeline timeline);

  // The first segment, up to `needed`, that the window or a kept checkpoint needs. Some more stay for `likely`
  // checkpoints, which may yet be announced.
  uint64_t FirstSegmentInUse(uint64_t needed, const std::vector<Checkpoint>& likely) const;

  // The first segment to keep if `bytes` are to fit, whatever checkpoints need those before it. Nothing if that would
  // take `needed` or a segment of the window.
  std::optional<uint64_t> FirstSegmentWithRoomFor(int64_t bytes, uint64_t needed) const;
  void DropBefore(uint64_t segment);
  // Waits for the disk if segments have been let go of but are still there.
  void WaitForDrops() { Fail(log_->WaitForDrops()); }

  // A rewound log lets go of nothing until a new window has been written. This is about how much that takes.
  int64_t BytesToResume() const;

  // Gives `restore` the records of the newest segment, after SegmentLog::Recover has returned `oldest`.
  absl::Status Load(uint64_t oldest, const std::function<absl::Status(const Record&)>& restore);

  absl::StatusOr<LifetimeState> ReadLifetime(uint64_t segment) const;

  // Every entry of those segments.
  absl::Status ReadEntries(SegmentRange segments, const EntryReader& read) const;

 private:
  struct Waiter {
    LogPosition position;
    Synced done;
  };

  int64_t OpeningBytes() const { return log_->End().offset - segment_bytes_; }
  int64_t FreeBytes() const;
  // For batches, on a disk with so much free. It may be negative.
  int64_t Room(int64_t free_bytes) const;
  absl::StatusOr<Record> ReadBorder(SegmentReader& reader) const;

  const RunDescription run_;
  DataFolder* const folder_;
  SegmentLog* const log_;
  const Limits& limits_;
  Timeline timeline_;
  absl::Status failure_;
  std::deque<Waiter> waiters_;
  int64_t segment_bytes_ = 0;  // After the opening records.
  bool segment_has_entries_ = false;
  // Of the training batches since the run was loaded.
  int64_t training_bytes_ = 0;
  int64_t training_rows_ = 0;
  int64_t room_ = INT64_MAX;  // At the last batch.
};

}  // namespace recmeter::server
