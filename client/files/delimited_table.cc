#include <algorithm>
#include <utility>

#include "absl/strings/match.h"
#include "client/core/trainer/status_macros.h"
#include "client/core/trainer/text.h"
#include "client/files/cells.h"
#include "client/files/errors.h"
#include "client/files/input_table.h"
#include "client/files/record_reader.h"

namespace recmeter::client {
namespace {

using Cells = std::span<const std::string_view>;
using Outcome = RecordReader::Outcome;

constexpr char kDelimiters[] = {',', '\t', ';', '|'};
constexpr int64_t kMostTitleLines = 100;

bool AllEmpty(Cells cells) {
  return std::ranges::all_of(cells, [](std::string_view cell) { return cell.empty(); });
}

bool FillsColumns(Cells cells, const ColumnRoles& roles) {
  return cells.size() >= roles.own_columns && AllEmpty(cells.subspan(roles.own_columns));
}

bool SaysTotal(const std::string_view& cell) {
  if (cell.empty() || cell.front() < 'A') return false;
  const size_t letters = cell.size() - (cell.ends_with(':') ? 1 : 0);
  const auto is = [&](const char* word) { return absl::EqualsIgnoreCase({cell.data(), letters}, word); };
  return is("total") || is("totals") || is("subtotal") || is("grand total") || is("sum") || is("average") || is("mean");
}

// NumPy's savetxt puts "# " before a header.
absl::StatusOr<ColumnRoles> ParseHeader(Cells cells, const ColumnChoices& choices) {
  absl::StatusOr<ColumnRoles> roles = ParseColumnRoles(cells, choices);
  if (roles.ok() || cells.empty() || !cells.front().starts_with('#')) return roles;
  std::vector<std::string_view> names(cells.begin(), cells.end());
  names.front().remove_prefix(std::min(names.front().find_first_not_of("# "), names.front().size()));
  const absl::StatusOr<ColumnRoles> uncommented = ParseColumnRoles(names, choices);
  return uncommented.ok() ? uncommented : roles;
}

// Of all the ways to read the first lines, the one most like a header makes the best error.
struct BestError {
  void Offer(Cells cells, absl::Status offered) {
    const std::pair<bool, size_t> offered_likeness{cells.size() > 1 && NamesAnyRole(cells), cells.size()};
    if (offered_likeness <= likeness) return;
    likeness = offered_likeness;
    error = std::move(offered);
  }

  std::pair<bool, size_t> likeness;
  absl::Status error = Refusal("it is empty; expected a header such as prediction,label");
};

class DelimitedTable : public InputTable {
 public:
  explicit DelimitedTable(ByteSource& text) : records_(text) {}

  // Finds the first record that is a header under some delimiter. It looks past titles, but never past a row of
  // numbers.
  absl::Status ReadHeader(const ColumnChoices& choices) {
    BestError best;
    while (title_lines_ <= kMostTitleLines) {
      bool has_text = false;
      bool has_numbers = false;
      std::optional<char> workable_delimiter;
      absl::Status split_error;
      for (const char delimiter : kDelimiters) {
        const Outcome outcome = records_.Split(delimiter);
        if (outcome == Outcome::kEnd) return best.error;
        split_error.Update(records_.Explain(outcome));
        if (outcome != Outcome::kRecord) continue;
        const Cells cells = records_.cells();
        if (title_lines_ > 0 && cells.front().starts_with("{\"")) {
          return LineError(records_.line(), "JSON follows other text; remove every line that is not a JSON object");
        }
        if (!workable_delimiter) workable_delimiter = delimiter;
        has_text = !AllEmpty(cells);
        if (!has_text) break;
        const absl::StatusOr<ColumnRoles> roles = ParseHeader(cells, choices);
        if (roles.ok()) {
          records_.Advance();
          // savetxt puts spaces between the numbers, whatever is between the names.
          const bool one_cell = records_.Split(delimiter) == Outcome::kRecord && records_.cells().size() == 1;
          return Begin(*roles, one_cell && IsSpacedRow(*roles) ? ' ' : delimiter);
        }
        const bool numbers = std::ranges::count_if(cells, IsNumber) >= 2;
        has_numbers = has_numbers || numbers;
        if (!numbers || title_lines_ == 0) best.Offer(cells, At(Line(), roles.status()));
      }
      if (has_numbers) break;
      // A title may have the words of a header, so spaces are taken for delimiters only if the next line agrees.
      absl::StatusOr<ColumnRoles> spaced;
      if (records_.Split(' ') == Outcome::kRecord) {
        spaced = ParseHeader(records_.cells().subspan(records_.cells().front() == "#" ? 1 : 0), choices);
      }
      if (!workable_delimiter && !spaced.ok()) return split_error;
      records_.Split(workable_delimiter.value_or(' '));
      records_.Advance();
      if (spaced.ok() && IsSpacedRow(*spaced)) return Begin(*spaced, ' ');
      if (has_text) ++title_lines_;
    }
    return best.error;
  }

  char usual_mark() const override { return delimiter_ == ';' ? ',' : '.'; }

