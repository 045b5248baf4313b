#include "client/cli/draw/plot.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <optional>

namespace recmeter::client {
namespace {

struct Bounds {
  Range x;
  Range y;
};

bool IsFinite(const PlotPoint& point) { return std::isfinite(point.x) && std::isfinite(point.y); }

std::optional<Bounds> BoundsOf(const Plot& plot) {
  std::optional<Bounds> bounds;
  for (const Series& series : plot.series) {
    for (const PlotPoint& point : series.points) {
      if (!IsFinite(point)) continue;
      const auto [x, y] = bounds.value_or(Bounds{{point.x, point.x}, {point.y, point.y}});
      bounds = {{std::min(x.low, point.x), std::max(x.high, point.x)},
                {std::min(y.low, point.y), std::max(y.high, point.y)}};
    }
  }
  return bounds;
}

// Which of `count` equal parts of `range` holds `value`.
int PartOf(double value, Range range, int count) {
  if (range.high <= range.low) return count / 2;
  return std::clamp(static_cast<int>((value - range.low) / (range.high - range.low) * count), 0, count - 1);
}

class Canvas {
 public:
  Canvas(Size size, Bounds bounds) : size_(size), bounds_(bounds), cells_(size.height, std::vector<Cell>(size.width)) {}

  void Add(const Series& series) {
    for (size_t index = 0; index < series.points.size(); ++index) {
      const PlotPoint& point = series.points[index];
      if (!IsFinite(point)) continue;
      if (index > 0 && IsFinite(series.points[index - 1])) {
        Join(DotAt(series.points[index - 1]), DotAt(point), series);
      } else {
        Set(DotAt(point), series);
      }
    }
  }

  Line Row(int row) const {
    Line line;
    for (const Cell& cell : cells_[row]) {
      const char braille[] = {'\xE2', static_cast<char>(0xA0 | cell.dots >> 6),
                              static_cast<char>(0x80 | (cell.dots & 0x3F)), '\0'};
      line.Add(cell.owner == nullptr ? " " : braille, cell.owner == nullptr ? Style::kPlain : cell.owner->style);
    }
    return line;
  }

 private:
  // From the top left.
  struct Dot {
    int x;
    int y;
  };
  struct Cell {
    uint8_t dots = 0;
    const Series* owner = nullptr;
  };

  Dot DotAt(const PlotPoint& point) const {
    return {PartOf(point.x, bounds_.x, 2 * size_.width),
            4 * size_.height - 1 - PartOf(point.y, bounds_.y, 4 * size_.height)};
  }

  void Join(Dot from, Dot to, const Series& series) {
    const int length = std::max(std::abs(to.x - from.x), std::abs(to.y - from.y));
    for (int done = 1; done <= length; ++done) {
      const double share = static_cast<double>(done) / length;
      const Dot dot = {from.x + static_cast<int>(std::lround(share * (to.x - from.x))),
                       from.y + static_cast<int>(std::lround(share * (to.y - from.y)))};
      const bool steep = std::abs(to.y - from.y) > std::max(1, std::abs(to.x - from.x));
      if (!series.dotted || (steep ? dot.y : dot.x) % 2 == 0) Set(dot, series);
    }
  }

  // A cell has one colour, so it shows only the first series that enters it.
  void Set(Dot dot, const Series& series) {
    constexpr uint8_t kBits[4][2] = {{0x01, 0x08}, {0x02, 0x10}, {0x04, 0x20}, {0x40, 0x80}};
    Cell& cell = cells_[dot.y / 4][dot.x / 2];
    if (cell.owner == nullptr) cell.owner = &series;
    if (cell.owner == &series) cell.dots |= kBits[dot.y % 4][dot.x % 2];
  }

  Size size_;
  Bounds bounds_;
  std::vector<std::vector<Cell>> cells_;
};

Line Heading(const Plot& plot, int width) {
  Line legend;
  for (const Series& series : plot.series) {
    if (!series.name.empty()) legend.Add(series.dotted ? "  ⠄⠄ " : "  ⠤⠤ ", series.style).Add(series.name, Style::kDim);
  }
  return Spread(plot.title, plot.title.width() + legend.width() <= width ? legend : Line(), width);
}

// The axis and the labels below it. The curves start after `margin` cells.
Lines HorizontalAxis(const Plot& plot, Range range, int margin, int width) {
  const int columns = width - margin;
  std::vector<bool> marked(columns);
  Line labels(plot.x_name, Style::kDim);
  for (const Mark& mark : HorizontalMarks(range, columns, plot.whole_x)) {
    const int column = PartOf(mark.value, range, columns);
    const int length = static_cast<int>(mark.label.size());
    const int start = std::min(std::max(margin + column - length / 2, margin - 1), width - length);
    if (start <= labels.width()) continue;
    marked[column] = true;
    labels = labels.Fitted(start).Add(mark.label, Style::kDim);
  }
  Line axis(Repeated(" ", margin - 1) + "└", Style::kDim);
  for (int column = 0; column < columns; ++column) {
    const bool is_flagged = std::ranges::any_of(plot.flags, [&](const Range& flag) {
      return flag.high >= range.low && flag.low <= range.high && PartOf(flag.low, range, columns) <= column &&
             column <= PartOf(flag.high, range, columns);
    });
    axis.Add(is_flagged ? "^" : marked[column] ? "┬" : "─", is_flagged ? Style::kBad : Style::kDim);
  }
  return {axis, labels};
}

Lines Body(const Plot& plot, Bounds bounds, Size size) {
  const int rows = size.height - 2;
  const VerticalAxis vertical = FitVerticalAxis(bounds.y, rows);
  int label_width = static_cast<int>(plot.x_name.size());
  for (const std::string& label : vertical.labels) label_width = std::max(label_width, static_cast<int>(label.size()));
  const int margin = label_width + 2;
  if (margin >= size.width) return {};

  Canvas canvas({size.width - margin, rows}, {bounds.x, vertical.range});
  for (const Series& series : plot.series) canvas.Add(series);
  Lines lines;
  for (const std::string& label : vertical.labels) {
    const std::string padding = Repeated(" ", label_width - static_cast<int>(label.size()));
    Line line(padding + label + (label.empty() ? " │" : " ┤"), Style::kDim);
    lines.push_back(line.Add(canvas.Row(static_cast<int>(lines.size()))));
  }
  for (const Line& line : HorizontalAxis(plot, bounds.x, margin, size.width)) lines.push_back(line);
  return lines;
}

}  // namespace

Lines Draw(const Plot& plot, Size size) {
  Lines lines;
  if (size.width >= kLeastPlotSize.width && size.height >= kLeastPlotSize.height) {
    const std::optional<Bounds> bounds = BoundsOf(plot);
    lines = bounds ? Body(plot, *bounds, {size.width, size.height - 1})
                   : Lines{Line(), Line("  " + plot.if_empty, Style::kDim)};
  }
  lines.insert(lines.begin(), Heading(plot, size.width));
  lines.resize(std::max(size.height, 0));
  for (Line& line : lines) line = line.Fitted(size.width);
  return lines;
}

std::string Stacked(const std::vector<Plot>& plots, Size terminal, const Appearance& appearance) {
  // Two fit on the screen, with the prompt.
  const Size size = {std::max(terminal.width, kLeastPlotSize.width), std::clamp(terminal.height / 2 - 1, 8, 20)};
  std::string text;
  for (const Plot& plot : plots) {
    if (!text.empty()) text += "\n";
    for (const Line& line : Draw(plot, size)) text += line.Render(appearance) + "\n";
  }
  return text;
}

}  // namespace recmeter::client
