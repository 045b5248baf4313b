#include "server/history/placement.h"

#include <algorithm>

namespace recmeter::server {
namespace {

// Otherwise the steps start again between them, or begin.
bool Continues(const Heading& earlier, const Heading& later) {
  const Position from = earlier.position();
  const Position to = later.position();
  return from.is_step == to.is_step && from.value < to.value;
}

// Joins each range to the one before it where `joins` says so of its place.
template <typename Joins>
std::vector<PointRange> JoinWhere(const std::vector<PointRange>& ranges, const Joins& joins) {
  std::vector<PointRange> joined;
  for (size_t i = 0; i < ranges.size(); ++i) {
    if (i == 0 || !joins(i)) {
      joined.push_back(ranges[i]);
      continue;
    }
    const int64_t bytes = std::max(joined.back().last.bytes, ranges[i].last.bytes);  // Most parts are in both.
    joined.back().last = ranges[i].last;
    joined.back().last.bytes = bytes;
  }
  return joined;
}

bool IsWithin(const Heading& point, const HistoryQuery& query) {
  const auto within = [](std::optional<int64_t> value, std::optional<int64_t> least, std::optional<int64_t> most) {
    return (!least || value >= least) && (!most || (value && value <= most));
  };
  return within(point.step, query.min_step, query.max_step) &&
         within(point.time_ns, query.min_time_ns, query.max_time_ns);
}

}  // namespace

std::optional<size_t> FindHome(std::span<const Heading> points, const Grid& grid, const HistoryPoint& added) {
  if (points.empty()) return std::nullopt;
  const Heading& last = points.back();
  if (added.rows == last.rows) return points.size() - 1;
  if (!added.step || !last.step) {
    return grid.Joins(last.position(), added.position()) ? std::optional(points.size() - 1) : std::nullopt;
  }
  const int64_t first_step = added.interval.steps ? added.interval.steps->first : *added.step;
  if (added.attempt > last.attempt && first_step <= *last.step) return std::nullopt;
  std::optional<size_t> home;
  for (size_t i = points.size(); i-- > 0 && grid.CellOf(points[i].position()) >= grid.CellOf(added.position());) {
    home = i;
    if (i > 0 && !Continues(points[i - 1], points[i])) break;
  }
  return home;
}

std::vector<PointRange> Thin(std::span<const Heading> points, const HistoryOptions& options, bool has_widened,
                             Grid& grid) {
  std::vector<PointRange> ranges;
  for (const Heading& point : points) ranges.push_back({point.ordinal, point});
  const auto continues = [&](size_t i) { return Continues(ranges[i - 1].last, ranges[i].last); };
  const auto shares_cell = [&](size_t i) {
    return continues(i) && grid.Joins(ranges[i - 1].last.position(), ranges[i].last.position());
  };
  if (has_widened) ranges = JoinWhere(ranges, shares_cell);
  while (true) {
    int64_t bytes = 0;
    size_t with_steps = 0;
    size_t new_beginnings = 0;
    for (size_t i = 0; i < ranges.size(); ++i) {
      bytes += ranges[i].last.bytes;
      with_steps += ranges[i].last.step ? 1 : 0;
      new_beginnings += i > 0 && !continues(i) ? 1 : 0;
    }
    if (!options.IsTooMuch(std::ssize(ranges), bytes)) return ranges;
    // No spacing helps a job whose steps keep starting again.
    if (3 * new_beginnings < ranges.size() && grid.Widen(2 * with_steps > ranges.size())) {
      ranges = JoinWhere(ranges, shares_cell);
    } else {
      ranges = JoinWhere(ranges, [](size_t i) { return i % 2 == 1; });
    }
  }
}

std::vector<PointRange> Pick(std::span<const Heading> points, const HistoryQuery& query) {
  std::vector<PointRange> ranges;
  int64_t first = 0;  // None yet, since ordinals count from 1.
  for (const Heading& point : points) {
    if (!IsWithin(point, query) || point.ordinal < query.after_ordinal) {
      first = 0;
      continue;
    }
    if (first == 0) first = point.ordinal;
    if (point.detail < query.least_detail && point.ordinal != query.after_ordinal) continue;
    ranges.push_back({first, point});
    first = 0;
  }
  // The last point of the previous page takes part, so that this one goes on at the same pace.
  const size_t known = !ranges.empty() && ranges.front().last.ordinal == query.after_ordinal ? 1 : 0;
  if (const size_t count = query.max_points + known; query.max_points != 0 && ranges.size() > count) {
    // Evenly spaced, with the last and, given two, the first.
    std::vector<bool> kept(ranges.size());
    kept.back() = true;
    for (size_t i = 0; i + 1 < count; ++i) kept[i * (ranges.size() - 1) / (count - 1)] = true;
    ranges = JoinWhere(ranges, [&](size_t i) { return !kept[i - 1]; });
  }
  if (known > 0) ranges.erase(ranges.begin());
  return ranges;
}

}  // namespace recmeter::server
