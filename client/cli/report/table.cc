#include "client/cli/report/table.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "client/core/trainer/text.h"

namespace recmeter::client {

Table::Table(const std::vector<std::string>& headings, size_t text_columns)
    : text_columns_(text_columns), widths_(headings.size()) {
  AddRow(headings);
}

void Table::AddRow(const std::vector<std::string>& cells) {
  std::vector<std::string>& row = rows_.emplace_back();
  for (size_t column = 0; column < widths_.size(); ++column) {
    row.push_back(Printable(cells[column]));
    widths_[column] = std::max(widths_[column], DisplayWidth(row.back()));
  }
}

std::string Table::Render() const {
  std::string text;
  for (const std::vector<std::string>& row : rows_) {
    std::string line;
    for (size_t column = 0; column < row.size(); ++column) {
      const std::string padding(widths_[column] - DisplayWidth(row[column]), ' ');
      line += column < text_columns_ ? row[column] + padding : padding + row[column];
      line += "  ";
    }
    absl::StripTrailingAsciiWhitespace(&line);
    text += line + "\n";
  }
  return text;
}

}  // namespace recmeter::client