  absl::Status Next(Record& record) override {
    for (record.cells = {};; records_.Advance()) {
      Outcome outcome = records_.Split(delimiter_);
      if (records_.has_backslash_before_quote()) outcome = ChooseEscapes(outcome);
      if (outcome != Outcome::kRecord) return records_.Explain(outcome);
      const Cells cells = records_.cells();
      if (AllEmpty(cells) && !(roles_.own_columns == 1 && records_.starts_with_quote())) {
        // A spreadsheet's empty row. Unlike a blank line, it may also have been a row of missing values.
        if (cells.size() > 1 && empty_rows_++ == 0) first_empty_line_ = records_.line();
        if (roles_.own_columns == 1 && doubtful_line_ == 0) doubtful_line_ = records_.line();
      } else if (doubtful_line_ > 0) {
        return LineError(doubtful_line_,
                         "it is empty, which in a file of one column may be a missing value; remove it, or write the "
                         "value, such as inf for the rank of an item that was not retrieved");
      } else if (!FillsColumns(cells, roles_)) {
        const char* advice = cells.size() < roles_.own_columns ? "complete the row or remove it"
                                                               : "put quotes around a value that holds the delimiter";
        return Refusal("%s: %s where the header has %d; %s", Line(), Counted(std::ssize(cells), "cell"),
                       roles_.own_columns, advice);
      } else if (RepeatsHeader(cells)) {
        ++repeated_headers_;
      } else {
        const auto word = std::ranges::find_if(cells, SaysTotal);
        record = {.cells = cells, .line = records_.line(), .totals_word = word == cells.end() ? "" : *word};
        if (records_.spans_lines() && long_rows_++ == 0) first_long_line_ = record.line;
        records_.Advance();
        return absl::OkStatus();
      }
    }
  }

  std::vector<std::string> Notes() const override {
    std::vector<std::string> notes;
    const auto skipped = [&](int64_t count, std::string_view noun, std::string_view rest) {
      if (count > 0) notes.push_back(absl::StrFormat("skipped %s %s", Counted(count, noun), rest));
    };
    skipped(title_lines_, "line", "above the header");
    skipped(empty_rows_, "row", absl::StrFormat("of empty cells, the first on line %d", first_empty_line_));
    skipped(repeated_headers_, "repeat", "of the header");
    if (long_rows_ > 0) {
      notes.push_back(absl::StrFormat("read %s with a line break inside quotes, the first on line %d",
                                      Counted(long_rows_, "row"), first_long_line_));
    }
    return notes;
  }

 private:
  std::string Line() const { return absl::StrFormat("line %d", records_.line()); }

  bool IsSpacedRow(const ColumnRoles& roles) {
    const size_t prediction = roles.tasks[0].predictions[0];
    return records_.Split(' ') == Outcome::kRecord && FillsColumns(records_.cells(), roles) &&
           prediction < roles.own_columns && IsNumber(records_.cells()[prediction]);
  }

  absl::Status Begin(const ColumnRoles& roles, char delimiter) {
    roles_ = roles;
    delimiter_ = delimiter;
    header_is_numbers_ = std::ranges::all_of(std::span(roles.columns).first(roles.own_columns), IsNumber);
    return absl::OkStatus();
  }

  // Spark writes a quote as \", while other programs may end a cell with a backslash. The reading stays as it is
  // unless only the other one makes a row.
  Outcome ChooseEscapes(Outcome outcome) {
    const auto is_row = [&](Outcome split) {
      return split == Outcome::kRecord && FillsColumns(records_.cells(), roles_);
    };
    if (is_row(outcome)) return outcome;
    records_.SwitchEscapes();
    if (is_row(records_.Split(delimiter_))) return Outcome::kRecord;
    records_.SwitchEscapes();
    return records_.Split(delimiter_);
  }

  // As in files that were joined, where each may also have a byte order mark.
  bool RepeatsHeader(Cells cells) const {
    const std::vector<std::string>& columns = roles_.columns;
    for (size_t column = roles_.own_columns - 1; column > 0; --column) {
      if (cells[column] != columns[column]) return false;
    }
    return !header_is_numbers_ && (cells[0] == columns[0] || cells[0] == "\xef\xbb\xbf" + columns[0]);
  }

  RecordReader records_;
  char delimiter_ = ',';
  bool header_is_numbers_ = false;  // Such as 0,1 from pandas, which a row may equal by chance.
  int64_t title_lines_ = 0;         // Lines with text above the header.
  int64_t empty_rows_ = 0;
  int64_t first_empty_line_ = 0;
  int64_t doubtful_line_ = 0;  // An empty one in a file of one column, which no row may follow.
  int64_t repeated_headers_ = 0;
  int64_t long_rows_ = 0;  // A pair of stray quotes can swallow the rows between them.
  int64_t first_long_line_ = 0;
};

}  // namespace

absl::StatusOr<std::unique_ptr<InputTable>> OpenDelimitedTable(ByteSource& text, const ColumnChoices& choices) {
  auto table = std::make_unique<DelimitedTable>(text);
  CLIENT_RETURN_IF_ERROR(table->ReadHeader(choices));
  return table;
}

}  // namespace recmeter::client
