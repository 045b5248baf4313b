#include "client/cli/commands/evaluation_history.h"

#include <algorithm>
#include <map>
#include <utility>

#include "client/cli/report/from_proto.h"
#include "client/core/trainer/status_macros.h"

namespace recmeter::client {

absl::StatusOr<std::vector<v1::Snapshot>> EvaluationsInRange(const Client& client, const v1::RunInfo& run,
                                                             const std::string& name, const HistoryQuery& query) {
  // An evaluation has one scope, which goes by the name "window".
  std::vector<std::string> metrics = query.metrics;
  std::erase_if(metrics, [](const std::string& metric) {
    return metric.starts_with("lifetime.") || metric.starts_with("interval.");
  });
  std::vector<v1::Snapshot> picked;
  if (run.evaluations().empty() || (metrics.empty() && !query.metrics.empty())) return picked;
  auto listed = client.ListEvaluations(run.name(), {.name = name, .metrics = metrics});
  // Beside the points, a name such as worst_step may be one that only they have.
  if (name.empty() && absl::IsInvalidArgument(listed.status())) return picked;
  CLIENT_ASSIGN_OR_RETURN(results, std::move(listed));
  std::erase_if(results, [&](const v1::Snapshot& result) {
    if (query.min_time && FromProto(result).time < *query.min_time) return true;
    if (!result.has_step()) return query.min_step || query.max_step;
    return result.step() < query.min_step.value_or(INT64_MIN) || result.step() > query.max_step.value_or(INT64_MAX);
  });
  std::map<std::string, int64_t> counts;
  for (const v1::Snapshot& result : results) ++counts[result.evaluation().name()];
  std::map<std::string, int64_t> met;
  for (v1::Snapshot& result : results) {
    const int64_t count = counts[result.evaluation().name()];
    const int64_t wanted = query.max_points == 0 ? count : std::min<int64_t>(query.max_points, count);
    const int64_t place = met[result.evaluation().name()]++;
    // The last of each of `wanted` equal stretches.
    if ((place + 1) * wanted / count > place * wanted / count) picked.push_back(std::move(result));
  }
  return picked;
}

std::vector<v1::HistoryPoint> AsPoints(std::span<const v1::Snapshot> evaluations) {
  std::vector<v1::HistoryPoint> points;
  for (const v1::Snapshot& result : evaluations) {
    v1::HistoryPoint& point = points.emplace_back();
    if (result.has_step()) point.set_step(result.step());
    *point.mutable_snapshot() = result;
  }
  return points;
}

}  // namespace recmeter::client
