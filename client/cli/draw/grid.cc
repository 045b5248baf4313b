#include "client/cli/draw/grid.h"

#include <algorithm>
#include <utility>

namespace recmeter::client {
namespace {

constexpr int kColumnGap = 2;  // The marker before the first column is as wide.
constexpr int kReadableNameWidth = 15;
constexpr int kLeastNameWidth = 5;

}  // namespace

void Grid::AddColumn(Column column) {
  column.least_width = std::max(column.least_width, Line(column.heading).width());
  columns_.push_back(std::move(column));
}

void Grid::AddRow(std::vector<Cell> cells, bool selected) {
  for (size_t column = 0; column < columns_.size(); ++column) {
    columns_[column].least_width = std::max(columns_[column].least_width, Line(cells[column].text).width());
  }
  if (selected) selected_ = static_cast<int>(rows_.size());
  rows_.push_back(std::move(cells));
}

std::vector<int> Grid::Widths(int width) const {
  std::vector<int> widths;
  int room = width;
  for (const Column& column : columns_) {
    widths.push_back(column.kind == Kind::kName ? std::min(column.least_width, kReadableNameWidth)
                                                : column.least_width);
    room -= kColumnGap + widths.back();
  }
  while (room < 0) {
    size_t sparest = 0;
    const auto spare = [&](size_t column) { return widths[column] > 0 ? columns_[column].spare : 0; };
    for (size_t column = 0; column < widths.size(); ++column) {
      if (spare(column) >= spare(sparest)) sparest = column;
    }
    if (spare(sparest) == 0) break;
    room += kColumnGap + std::exchange(widths[sparest], 0);
  }
  // Names take what is left, or give what is lacking.
  for (size_t column = 0; column < widths.size(); ++column) {
    if (columns_[column].kind != Kind::kName || widths[column] == 0) continue;
    const int fitted = std::min(std::max(widths[column] + room, kLeastNameWidth), columns_[column].least_width);
    room -= fitted - std::exchange(widths[column], fitted);
  }
  return widths;
}

Line Grid::DrawRow(Line line, const std::vector<Cell>& cells, const std::vector<int>& widths) const {
  for (size_t column = 0; column < widths.size(); ++column) {
    if (widths[column] == 0) continue;
    if (column > 0) line.Add(Repeated(" ", kColumnGap));
    const Line cell(Abbreviated(cells[column].text, widths[column]), cells[column].style);
    if (columns_[column].kind == Kind::kNumber) {
      line.Add(Repeated(" ", widths[column] - cell.width())).Add(cell);
    } else {
      line.Add(cell.Fitted(widths[column]));
    }
  }
  return line;
}

Lines Grid::Draw(int width, int most_rows, int anchor) const {
  const std::vector<int> widths = Widths(width);
  std::vector<Cell> headings;
  for (const Column& column : columns_) headings.push_back({column.heading, Style::kDim});
  Lines lines = {DrawRow(Line("  "), headings, widths)};

  const int rows = static_cast<int>(rows_.size());
  const int shown = std::clamp(most_rows, 0, rows);
  const int first = std::clamp(anchor - shown / 2, 0, rows - shown);
  for (int row = first; row < first + shown; ++row) {
    Line marker("  ");
    if (row == first && first > 0) marker = Line("↑ ", Style::kDim);
    if (row == first + shown - 1 && row + 1 < rows) marker = Line("↓ ", Style::kDim);
    if (row == selected_) marker = Line("▸ ", Style::kFirst);
    lines.push_back(DrawRow(marker, rows_[row], widths));
  }
  return lines;
}

}  // namespace recmeter::client
