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

void AddEntry(const Entry& entry, int64_t bytes, Stretch& stretch) {
  if (entry.evaluation) {
    stretch.evaluation_bytes += bytes;
    return;
  }
  for (const StoredPart& part : entry.parts) stretch.rows = SaturatingAdd(stretch.rows, part.rows);
  stretch.row_bytes += bytes;
  if (entry.origin) stretch.Include(entry.origin->place);
  stretch.has_memberless = stretch.has_memberless || !entry.origin;
}

Stretch StretchAfter(const RowHistory& history, uint64_t segment) {
  return {.segment = segment,
          .position = history.position,
          .furthest = history.furthest,
          .window_is_empty = history.rows == history.window_from};
}

void Timeline::Note(uint64_t segment, const Record& record, int64_t size) {
  if (record.border) {
    history_ = record.border->history;
    cuts_ = record.border->cuts;
    at_checkpoint_ = record.border->at_checkpoint;
    Stretch& opened = stretches_.emplace_back(StretchAfter(history_, segment));
    opened.file = segment;
    opened.has_lifetime = true;
  }
  if (record.checkpoints) {
    checkpoints_ = *record.checkpoints;
    // The first release lists only the kept ones.
    if (checkpoints_.known.empty()) {
      for (const Checkpoint& kept : checkpoints_.kept) checkpoints_.known.push_back({kept, history_.position});
    }
  }
  if (record.entry) {
    AddEntry(*record.entry, size - stretches_.back().bytes, stretches_.back());
    if (!record.entry->evaluation) AddEntry(*record.entry, window_rows_, history_);
  }
  stretches_.back().bytes = size;
  if (record.entry || record.checkpoints) is_tidy_ = false;
  if (!record.manifest) return;
  Replace(0, stretches_.size() - 1, record.manifest->stretches);
  is_tidy_ = record.manifest->is_tidy;
  // Those that the log has left behind still tell which checkpoints and evaluations they have undone.
  constexpr size_t kMostBygoneCuts = 16;
  while (cuts_.size() > kMostBygoneCuts && IsBygone(cuts_[kMostBygoneCuts])) cuts_.erase(cuts_.begin());
}

void Timeline::Store(Record& record) const {
  record.border = SegmentBorder{.history = history_, .cuts = cuts_, .at_checkpoint = at_checkpoint_};
  record.checkpoints = checkpoints_;
  record.manifest = Manifest{.stretches = stretches_};
}

void Timeline::Replace(size_t first, size_t count, const std::vector<Stretch>& others) {
  const auto begin = stretches_.begin() + static_cast<ptrdiff_t>(first);
  stretches_.insert(stretches_.erase(begin, begin + static_cast<ptrdiff_t>(count)), others.begin(), others.end());
}

bool Timeline::Counts(const Checkpoint& place, const std::optional<Cut>& cut) const {
  return !(cut && cut->Drops(place)) && std::ranges::none_of(cuts_, [&](const Cut& own) { return own.Drops(place); });
}

// Within an attempt, a cut that drops one place drops all the later ones.
bool Timeline::HasCountingPlace(const Stretch& stretch, const std::optional<Cut>& cut) const {
  return std::ranges::any_of(stretch.least, [&](const Checkpoint& place) { return Counts(place, cut); });
}

bool Timeline::IsBefore(const Stretch& border, const Checkpoint& place) const {
  return border.furthest <= place && std::ranges::none_of(cuts_, [&](const Cut& cut) {
           return border.segment < cut.segment && border.furthest > cut.checkpoint;
         });
}

std::optional<size_t> Timeline::LastBorderBefore(const Checkpoint& place, size_t limit) const {
  while (limit-- > 0) {
    if (IsBefore(stretches_[limit], place)) return limit;
  }
  return std::nullopt;
}

std::optional<Route> Timeline::RouteTo(const std::optional<Cut>& cut) const { return FindRoute(cut, window_rows_); }

std::optional<Route> Timeline::LifetimeRouteTo(const Checkpoint& place) const { return FindRoute(CutAt(place), 0); }

std::optional<Route> Timeline::LifetimeRouteToBorder(size_t stretch) const {
  if (!IsBefore(stretches_[stretch], kLastPlace)) return std::nullopt;
  for (std::optional<size_t> start = stretch; start; start = LastBorderBefore(kLastPlace, *start)) {
    if (stretches_[*start].has_lifetime) return Follow({.start = *start, .end = stretch}, stretch);
  }
  return std::nullopt;
}

