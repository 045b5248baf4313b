#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "server/journal/records.h"
#include "server/journal/segment_sizing.h"
#include "server/journal/timeline.h"
#include "server/storage/segment_log.h"

namespace recmeter::server {

// A run's records in its log. Without a data folder it keeps nothing, and everything counts as synced at once. Used
// from the worker thread only.
class Journal {
 public:
  using Synced = std::function<void(const absl::Status&)>;
  using EntryReader = std::function<absl::Status(const Entry&, const std::vector<BatchView>& parts)>;
  using RawEntryReader = std::function<absl::Status(const Entry&, const RawRecord&)>;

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
  // Another change may use the room that batches must leave. It writes little, and `more_bytes`.
  absl::Status CheckRoomForChange(int64_t more_bytes = 0) const;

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
  const StorageOptions& options() const { return folder_->options(); }

  // For batches, once the files that any run has let go of are gone. It may be negative. A file that is deleted
  // meanwhile counts twice rather than not at all.
  int64_t Room() const;
  uint64_t Segment() const { return stored() ? log_->End().segment : 0; }
  SegmentSizing Sizing() const;
  bool SegmentIsFull() const { return IsFull(Sizing()); }
  bool SegmentHasEntries() const;
  // About what the next segment's opening will take.
  int64_t opening_bytes() const { return opening_bytes_; }
  // Since the run was loaded.
  int64_t written_bytes() const { return written_bytes_; }

  struct Opening {
    Record state;  // The whole run.
    LifetimeState lifetime;
    Timeline timeline;      // It becomes the journal's.
    Time begun;             // When work on it began.
    bool can_wait = false;  // The only reason for it is that the segment was full.
  };

  // Starts the next segment. On error nothing changes. One that can wait is CANCELLED if it is too large to be worth
  // it yet.
  absl::Status BeginSegment(Opening opening);

  // Writes its opening records.
  absl::StatusOr<std::unique_ptr<ExtractWriter>> BeginExtract(const RowHistory& history, std::string_view lifetime);

  // Makes the log consist of the stretches of `timeline`, whose last is the newest segment, and lets go of other files.
  void Adopt(const Timeline& timeline, bool is_tidy = false);
  // Lets go of the files that the timeline does not name.
  void KeepOnlyStretches();
  // Waits for the disk if files of more than `most_bytes` have been let go of but are still there.
  void WaitForDrops(int64_t most_bytes) { Fail(log_->WaitForDrops(most_bytes)); }
  // Waits until those of every run are gone.
  void WaitForAllDrops();

  // Gives `restore` the records of the newest segment, after SegmentLog::Recover has returned `oldest`.
  absl::Status Load(uint64_t oldest, const std::function<absl::Status(const Record&)>& restore);

  // The rest let other runs go on while they read. These three are of the start of a stretch that is no hole.
  absl::StatusOr<RowHistory> ReadHistory(const Stretch& stretch) const;
  absl::StatusOr<std::string> ReadEncodedLifetime(const Stretch& stretch) const;
  absl::StatusOr<LifetimeState> ReadLifetime(const Stretch& stretch) const;

  absl::Status ReadStretch(const Stretch& stretch, const RawEntryReader& read) const;

  // The entries of evaluations from that segment on, as far as the log still has them.
  absl::Status ReadEvaluationEntries(uint64_t first_segment, const EntryReader& read) const;

 private:
  struct Waiter {
    LogPosition position;
    Synced done;
  };

  bool IsFull(const SegmentSizing& sizing) const;
  int64_t FreeBytes() const;
  // For batches right now, on a disk with so much free. It may be negative.
  int64_t RoomNow(int64_t free_bytes) const;
  absl::StatusOr<Record> ReadBorder(SegmentReader& reader) const;
  absl::Status CheckFiles() const;

  const RunDescription run_;
  DataFolder* const folder_;
  SegmentLog* const log_;
  const Limits& limits_;
  Timeline timeline_;
  absl::Status failure_;
  std::deque<Waiter> waiters_;
  int64_t segment_bytes_ = 0;  // After the opening records.
  int64_t opening_bytes_ = 0;
  Time young_until_;  // A segment this young would cost more time than it saves disk.
  int64_t written_bytes_ = 0;
  int64_t room_ = INT64_MAX;  // At the last batch.
};

}  // namespace recmeter::server
