#include "server/history/drafts.h"

#include <algorithm>
#include <utility>

namespace recmeter::server {
namespace {

int64_t MemoryOf(const Draft& draft) {
  size_t bytes = 0;
  for (const TaskInterval& task : draft.interval.tasks) {
    bytes += sizeof(task) + sizeof(TaskTotals) + task.sums.parts.size() * sizeof(PartSums);
  }
  if (!draft.snapshot.totals) return static_cast<int64_t>(bytes);
  for (const Accumulated& one : draft.snapshot.totals->accumulated) {
    bytes += (one.window.size() + one.lifetime.size()) * sizeof(Sums);
  }
  return static_cast<int64_t>(bytes + draft.snapshot.progress().attempt->world_size * sizeof(RankState));
}

}  // namespace

Drafts::Key Drafts::KeyOf(const Position& position) const { return {position.is_step, grid_.CellOf(position)}; }

Draft& Drafts::At(const BatchPlace& place, int64_t rows) {
  const Position position = Position::Of(place.step, rows);
  // The newest stands for the size of all.
  while (!drafts_.empty() && !drafts_.contains(KeyOf(position)) &&
         options_.IsTooMuch(std::ssize(drafts_) + 1, std::ssize(drafts_) * MemoryOf(drafts_.rbegin()->second.draft)) &&
         grid_.Widen(std::next(drafts_.begin(), std::ssize(drafts_) / 2)->second.position.is_step)) {
    Regroup();
  }
  Entry& entry = drafts_.try_emplace(KeyOf(position), Entry{position, {.place = place}}).first->second;
  entry.draft.place = std::max(entry.draft.place, place);
  return entry.draft;
}

void Drafts::Adopt(const Grid& grid) {
  if (grid.step_level <= grid_.step_level && grid.row_level <= grid_.row_level) return;
  grid_ = grid_.WiderOf(grid);
  Regroup();
}

void Drafts::Regroup() {
  for (auto& [key, entry] : std::exchange(drafts_, {})) {
    const auto [found, is_new] = drafts_.try_emplace(KeyOf(entry.position));
    Draft& earlier = found->second.draft;
    if (!is_new) {
      entry.draft.interval.Add(earlier.interval);
      if (!entry.draft.snapshot.totals) {
        entry.draft.snapshot = std::move(earlier.snapshot);
        entry.draft.detail = earlier.detail;
      }
    }
    found->second = std::move(entry);
  }
}

std::vector<Draft> Drafts::Take() {
  std::vector<Draft> drafts;
  for (auto& [key, entry] : std::exchange(drafts_, {})) drafts.push_back(std::move(entry.draft));
  return drafts;
}

std::vector<Draft> Drafts::TakeBefore(const Position& front) {
  auto end = drafts_.lower_bound(KeyOf(front));
  while (end != drafts_.begin() && !std::prev(end)->second.draft.snapshot.totals) --end;
  std::vector<Draft> drafts;
  for (auto entry = drafts_.begin(); entry != end; entry = drafts_.erase(entry)) {
    drafts.push_back(std::move(entry->second.draft));
  }
  return drafts;
}

void Drafts::Clear() {
  drafts_.clear();
  grid_ = {};
}

}  // namespace recmeter::server
