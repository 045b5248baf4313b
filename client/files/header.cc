#include "client/files/header.h"

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "client/files/cells.h"

namespace recmeter::client {
namespace {

constexpr char kDelimiters[] = {',', '\t', ';', '|'};
constexpr int64_t kMostTitleLines = 100;

// Of all the ways to read the first lines, the one most like a header makes the best error.
class BestError {
 public:
  void Offer(std::span<const std::string_view> cells, absl::Status error) {
    const Likeness likeness{cells.size() > 1 && NamesAnyRole(cells), cells.size()};
    if (likeness <= likeness_) return;
    likeness_ = likeness;
    error_ = std::move(error);
  }

  const absl::Status& error() const { return error_; }

 private:
  using Likeness = std::pair<bool, size_t>;

  Likeness likeness_;
  absl::Status error_ = absl::InvalidArgumentError("it is empty; expected a header such as prediction,label");
};

}  // namespace

absl::StatusOr<Header> ReadHeader(RecordReader& records, const ColumnChoices& choices) {
  BestError best;
  for (int64_t title_lines = 0; title_lines <= kMostTitleLines;) {
    bool has_text = false;
    bool has_numbers = false;
    std::optional<char> workable_delimiter;
    absl::Status split_error;
    for (const char delimiter : kDelimiters) {
      const RecordReader::Outcome outcome = records.Split(delimiter);
      if (outcome == RecordReader::Outcome::kEnd) return best.error();
      split_error.Update(records.Explain(outcome));
      if (outcome != RecordReader::Outcome::kRecord) continue;
      if (title_lines > 0 && records.cells().front().starts_with("{\"")) {
        return LineError(records.line(), "JSON follows other text; remove every line that is not a JSON object");
      }
      if (!workable_delimiter) workable_delimiter = delimiter;
      if (std::ranges::all_of(records.cells(), &std::string_view::empty)) {
        has_text = false;
        break;
      }
      has_text = true;
      absl::StatusOr<ColumnRoles> roles = ParseColumnRoles(records.cells(), choices);
      if (!roles.ok() && records.cells().front().starts_with('#')) {  // As NumPy's savetxt writes a header.
        std::vector<std::string_view> names(records.cells().begin(), records.cells().end());
        names.front().remove_prefix(std::min(names.front().find_first_not_of("# "), names.front().size()));
        if (auto uncommented = ParseColumnRoles(names, choices); uncommented.ok()) roles = std::move(uncommented);
      }
      if (roles.ok()) {
        records.Advance();
        return Header{.roles = *std::move(roles), .delimiter = delimiter, .title_lines = title_lines};
      }
      const bool numbers = std::ranges::count_if(records.cells(), IsNumber) >= 2;
      has_numbers = has_numbers || numbers;
      if (!numbers || title_lines == 0) {
        best.Offer(records.cells(), LineError(records.line(), std::string(roles.status().message())));
      }
    }
    if (!workable_delimiter) return split_error;
    if (has_numbers) break;
    records.Split(*workable_delimiter);
    records.Advance();
    if (has_text) ++title_lines;
  }
  return best.error();
}

}  // namespace recmeter::client
