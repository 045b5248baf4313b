#include "gpu/portion_plan.h"

#include <algorithm>
#include <span>
#include <utility>

namespace recmeter::gpu {
namespace {

// Of all tasks together, in one replay. One mark may add its slices to that.
constexpr size_t kMostPortionSums = 8192;

void AddPortion(const Portion& portion, uint32_t begin, bool is_listed, PortionPlan& out) {
  out.portions.push_back(portion);
  const uint32_t end = begin + static_cast<uint32_t>(portion.rows);
  for (; begin < end; begin += RowRange::kMostRows) {
    out.ranges.push_back({begin, std::min(end - begin, RowRange::kMostRows), is_listed ? 1U : 0U});
  }
}

}  // namespace

bool PortionPlanner::IsFullBefore(uint64_t mark) const {
  if (mark == 0 || waiting_.empty()) return false;
  const size_t portions = waiting_.size() + (mark == waiting_.back().mark ? 0 : most_slice_portions_);
  return portions * plan_.tasks.size() >= kMostPortionSums;
}

void PortionPlanner::Add(const BatchView& batch, uint64_t mark) {
  if (batch.rows == 0) return;
  const bool is_new_mark = waiting_.empty() || waiting_.back().mark != mark;
  if (!is_new_mark && (mark == 0 || waiting_.back().source == batch.source)) {
    waiting_.back().rows += batch.rows;
  } else {
    waiting_.push_back({mark, batch.source, batch.rows});
  }
  if (mark == 0) return;
  size_t known_slices = 0;
  for (size_t column = 0; column < slices_.size(); ++column) {
    std::vector<uint16_t>& numbers = numbers_[column];
    numbers.erase(numbers.begin(), numbers.begin() + static_cast<std::ptrdiff_t>(taken_numbers_));
    slices_[column].Number(batch, numbers);
    known_slices += slices_[column].end() - 1;
  }
  taken_numbers_ = 0;
  if (is_new_mark) slices_of_mark_ = 0;
  const size_t more = std::min(known_slices - slices_of_mark_, batch.rows * slices_.size());
  slices_of_mark_ += more;
  most_slice_portions_ += more;
}

void PortionPlanner::Take(uint32_t rows, PortionPlan& out) {
  out.portions.clear();
  out.ranges.clear();
  out.list.clear();
  for (uint32_t row = 0; row < rows && !waiting_.empty();) {
    const uint64_t mark = waiting_.front().mark;
    const uint32_t first_row = row;
    while (row < rows && !waiting_.empty() && waiting_.front().mark == mark) {
      Waiting& next = waiting_.front();
      const auto count = static_cast<uint32_t>(std::min<int64_t>(next.rows, rows - row));
      if (mark != 0) AddPortion({.mark = mark, .value = next.source, .rows = count}, row, /*is_listed=*/false, out);
      row += count;
      next.rows -= count;
      if (next.rows == 0) waiting_.pop_front();
    }
    if (mark != 0) TakeSlices(mark, first_row, row - first_row, out);
  }
  // What still waits is the rest of one batch.
  most_slice_portions_ = waiting_.empty() ? 0 : slices_of_mark_;
}

void PortionPlanner::TakeSlices(uint64_t mark, uint32_t begin, uint32_t rows, PortionPlan& out) {
  for (size_t column = 0; column < slices_.size(); ++column) {
    const std::span<const uint16_t> numbers = std::span(numbers_[column]).subspan(taken_numbers_, rows);
    // A counting sort. First it has each slice's rows, and then where in the list its next one goes.
    std::vector<uint32_t> places(slices_[column].end());
    for (const uint16_t number : numbers) ++places[number];
    auto end = static_cast<uint32_t>(out.list.size());
    for (size_t number = SliceNumbers::kNone + 1; number < places.size(); ++number) {
      const uint32_t count = std::exchange(places[number], end);
      if (count == 0) continue;
      AddPortion({mark, static_cast<int32_t>(column), slices_[column].ValueOf(number), count}, end, /*is_listed=*/true,
                 out);
      end += count;
    }
    out.list.resize(end);
    for (uint32_t i = 0; i < rows; ++i) {
      if (numbers[i] != SliceNumbers::kNone) out.list[places[numbers[i]]++] = begin + i;
    }
  }
  if (!slices_.empty()) taken_numbers_ += rows;
}

void PortionPlanner::Clear() {
  slices_ = SliceNumbers::Of(plan_);
  waiting_.clear();
  for (std::vector<uint16_t>& numbers : numbers_) numbers.clear();
  taken_numbers_ = most_slice_portions_ = slices_of_mark_ = 0;
}

}  // namespace recmeter::gpu
