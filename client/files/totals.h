#pragma once

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <set>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "client/files/input_table.h"

namespace recmeter::client {

// Finds a row whose prediction and label are the sums or means of those above it. Among many rows that happens by
// chance too, so it looks only at a row with a new word such as "sum", or with the first label that is not 0 or 1.
class TotalsCheck {
 public:
  explicit TotalsCheck(const ColumnRoles& roles) : columns_(roles.columns.size()) {}

  // Takes each number of each row.
  void Add(size_t column, double value) {
    Column& numbers = columns_[column];
    numbers.latest = value;
    if (!std::isfinite(value)) return;
    numbers.sum += value;
    ++numbers.count;
    // Not two comparisons, whose branches the labels would make unpredictable.
    if (numbers.binary && value * value != value) {
      numbers.binary = false;
      just_not_binary_.push_back(column);
    }
  }

  // Whether to call Judge, once the record's numbers have been added.
  bool Suspects(const Record& record) const { return !record.totals_word.empty() || !just_not_binary_.empty(); }
  // An error if the record holds totals.
  absl::Status Judge(const Record& record, const ColumnRoles& roles);

  // Names the rows with such a word that were let through. Empty if there are none.
  std::string Note() const;

 private:
  struct Column {
    bool LatestIsNear(double total) const;
    bool LatestIsSum() const { return LatestIsNear(sum - latest); }
    bool LatestIsMean() const { return LatestIsNear((sum - latest) / static_cast<double>(count - 1)); }

    double sum = 0;  // With `latest`, as is the count.
    int64_t count = 0;
    double latest = 0;
    bool binary = true;
  };

  std::vector<Column> columns_;
  std::vector<size_t> just_not_binary_;  // The columns that had only 0 and 1 before this row.
  std::set<std::string> names_;          // Words that an earlier row of data had.
  int64_t passed_rows_ = 0;
  int64_t first_line_ = 0;
  std::string first_word_;
};

}  // namespace recmeter::client
