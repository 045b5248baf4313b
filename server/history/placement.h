#pragma once

// Which of a run's points a new one belongs to, which ones thinning joins, and which ones a query gets. It takes only
// their headings.

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "server/history/grid.h"
#include "server/history/options.h"
#include "server/history/point.h"

namespace recmeter::server {

// A stored point without its values. Lists of them are oldest first.
struct Heading {
  int64_t ordinal = 0;
  uint64_t sequence = 0;
  uint64_t attempt = 0;
  std::optional<int64_t> step;
  int64_t rows = 0;
  int64_t time_ns = 0;
  Detail detail = Detail::kFull;
  int64_t bytes = 0;

  Position position() const { return Position::Of(step, rows); }
};

// Consecutive points that are to be one: the last, with the intervals of all.
struct PointRange {
  int64_t first_ordinal = 0;
  Heading last;
};

// Bounds are inclusive. A point without a step is outside any bound on steps.
struct HistoryQuery {
  std::optional<int64_t> min_step;
  std::optional<int64_t> max_step;
  std::optional<int64_t> min_time_ns;
  std::optional<int64_t> max_time_ns;
  size_t max_points = 0;  // 0 means all.
  Detail least_detail = Detail::kSums;
  std::optional<int64_t> after_ordinal;  // Of the last point of the previous page.
};

// The place of the point that `added` is a part of. Nothing if it begins a new one.
std::optional<size_t> FindHome(std::span<const Heading> points, const Grid& grid, const HistoryPoint& added);

// Widens `grid` until the points are no longer too much. `has_widened` says that they were laid out on a finer one.
std::vector<PointRange> Thin(std::span<const Heading> points, const HistoryOptions& options, bool has_widened,
                             Grid& grid);

// The interval of a point that is left out for its detail or for `max_points` goes to the next.
std::vector<PointRange> Pick(std::span<const Heading> points, const HistoryQuery& query);

}  // namespace recmeter::server
