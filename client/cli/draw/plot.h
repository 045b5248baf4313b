#pragma once

// Line plots in a terminal, drawn in Braille characters of 2 by 4 dots.

#include <string>
#include <vector>

#include "client/cli/draw/axes.h"
#include "client/cli/draw/line.h"

namespace recmeter::client {

// One that is not finite leaves a gap in its line.
struct PlotPoint {
  double x = 0;
  double y = 0;
};

struct Series {
  std::string name;
  // Joined in this order.
  std::vector<PlotPoint> points;
  Style style = Style::kFirst;
  // Tells it from a solid line where there is no colour.
  bool dotted = false;
};

struct Plot {
  Line title;
  // A short word, such as "step".
  std::string x_name;
  // Keeps the marks of the x axis on whole numbers.
  bool whole_x = false;
  // Earlier ones are drawn over later ones.
  std::vector<Series> series;
  // Stands in for a plot with no finite point.
  std::string if_empty = "no values";
  // Stretches of the x axis to call attention to.
  std::vector<Range> flags;
};

// The least size that has room for a curve. A smaller plot is its title alone.
inline constexpr Size kLeastPlotSize = {.width = 20, .height = 6};

// Exactly `size`, with the title, a legend if it fits, and axes that span the points.
Lines Draw(const Plot& plot, Size size);

// One below the other, each as wide as the terminal.
std::string Stacked(const std::vector<Plot>& plots, Size terminal, const Appearance& appearance);

}  // namespace recmeter::client
