#include "metrics/cpu/batch_portions.h"

#include <span>
#include <utility>

namespace recmeter::cpu {

void BatchPortions::Begin(const BatchView& batch, uint64_t mark) {
  first_portion_ = done_.list.size();
  batch_rows_ = batch.rows;
  done_.list.push_back({.mark = mark, .value = batch.source, .rows = batch.rows});
  offsets_.clear();
  for (size_t column = 0; column < slices_.size(); ++column) {
    SliceNumbers& slices = slices_[column];
    slices.Number(batch, offsets_);
    std::vector<uint16_t> offset_of(slices.end(), kNoPortion);
    for (uint16_t& number : std::span(offsets_).last(batch.rows)) {
      if (number == SliceNumbers::kNone) continue;
      if (offset_of[number] == kNoPortion) {
        offset_of[number] = static_cast<uint16_t>(done_.list.size() - first_portion_);
        done_.list.push_back({.mark = mark, .column = static_cast<int32_t>(column), .value = slices.ValueOf(number)});
      }
      number = offset_of[number];
      ++done_.list[first_portion_ + number].rows;
    }
  }
  done_.sums.resize(done_.list.size() * plan_.tasks.size());
}

void BatchPortions::Add(size_t task, int64_t first_row, const SummedBlock& block, RowColumns sent,
                        const InvalidRows& invalid_rows) {
  const size_t tasks = plan_.tasks.size();
  RowSums* const sums = &done_.sums[first_portion_ * tasks + task];
  sums[0] = sums[0] + RowSums{SumCell(block), Census{} + block.totals.census, invalid_rows};
  for (size_t column = 0; column < slices_.size(); ++column) {
    const uint16_t* const offsets = &offsets_[column * batch_rows_ + first_row];
    for (int64_t i = 0; i < block.rows; ++i) {
      if (offsets[i] == kNoPortion) continue;
      RowSums& slice = sums[offsets[i] * tasks];
      if (block.weights[i] > 0.0F) {
        slice.cell = slice.cell + CellTerms(block.Terms(i));
        slice.census.Add(Standing::kCounts);
      } else if (sent.weights[i] != 0.0F) {
        slice = slice + SumsOfRow(plan_.tasks[task].kind, sent.At(i));
      }
    }
  }
}

Portions BatchPortions::Take() { return std::exchange(done_, {}); }

void BatchPortions::Clear() {
  done_ = {};
  slices_ = SliceNumbers::Of(plan_);
}

}  // namespace recmeter::cpu