std::optional<Route> Timeline::FindRoute(const std::optional<Cut>& cut, int64_t rows) const {
  const Checkpoint place = cut ? cut->checkpoint : kLastPlace;
  const std::optional<size_t> last = LastBorderBefore(place, stretches_.size());
  if (!last) return std::nullopt;
  const int64_t reached = cut ? stretches_[*last].position : history_.position;
  for (std::optional<size_t> start = last; start; start = LastBorderBefore(place, *start)) {
    const Stretch& border = stretches_[*start];
    if (border.has_lifetime && (border.window_is_empty || SaturatingAdd(border.position, rows) <= reached)) {
      return Follow({.cut = cut, .start = *start, .end = cut ? *last : stretches_.size()}, stretches_.size());
    }
  }
  return std::nullopt;
}

std::optional<Route> Timeline::Follow(Route route, size_t limit) const {
  const bool is_asked_for = route.cut && route.cut->attempt != UINT64_MAX;
  for (size_t i = route.start; i < limit; ++i) {
    const Stretch& stretch = stretches_[i];
    const bool takes_memberless = i < route.end || (is_asked_for && !stretch.IsHole());
    if (!HasCountingPlace(stretch, route.cut) && !(stretch.has_memberless && takes_memberless)) continue;
    if (stretch.IsHole()) return std::nullopt;
    route.stretches.push_back(i);
  }
  return route;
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
  if (checkpoints_.Knows(checkpoint)) return absl::OkStatus();
  // What a forgotten cut has dropped, the oldest that is left drops too, or it comes before that one's checkpoint.
  const bool may_be_superseded = !cuts_.empty() && IsBygone(cuts_.front()) && checkpoint < cuts_.front().checkpoint;
  if (!may_be_superseded && HasWindowOf(checkpoint)) return absl::OkStatus();
  if (checkpoint <= checkpoints_.newest_given_up) {
    return refuse("has expired, since the daemon ran short of disk or neared --max-disk-bytes");
  }
  if (checkpoint <= checkpoints_.newest_expired) {
    return refuse(absl::StrCat("has expired, since --keep-checkpoints is ", keep_checkpoints_));
  }
  return refuse("is not kept, and the log no longer reaches back to it");
}

bool Timeline::Keep(const Checkpoint& checkpoint) {
  if (checkpoints_.Knows(checkpoint) || checkpoint <= checkpoints_.newest_expired || !HasWindowOf(checkpoint))
    return false;
  checkpoints_.Add({checkpoint, history_.position}, keep_checkpoints_, window_rows_);
  return true;
}

Checkpoint Timeline::GiveUpOldest() {
  const Checkpoint oldest = checkpoints_.kept.front();
  checkpoints_.kept.erase(checkpoints_.kept.begin());
  checkpoints_.newest_given_up = oldest;
  checkpoints_.newest_expired = std::max(checkpoints_.newest_expired, checkpoints_.newest_given_up);
  return oldest;
}

Checkpoint Timeline::PastCheckpoints(const Checkpoint& place) const {
  if (checkpoints_.known.empty()) return place;
  const Checkpoint& newest = checkpoints_.known.back().place;
  return std::max(place, {newest.attempt, SaturatingAdd(newest.step, 1)});
}

void Timeline::Rewind(const Cut& cut, RowHistory history, RowHistory at_checkpoint) {
  // The rebuild has done without them, and so will every later one.
  for (size_t i = LastBorderBefore(cut.checkpoint, stretches_.size()).value_or(0); i < stretches_.size(); ++i) {
    if (stretches_[i].IsHole()) stretches_[i].has_memberless = false;
  }
  cuts_.push_back(cut);
  std::erase_if(checkpoints_.kept, [&](const Checkpoint& kept) { return cut.Drops(kept); });
  std::erase_if(checkpoints_.known, [&](const Checkpoints::Mark& known) { return cut.Drops(known.place); });
  history_ = std::move(history);
  at_checkpoint_ = std::move(at_checkpoint);
  checkpoints_.Add({cut.checkpoint, at_checkpoint_.position}, keep_checkpoints_, window_rows_);
}

}  // namespace recmeter::server
