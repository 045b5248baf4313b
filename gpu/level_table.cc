#include "gpu/level_table.h"

#include <algorithm>
#include <bit>
#include <functional>
#include <span>
#include <utility>

#include "absl/container/inlined_vector.h"

namespace recmeter::gpu {
namespace {

static_assert(NodesFor(2 * kMaxWindowRows) >> (kSampleBits * kSampleDepths) == 0);

// Merging the levels of one tier gives a level of the next.
int TierOf(Extent level) {
  static_assert(kMergeWays == 4);
  return static_cast<int>(std::bit_width(level.entries)) / 2;
}

}  // namespace

bool LevelTable::TryAddDelta(uint32_t rows) {
  if (rows > max_delta_rows_) return false;
  Keep(std::exchange(newest_, {}));
  PlanMerge();
  const std::optional<Extent> room = FindRoom(2 * rows);
  if (!room.has_value() || earlier_.size() > kMaxLevels || deltas_ == kMaxDeltas) return false;
  newest_ = *room;
  ++deltas_;
  return true;
}

void LevelTable::Rebuild(uint32_t rows) {
  earlier_.clear();
  newest_ = {0, rows};
  merge_.reset();
  deltas_ = 0;
}

void LevelTable::Describe(ReplayHeader& header) const {
  header.level = newest_;
  header.earlier_count = static_cast<uint32_t>(earlier_.size());
  std::ranges::copy(earlier_, header.earlier);
}

void LevelTable::Keep(Extent kept) {
  if (kept.entries > 0) earlier_.push_back(kept);
  std::ranges::sort(earlier_, std::greater(), [](Extent level) { return std::pair(level.entries, level.begin); });
}

void LevelTable::PlanMerge() {
  merge_.reset();
  for (size_t end = earlier_.size(); end >= kMergeWays; --end) {
    const auto sources = std::span(earlier_).subspan(end - kMergeWays, kMergeWays);
    if (TierOf(sources.front()) != TierOf(sources.back())) continue;
    uint32_t entries = 0;
    for (const Extent& source : sources) entries += source.entries;
    // Without room, a rebuild is near, and a merge would save few searches.
    if (const std::optional<Extent> room = FindRoom(entries)) {
      std::ranges::copy(sources, merge_.emplace(LevelMerge{.target = *room}).sources);
      for (const Extent& source : merge_->sources) std::erase(earlier_, source);
      Keep(*room);
    }
    return;
  }
}

std::optional<Extent> LevelTable::FindRoom(uint32_t entries) const {
  absl::InlinedVector<Extent, kMaxLevels + 3> taken(earlier_.begin(), earlier_.end());
  taken.push_back({capacity_nodes_, 0});
  std::ranges::sort(taken, {}, [](Extent level) { return std::pair(level.begin, level.entries); });
  uint32_t begin = 0;
  for (const Extent& level : taken) {
    if (level.begin - begin >= NodesFor(entries)) return Extent{begin, entries};
    begin = level.begin + level.Nodes();
  }
  return std::nullopt;
}

}  // namespace recmeter::gpu
