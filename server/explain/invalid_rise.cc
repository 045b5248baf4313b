#include "server/explain/invalid_rise.h"

#include <algorithm>
#include <cmath>

#include "server/model/interval_values.h"

namespace recmeter::server {
namespace {

constexpr double kLeastRiseScore = 5;
constexpr double kLeastPartOfRise = 0.75;
constexpr double kLeastTimesTheOthers = 4;

double UnmaskedRows(const RowSums& sums) { return sums.cell.rows + static_cast<double>(InvalidRowsIn({}, sums)); }

double InvalidShare(const TaskPlan& task, const RowSums& sums) {
  return static_cast<double>(InvalidRowsIn(task, sums)) / std::max(UnmaskedRows(sums), 1.0);
}

// How many more invalid rows there are than at the earlier share.
double AddedInvalid(const TaskPlan& task, const RowSums& before, const RowSums& after) {
  return (InvalidShare(task, after) - InvalidShare(task, before)) * UnmaskedRows(after);
}

std::optional<Part> PartWithTheRise(const TaskPlan& task, const Breakdown& before, const Breakdown& after) {
  const double all_added = AddedInvalid(task, before.all, after.all);
  std::optional<Part> best;
  double best_fit = 0;
  for (const auto& [part, sums] : after.parts) {
    const auto earlier = std::ranges::lower_bound(before.parts, part, {}, &PartSums::part);
    const bool is_new = earlier == before.parts.end() || earlier->part != part;
    const double added = AddedInvalid(task, is_new ? before.all : earlier->sums, sums);
    const double rows = UnmaskedRows(sums);
    const double other_rows = UnmaskedRows(after.all) - rows;
    if (added < kLeastPartOfRise * all_added || other_rows <= 0) continue;
    // The others get one more, so that a handful of them with none proves nothing.
    if (added / rows < kLeastTimesTheOthers * (std::max(all_added - added, 0.0) + 1) / other_rows) continue;
    if (const double fit = added * added / rows; fit > best_fit) {
      best_fit = fit;
      best = part;
    }
  }
  return best;
}

}  // namespace

std::optional<InvalidRise> FindInvalidRise(const TaskPlan& task, const Breakdown& before, const Breakdown& after) {
  const double was = InvalidShare(task, before.all);
  const double is = InvalidShare(task, after.all);
  if (is <= 2 * was || UnmaskedRows(before.all) <= 0) return std::nullopt;
  const double pooled = InvalidShare(task, before.all + after.all);
  const double variance = pooled * (1 - pooled) * (1 / UnmaskedRows(before.all) + 1 / UnmaskedRows(after.all));
  if (is - was < kLeastRiseScore * std::sqrt(variance)) return std::nullopt;
  return InvalidRise{.share_before = was, .share_after = is, .part = PartWithTheRise(task, before, after)};
}

}  // namespace recmeter::server
