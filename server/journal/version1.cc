#include "server/journal/version1.h"

#include <algorithm>

#include "metrics/status_macros.h"

namespace recmeter::server {
namespace {

// No later entry of the same attempt comes before it, since a rank's step never decreases.
Checkpoint LeastPlaceAfter(const RowHistory& history) {
  Checkpoint least = history.furthest;
  if (history.shares.size() < history.world_size) least.step = kBeforeAnyStep;
  for (const RankShare& share : history.shares) least.step = std::min(least.step, share.step.value_or(kBeforeAnyStep));
  return least;
}

}  // namespace

absl::StatusOr<std::vector<Stretch>> StretchesOfVersion1(const Journal& journal, uint64_t first) {
  const Timeline& timeline = journal.timeline();
  std::vector<Stretch> stretches;
  Checkpoint furthest_after = timeline.stretches().back().furthest;
  for (uint64_t segment = journal.Segment(); segment-- > std::max<uint64_t>(first, 1);) {
    RECMETER_ASSIGN_OR_RETURN(const SegmentReader reader, journal.log().Read(segment));
    RECMETER_ASSIGN_OR_RETURN(const RowHistory before, journal.ReadHistory({.file = segment}));
    Stretch& stretch = stretches.emplace_back(StretchAfter(before, segment));
    stretch.file = segment;
    stretch.bytes = reader.size();
    stretch.has_lifetime = true;
    const bool ends_in_rewind = std::ranges::count(timeline.cuts(), segment + 1, &Cut::segment) > 0;
    if (!ends_in_rewind && before.furthest.attempt == furthest_after.attempt) {
      stretch.Include(LeastPlaceAfter(before));
      stretch.has_memberless = true;
      stretch.evaluation_bytes = stretch.bytes;
    } else {
      RECMETER_RETURN_IF_ERROR(journal.ReadStretch(stretch, [&](const Entry& entry, const RawRecord& raw) {
        AddEntry(entry, std::ssize(raw.fields) + std::ssize(raw.payload), stretch);
        return absl::OkStatus();
      }));
    }
    furthest_after = before.furthest;
  }
  std::ranges::reverse(stretches);
  return stretches;
}

}  // namespace recmeter::server
