#include "server/journal/timeline.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

namespace recmeter::server {

void AddEntry(const Entry& entry, int64_t window_rows, RowHistory& history) {
  int64_t rows = 0;
  for (const StoredPart& part : entry.parts) rows = SaturatingAdd(rows, part.rows);
  if (entry.reset) history.window_from = 0;
  history.rows = entry.reset ? 0 : SaturatingAdd(history.rows, rows);
  history.position = SaturatingAdd(history.position, entry.reset ? window_rows : rows);
  if (!entry.origin) return;
  const EntryOrigin& origin = *entry.origin;
  if (origin.place.attempt != history.furthest.attempt) history.shares.clear();
  history.world_size = origin.world_size;
  history.furthest = std::max(history.furthest, origin.place);
  if (!origin.rank) return;
  RankShare& share = ElementOfRank(history.shares, *origin.rank);
  share.rows = SaturatingAdd(share.rows, rows);
  share.step = origin.place.step;
}

void Timeline::Note(uint64_t segment, const Record& record) {
  if (record.border) {
    history_ = borders_[segment] = record.border->history;
    cuts_ = record.border->cuts;
    at_checkpoint_ = record.border->at_checkpoint;
  }
  if (record.checkpoints) {
    checkpoints_ = *record.checkpoints;
    // Version 1 lists only the kept ones.
    if (checkpoints_.known.empty()) {
      for (const Checkpoint& kept : checkpoints_.kept) checkpoints_.known.push_back({kept, history_.position});
    }
  }
  if (record.entry && !record.entry->evaluation) AddEntry(*record.entry, window_rows_, history_);
}

void Timeline::Store(uint64_t segment, Record& record) const {
  record.border = SegmentBorder{.history = history_,
                                .oldest_segment = borders_.empty() ? segment : OldestSegment(),
                                .cuts = cuts_,
                                .at_checkpoint = at_checkpoint_};
  record.checkpoints = checkpoints_;
}

bool Timeline::Drops(uint64_t segment, const Entry& entry) const {
  return entry.origin && std::ranges::any_of(cuts_, [&](const Cut& cut) {
           return segment < cut.segment && cut.Drops(entry.origin->place);
         });
}

bool Timeline::HoldsDroppedEntries(uint64_t segment, const RowHistory& history) const {
  return std::ranges::any_of(
      cuts_, [&](const Cut& cut) { return segment < cut.segment && history.furthest > cut.checkpoint; });
}

std::optional<uint64_t> Timeline::Start(std::optional<Checkpoint> place) const {
  std::optional<int64_t> least_end;  // The rebuild gets at least this far.
  if (!place) least_end = history_.position;
  for (auto it = borders_.rbegin(); it != borders_.rend(); ++it) {
    const auto& [segment, history] = *it;
    if (HoldsDroppedEntries(segment, history) || (place && history.furthest > *place)) continue;
    if (!least_end) least_end = history.position;
    if (history.rows == history.window_from || SaturatingAdd(history.position, window_rows_) <= *least_end)
      return segment;
  }
  return std::nullopt;
}

SegmentRange Timeline::LifetimeSegments(const Checkpoint& place) const {
  const auto is_past = [&](const RankShare& share) { return share.step > place.step; };
  SegmentRange range{.first = OldestSegment()};
  for (const auto& [segment, history] : borders_) {
    if (HoldsDroppedEntries(segment, history)) continue;
    if (history.furthest <= place) {
      range.first = segment;
    } else if (history.furthest.attempt > place.attempt ||
               (history.shares.size() == history.world_size && std::ranges::all_of(history.shares, is_past))) {
      range.last = segment - 1;
      break;
    }
  }
  return range;
}

absl::Status Timeline::CheckRewind(const Checkpoint& checkpoint) const {
  const auto refuse = [&](const std::string& why) {
    const std::string kept =
        absl::StrJoin(checkpoints_.kept, ", ", [](std::string* out, const Checkpoint& one) { *out += NameOf(one); });
    return absl::FailedPreconditionError(absl::StrCat("the checkpoint at ", NameOf(checkpoint), " ", why, "; ",
                                                      kept.empty() ? "none is kept" : "those kept are at " + kept));
  };
  for (const Cut& cut : cuts_) {
    if (cut.Drops(checkpoint)) return refuse("was superseded by the rewind to " + NameOf(cut.checkpoint));
  }
  if (Start(checkpoint) || checkpoints_.Knows(checkpoint)) return absl::OkStatus();
  if (checkpoint <= checkpoints_.newest_given_up) {
    return refuse("has expired, since the daemon ran short of disk or neared --max-disk-bytes");
  }
  if (checkpoint <= checkpoints_.newest_expired) {
    return refuse(absl::StrCat("has expired, since --keep-checkpoints is ", keep_checkpoints_));
  }
  return refuse("is not kept, and the log no longer reaches back to it");
}

bool Timeline::Keep(const Checkpoint& checkpoint) {
  if (checkpoints_.Knows(checkpoint) || checkpoint <= checkpoints_.newest_expired || !Start(checkpoint)) return false;
  checkpoints_.Add({checkpoint, history_.position}, keep_checkpoints_, window_rows_);
  return true;
}

std::vector<Checkpoint> Timeline::GiveUpBefore(uint64_t segment) {
  std::vector<Checkpoint>& kept = checkpoints_.kept;
  const auto end =
      std::find_if(kept.rbegin(), kept.rend(), [&](const Checkpoint& one) { return Start(one) < segment; }).base();
  std::vector<Checkpoint> expired(kept.begin(), end);
  kept.erase(kept.begin(), end);
  if (!expired.empty()) {
    checkpoints_.newest_given_up = expired.back();
    checkpoints_.newest_expired = std::max(checkpoints_.newest_expired, checkpoints_.newest_given_up);
  }
  return expired;
}

Checkpoint Timeline::PastCheckpoints(const Checkpoint& place) const {
  if (checkpoints_.known.empty()) return place;
  const Checkpoint& newest = checkpoints_.known.back().place;
  return std::max(place, {newest.attempt, SaturatingAdd(newest.step, 1)});
}

void Timeline::Rewind(const Cut& cut) {
  cuts_.push_back(cut);
  std::erase_if(checkpoints_.kept, [&](const Checkpoint& kept) { return cut.Drops(kept); });
  std::erase_if(checkpoints_.known, [&](const Checkpoints::Mark& known) { return cut.Drops(known.place); });
}

void Timeline::Rebuilt(RowHistory history, RowHistory at_checkpoint) {
  history_ = std::move(history);
  at_checkpoint_ = std::move(at_checkpoint);
  checkpoints_.Add({cuts_.back().checkpoint, at_checkpoint_.position}, keep_checkpoints_, window_rows_);
}

void Timeline::ForgetBefore(uint64_t segment) {
  borders_.erase(borders_.begin(), borders_.lower_bound(segment));
  // The last one still has to answer the ranks that ask for it late.
  while (cuts_.size() > 1 && cuts_.front().segment <= segment) cuts_.erase(cuts_.begin());
}

}  // namespace recmeter::server
