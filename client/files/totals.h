#pragma once

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "client/files/input_table.h"

namespace recmeter::client {

// Tells by its numbers whether a row with a word such as "sum" holds the totals of the rows above it.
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
  }

  // For a record with a `totals_word`, once its numbers have been added. An error if it holds totals.
  absl::Status Judge(const Record& record, const ColumnRoles& roles);

  // Names the rows that were let through, if there are any.
  std::optional<std::string> Note() const;

 private:
  struct Column {
    bool LatestSumsUpTheRest() const;

    double sum = 0;  // With `latest`, as is the count.
    int64_t count = 0;
    double latest = 0;
  };

  std::vector<Column> columns_;
  std::set<std::string> names_;  // Words that an earlier row of data had.
  int64_t passed_rows_ = 0;
  int64_t first_line_ = 0;
  std::string first_word_;
};

}  // namespace recmeter::client
