#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "server/journal/records.h"

namespace recmeter::server {

void AddEntry(const Entry& entry, int64_t window_rows, RowHistory& history);

struct SegmentRange {
  uint64_t first = 0;
  uint64_t last = UINT64_MAX;
};

// Which training entries of a log count, and from which segment they must be read to rebuild the run, as it is or as it
// was at a checkpoint. It touches no file.
//
// A rebuild restores the lifetime state at the start of one segment and replays every entry from there on that no cut
// drops. So that state must hold no dropped entry, and a window's worth must follow it.
class Timeline {
 public:
  Timeline(int64_t window_rows, int64_t keep_checkpoints)
      : window_rows_(window_rows), keep_checkpoints_(keep_checkpoints) {}

  const RowHistory& history() const { return history_; }
  const Checkpoints& checkpoints() const { return checkpoints_; }
  const std::vector<Cut>& cuts() const { return cuts_; }
  const RowHistory& at_checkpoint() const { return at_checkpoint_; }
  const RowHistory& HistoryBefore(uint64_t segment) const { return borders_.at(segment); }

  // Told of each record of the newest segment, as it is written or read.
  void Note(uint64_t segment, const Record& record);
  void NoteOlderBorder(uint64_t segment, RowHistory history) { borders_[segment] = std::move(history); }

  // Fills in what the first record of `segment` says of the timeline.
  void Store(uint64_t segment, Record& record) const;

  bool Drops(uint64_t segment, const Entry& entry) const;

  // Nothing if the segments are gone. Without `place`, for the run as it is.
  std::optional<uint64_t> Start(std::optional<Checkpoint> place = std::nullopt) const;

  // The segments to replay for the lifetime state alone, at a place for which there is a Start.
  SegmentRange LifetimeSegments(const Checkpoint& place) const;

  // Why the run cannot be rewound to `checkpoint`, if it cannot. One that passes and has no Start is a saved one.
  absl::Status CheckRewind(const Checkpoint& checkpoint) const;

  // Says whether that was news. One that has expired or cannot be rewound to is not kept.
  bool Keep(const Checkpoint& checkpoint);

  void Forget(const Checkpoint& checkpoint) { checkpoints_.Forget(checkpoint); }

  // Expires the kept checkpoints that need a segment before `segment`, and returns them.
  std::vector<Checkpoint> GiveUpBefore(uint64_t segment);

  // The first place from `place` on that a rewind to any known checkpoint undoes.
  Checkpoint PastCheckpoints(const Checkpoint& place) const;

  // Adds a cut. The new histories follow with Rebuilt, which keeps the cut's checkpoint.
  void Rewind(const Cut& cut);
  void Rebuilt(RowHistory history, RowHistory at_checkpoint);

  uint64_t OldestSegment() const { return borders_.begin()->first; }
  void ForgetBefore(uint64_t segment);

 private:
  bool HoldsDroppedEntries(uint64_t segment, const RowHistory& history) const;

  int64_t window_rows_;
  int64_t keep_checkpoints_;
  RowHistory history_;
  std::map<uint64_t, RowHistory> borders_;  // At the start of each segment.
  std::vector<Cut> cuts_;
  RowHistory at_checkpoint_;
  Checkpoints checkpoints_;
};

}  // namespace recmeter::server
