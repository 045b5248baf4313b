#include "client/files/totals.h"

#include <algorithm>

#include "absl/strings/str_format.h"
#include "client/core/trainer/text.h"
#include "client/files/text_buffer.h"

namespace recmeter::client {

bool TotalsCheck::Column::LatestSumsUpTheRest() const {
  if (!std::isfinite(latest) || count < 3) return false;
  // A spreadsheet exports its totals as it shows them, often with two decimals.
  const auto near = [&](double total) { return std::abs(latest - total) <= 0.005 + 0.005 * std::abs(total); };
  const double rest = sum - latest;
  return near(rest) || near(rest / static_cast<double>(count - 1));
}

absl::Status TotalsCheck::Judge(const Record& record, const ColumnRoles& roles) {
  const auto sums_up = [&](size_t column) { return columns_[column].LatestSumsUpTheRest(); };
  // A label of 0 is near the mean of rare positives, and says nothing.
  const auto task_sums_up = [&](const TaskRoles& task) {
    return columns_[task.label].latest != 0 && sums_up(task.label) && std::ranges::all_of(task.predictions, sums_up);
  };
  if (names_.emplace(record.totals_word).second && std::ranges::any_of(roles.tasks, task_sums_up)) {
    return LineError(record.line,
                     absl::StrFormat("the row has %s and the sums or means of the rows above, like a spreadsheet's "
                                     "totals; remove it",
                                     Quoted(record.totals_word)));
  }
  if (passed_rows_++ == 0) {
    first_line_ = record.line;
    first_word_ = record.totals_word;
  }
  return absl::OkStatus();
}

std::optional<std::string> TotalsCheck::Note() const {
  if (passed_rows_ == 0) return std::nullopt;
  return absl::StrFormat("read %s with a cell such as %s as data, the first on line %d; remove any row of totals",
                         Counted(passed_rows_, "row"), Quoted(first_word_), first_line_);
}

}  // namespace recmeter::client
