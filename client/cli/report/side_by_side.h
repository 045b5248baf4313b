#pragma once

// The histories of two runs, read at the same steps.

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "client/cli/report/reading.h"

namespace recmeter::client {

struct SideBySide {
  struct Point {
    // B less A, if both have a value.
    std::optional<double> Difference() const;

    int64_t at = 0;
    // Of A and B. Nothing where the value is undefined.
    std::array<std::optional<double>, 2> numbers;
    // The run has no point here, so its number is on the line between those before and after.
    std::array<bool, 2> interpolated{};
  };

  struct Series {
    std::string task;
    // Such as "window.auc".
    std::string name;
    std::vector<Point> points;
  };

  // Every value that both have, wherever either has a point within the other's range. Above `max_points` those are
  // thinned evenly, keeping the last; 0 keeps all.
  static SideBySide Of(const Readings& a, const Readings& b, size_t max_points);

  // Otherwise it is by rows, since a run's steps are missing or have started again.
  bool by_step = true;
  // The ranges have a step, or a count of rows, in common.
  bool overlap = false;
  std::vector<Series> series;
};

std::string SideBySideText(const std::string& run_a, const std::string& run_b, const SideBySide& both);
std::string SideBySideJson(const std::string& run_a, const std::string& run_b, const SideBySide& both);

}  // namespace recmeter::client
