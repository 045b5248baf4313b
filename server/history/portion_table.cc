#include "server/history/portion_table.h"

#include <algorithm>
#include <bit>
#include <utility>

namespace recmeter::server {
namespace {

// Of all tasks together. Past it, neighbouring ranks share a part.
constexpr size_t kMostRankSums = 16'384;
// The place of a part that has had no rows since the last step. Its entry stays, since most parts are in every step.
constexpr size_t kNoPlace = SIZE_MAX;

}  // namespace

void PortionTable::Add(const Portion& portion, std::span<const RowSums> sums, uint32_t world_size) {
  if (portion.column != Portion::kSource) return AddTo({.column = portion.column, .value = portion.value}, sums);
  rows_ += portion.rows;
  for (size_t task = 0; task < tasks_; ++task) all_[task] = all_[task] + sums[task];
  if (portion.value == 0) return;  // Its writer is no rank.
  const int64_t rank = portion.value - 1;
  const auto width = static_cast<int64_t>(std::bit_ceil((world_size * tasks_ + kMostRankSums - 1) / kMostRankSums));
  const int64_t first = rank - rank % width;
  AddTo({.value = first, .ranks = static_cast<uint32_t>(std::clamp<int64_t>(world_size - first, 1, width))}, sums);
}

void PortionTable::AddTo(const Part& part, std::span<const RowSums> sums) {
  size_t& place = places_.try_emplace(part, kNoPlace).first->second;
  if (place == kNoPlace) {
    place = sums_.size();
    sums_.insert(sums_.end(), sums.begin(), sums.end());
    return;
  }
  RowSums* const own = &sums_[place];
  for (size_t task = 0; task < tasks_; ++task) own[task] = own[task] + sums[task];
}

void PortionTable::MoveTo(Interval& out) {
  out.rows = std::exchange(rows_, 0);
  out.tasks.resize(tasks_);
  std::erase_if(places_, [](const auto& entry) { return entry.second == kNoPlace; });
  for (size_t task = 0; task < tasks_; ++task) {
    Breakdown& breakdown = out.tasks[task].sums;
    breakdown.all = std::exchange(all_[task], {});
    breakdown.parts.clear();
    for (const auto& [part, place] : places_) breakdown.parts.push_back({part, sums_[place + task]});
  }
  for (auto& [part, place] : places_) place = kNoPlace;
  sums_.clear();
}

}  // namespace recmeter::server
