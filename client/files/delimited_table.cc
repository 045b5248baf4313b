#include "client/files/delimited_table.h"

#include <algorithm>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_format.h"
#include "client/core/trainer/status_macros.h"
#include "client/core/trainer/text.h"
#include "client/files/cells.h"
#include "client/files/header.h"

namespace recmeter::client {
namespace {

using Cells = std::span<const std::string_view>;

bool AllEmpty(Cells cells) {
  return std::ranges::all_of(cells, [](std::string_view cell) { return cell.empty(); });
}

bool SaysTotal(const std::string_view& cell) {
  if (cell.empty() || cell.front() < 'A') return false;
  const size_t letters = cell.size() - (cell.ends_with(':') ? 1 : 0);
  const auto is = [&](const char* word) { return absl::EqualsIgnoreCase({cell.data(), letters}, word); };
  return is("total") || is("totals") || is("subtotal") || is("grand total") || is("sum") || is("average") || is("mean");
}

class DelimitedTable : public InputTable {
 public:
  DelimitedTable(RecordReader records, Header header)
      : records_(std::move(records)),
        header_(std::move(header)),
        header_is_numbers_(std::ranges::all_of(header_.roles.columns, IsNumber)) {}

  const ColumnRoles& roles() const override { return header_.roles; }

  char usual_mark() const override { return header_.delimiter == ';' ? ',' : '.'; }

  absl::Status Next(Record& record) override {
    while (true) {
      records_.Advance();
      const RecordReader::Outcome outcome = records_.Split(header_.delimiter);
      if (outcome != RecordReader::Outcome::kRecord) {
        record.cells = {};
        return outcome == RecordReader::Outcome::kEnd ? absl::OkStatus() : records_.Explain(outcome);
      }
      const Cells cells = records_.cells();
      const size_t columns = header_.roles.columns.size();
      if (AllEmpty(cells)) {
        // A spreadsheet's empty row. Unlike a blank line, it may also have been a row of missing values.
        if (cells.size() > 1 && empty_rows_++ == 0) first_empty_line_ = records_.line();
      } else if (cells.size() < columns || !AllEmpty(cells.subspan(columns))) {
        return WrongCellCount();
      } else if (RepeatsHeader(cells)) {
        ++repeated_headers_;
      } else {
        record = {.cells = cells, .line = records_.line()};
        if (records_.spans_lines() && long_rows_++ == 0) first_long_line_ = record.line;
        return LookForTotals(record);
      }
    }
  }

  std::vector<std::string> Notes() const override {
    std::vector<std::string> notes;
    const auto skipped = [&](int64_t count, std::string_view noun, std::string_view rest) {
      if (count > 0) notes.push_back(absl::StrFormat("skipped %s %s", Counted(count, noun), rest));
    };
    skipped(header_.title_lines, "line", "above the header");
    if (!roles().unused.empty()) notes.push_back("columns not used: " + Listed(roles().unused));
    skipped(empty_rows_, "row", absl::StrFormat("of empty cells, the first on line %d", first_empty_line_));
    skipped(repeated_headers_, "repeat", "of the header");
    if (long_rows_ > 0) {
      notes.push_back(absl::StrFormat("read %s with a line break inside quotes, the first on line %d",
                                      Counted(long_rows_, "row"), first_long_line_));
    }
    return notes;
  }

 private:
  // As in files that were joined, where each may also have a byte order mark.
  bool RepeatsHeader(Cells cells) const {
    const std::vector<std::string>& columns = header_.roles.columns;
    for (size_t column = columns.size() - 1; column > 0; --column) {
      if (cells[column] != columns[column]) return false;
    }
    return !header_is_numbers_ && (cells[0] == columns[0] || cells[0] == "\xef\xbb\xbf" + columns[0]);
  }

  // A word such as Total that starts a row is its caption, unless the user has said that the column holds names.
  absl::Status LookForTotals(Record& record) const {
    const auto word = std::ranges::find_if(record.cells, SaysTotal);
    if (word == record.cells.end()) return absl::OkStatus();
    const auto column = static_cast<size_t>(word - record.cells.begin());
    const auto has_classes = [&](const TaskRoles& task) {
      return task.label == column && !task.positive_label.empty();
    };
    const bool holds_names = roles().key == column || std::ranges::count(roles().inputs, column) > 0 ||
                             std::ranges::any_of(roles().tasks, has_classes);
    if (holds_names || !AllEmpty(record.cells.first(column))) {
      record.totals_word = *word;
      return absl::OkStatus();
    }
    return LineError(record.line, absl::StrFormat("the row starts with %s, like a spreadsheet's totals; remove it, or "
                                                  "if that is a name, put another column first",
                                                  Quoted(*word)));
  }

  absl::Status WrongCellCount() const {
    const size_t cells = records_.cells().size();
    const size_t columns = header_.roles.columns.size();
    const char* advice =
        cells < columns ? "complete the row or remove it" : "put quotes around a value that holds the delimiter";
    return LineError(records_.line(), absl::StrFormat("%s where the header has %d; %s",
                                                      Counted(static_cast<int64_t>(cells), "cell"), columns, advice));
  }

  RecordReader records_;
  Header header_;
  bool header_is_numbers_;  // Such as 0,1 from pandas, which a row may equal by chance.
  int64_t empty_rows_ = 0;
  int64_t first_empty_line_ = 0;
  int64_t repeated_headers_ = 0;
  int64_t long_rows_ = 0;  // A pair of stray quotes can swallow the rows between them.
  int64_t first_long_line_ = 0;
};

}  // namespace

absl::StatusOr<std::unique_ptr<InputTable>> OpenDelimitedTable(TextBuffer text, const ColumnChoices& choices) {
  RecordReader records(std::move(text));
  CLIENT_ASSIGN_OR_RETURN(header, ReadHeader(records, choices));
  return std::make_unique<DelimitedTable>(std::move(records), std::move(header));
}

}  // namespace recmeter::client
