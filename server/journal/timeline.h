#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "server/journal/records.h"

namespace recmeter::server {

void AddEntry(const Entry& entry, int64_t window_rows, RowHistory& history);
// `bytes` are those of its record.
void AddEntry(const Entry& entry, int64_t bytes, Stretch& stretch);

// One without entries or a file, at the border that `history` describes.
Stretch StretchAfter(const RowHistory& history, uint64_t segment);

// The cut of a rewind that some later attempt may ask for.
inline Cut CutAt(const Checkpoint& place) { return {.checkpoint = place, .attempt = UINT64_MAX}; }

// What a rebuild reads. Stretches are given by their index in the timeline.
struct Route {
  std::optional<Cut> cut;         // It drops entries, as the timeline's own cuts do.
  size_t start = 0;               // The rebuild begins with its lifetime state.
  size_t end = 0;                 // The last border that the rebuild passes. It is one past all for the run as it is.
  std::vector<size_t> stretches;  // Those with entries that count, in order.
};

// Which training entries of a log count, where they lie, and which of them must be read to rebuild the run, as it is or
// as it was at a checkpoint. It touches no file.
//
// A rebuild restores the lifetime state at the start of one stretch and replays every entry from there on that no cut
// drops. So that state must hold no dropped entry, a window's worth must follow it, and none may have been in a hole.
// Entries without a place are never dropped, but past the checkpoint a rewind does without those that are gone.
class Timeline {
 public:
  Timeline(int64_t window_rows, int64_t keep_checkpoints)
      : window_rows_(window_rows), keep_checkpoints_(keep_checkpoints) {}

  int64_t window_rows() const { return window_rows_; }
  const RowHistory& history() const { return history_; }
  const Checkpoints& checkpoints() const { return checkpoints_; }
  const std::vector<Cut>& cuts() const { return cuts_; }
  const RowHistory& at_checkpoint() const { return at_checkpoint_; }
  // The last is the newest segment.
  const std::vector<Stretch>& stretches() const { return stretches_; }
  // As in Manifest.
  bool is_tidy() const { return is_tidy_; }

  // Told of each record of the newest segment, as it is written or read, and of the segment's size with it.
  void Note(uint64_t segment, const Record& record, int64_t size);

  // Fills in what the first record of the next segment says of the timeline.
  void Store(Record& record) const;

  // Puts `others` in the place of `count` stretches, none of which is the last.
  void Replace(size_t first, size_t count, const std::vector<Stretch>& others);

  // Whether an entry of that place counts, with `cut` too.
  bool Counts(const Checkpoint& place, const std::optional<Cut>& cut = std::nullopt) const;
  // Whether an entry with a place counts in `stretch`, or did before it became a hole.
  bool HasCountingPlace(const Stretch& stretch, const std::optional<Cut>& cut = std::nullopt) const;
  // Whether the run, as it is, has passed that border on its way to `place`.
  bool IsBefore(const Stretch& border, const Checkpoint& place) const;

  // To the run as it is, or as `cut` would leave it. Nothing if a part of it is gone.
  std::optional<Route> RouteTo(const std::optional<Cut>& cut = std::nullopt) const;
  // The same for the lifetime state alone.
  std::optional<Route> LifetimeRouteTo(const Checkpoint& place) const;
  std::optional<Route> LifetimeRouteToBorder(size_t stretch) const;
  bool HasWindowOf(const Checkpoint& place) const { return RouteTo(CutAt(place)).has_value(); }

  // Why the run cannot be rewound to `checkpoint`, if it cannot. One that passes and has no window is a saved one.
  absl::Status CheckRewind(const Checkpoint& checkpoint) const;

  // Says whether that was news. One that has expired or cannot be rewound to is not kept.
  bool Keep(const Checkpoint& checkpoint);

  void Forget(const Checkpoint& checkpoint) { checkpoints_.Forget(checkpoint); }

  // Expires the oldest kept checkpoint for want of disk, and returns it.
  Checkpoint GiveUpOldest();

  // The first place from `place` on that a rewind to any known checkpoint undoes.
  Checkpoint PastCheckpoints(const Checkpoint& place) const;

  // Adds a cut, with the histories that its rebuild has found, and keeps its checkpoint.
  void Rewind(const Cut& cut, RowHistory history, RowHistory at_checkpoint);

 private:
  // Whether the log has nothing left from before it.
  bool IsBygone(const Cut& cut) const { return cut.segment <= stretches_.front().segment; }
  // The last stretch that IsBefore `place`, below `limit`.
  std::optional<size_t> LastBorderBefore(const Checkpoint& place, size_t limit) const;
  // With at least `rows` between its start and its end.
  std::optional<Route> FindRoute(const std::optional<Cut>& cut, int64_t rows) const;
  // Adds the stretches below `limit`.
  std::optional<Route> Follow(Route route, size_t limit) const;

  int64_t window_rows_;
  int64_t keep_checkpoints_;
  RowHistory history_;
  std::vector<Stretch> stretches_;
  bool is_tidy_ = false;
  std::vector<Cut> cuts_;
  RowHistory at_checkpoint_;
  Checkpoints checkpoints_;
};

// Later than any that a run can reach.
inline constexpr Checkpoint kLastPlace{UINT64_MAX, INT64_MAX};

}  // namespace recmeter::server
