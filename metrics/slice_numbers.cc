#include "metrics/slice_numbers.h"

#include <algorithm>
#include <array>

namespace recmeter {
namespace {

constexpr size_t kMostNumbers = 1024;
// Of all tasks and columns together.
constexpr size_t kMostSliceSums = 16'384;
// So sparse that a search seldom goes on to a second place.
constexpr int kTableBits = 13;

}  // namespace

size_t SliceNumbers::Limit(const Plan& plan) {
  const size_t tables = std::max<size_t>(plan.tasks.size() * plan.slice_columns.size(), 1);
  return std::min(kMostSliceSums / tables, kMostNumbers);
}

std::vector<SliceNumbers> SliceNumbers::Of(const Plan& plan) {
  std::vector<SliceNumbers> columns;
  for (size_t column = 0; column < plan.slice_columns.size(); ++column) columns.push_back({plan, column});
  return columns;
}

SliceNumbers::SliceNumbers(const Plan& plan, size_t column)
    : plan_(&plan), column_(column), limit_(Limit(plan)), table_(size_t{1} << kTableBits, kNone) {}

void SliceNumbers::Number(const BatchView& batch, std::vector<uint16_t>& out) {
  std::array<uint64_t, 1024> values;
  out.resize(out.size() + batch.rows);
  uint16_t* numbers = out.data() + out.size() - batch.rows;
  for (int64_t first = 0; first < batch.rows; first += std::ssize(values)) {
    const int64_t rows = std::min(batch.rows - first, std::ssize(values));
    ReadShared(*plan_, plan_->slice_columns[column_], batch, first, rows, values.data());
    for (int64_t i = 0; i < rows; ++i) {
      size_t place = values[i] * 0x9E3779B97F4A7C15U >> (64 - kTableBits);
      while (table_[place] != kNone && values_[table_[place]] != values[i]) place = (place + 1) % (1U << kTableBits);
      if (table_[place] == kNone && values_.size() <= limit_) {
        table_[place] = static_cast<uint16_t>(values_.size());
        values_.push_back(values[i]);
      }
      numbers[first + i] = table_[place];
    }
  }
}

}  // namespace recmeter
