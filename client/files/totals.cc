#include "client/files/totals.h"

#include <algorithm>
#include <utility>

#include "client/core/trainer/text.h"
#include "client/files/errors.h"

namespace recmeter::client {

// A spreadsheet exports its totals as it shows them, often with two decimals.
bool TotalsCheck::Column::LatestIsNear(double total) const {
  return count >= 3 && std::isfinite(latest) && std::abs(latest - total) <= 0.005 + 0.005 * std::abs(total);
}

absl::Status TotalsCheck::Judge(const Record& record, const ColumnRoles& roles) {
  constexpr int64_t kLeastRowsWithoutWord = 10;
  const bool new_word = !record.totals_word.empty() && names_.emplace(record.totals_word).second;
  const std::vector<size_t> not_binary = std::exchange(just_not_binary_, {});
  for (const TaskRoles& task : roles.tasks) {
    const Column& label = columns_[task.label];
    const Column& prediction = columns_[task.predictions[0]];
    const bool odd_label = label.count > kLeastRowsWithoutWord && std::ranges::count(not_binary, task.label) > 0;
    const bool alike =
        (label.LatestIsSum() && prediction.LatestIsSum()) || (label.LatestIsMean() && prediction.LatestIsMean());
    const auto either = [&](size_t column) {
      return columns_[column].LatestIsSum() || columns_[column].LatestIsMean();
    };
    // A label of 0 is near the mean of rare positives, and says nothing.
    if (label.latest == 0 || !either(task.label) || !std::ranges::all_of(task.predictions, either)) continue;
    if (!new_word && !(odd_label && alike)) continue;
    return Refusal("the row has %sthe sums or means of the rows above, like a spreadsheet's totals; remove it",
                   new_word ? Quoted(record.totals_word) + " and " : "");
  }
  if (!record.totals_word.empty() && passed_rows_++ == 0) {
    first_line_ = record.line;
    first_word_ = record.totals_word;
  }
  return absl::OkStatus();
}

std::string TotalsCheck::Note() const {
  if (passed_rows_ == 0) return "";
  return absl::StrFormat("read %s with a cell such as %s as data, the first on line %d; remove any row of totals",
                         Counted(passed_rows_, "row"), Quoted(first_word_), first_line_);
}

}  // namespace recmeter::client
