#include "client/cli/report/reading.h"

#include <algorithm>
#include <numeric>
#include <set>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "client/core/trainer/text.h"

namespace recmeter::client {
namespace {

using MetricAndScope = std::pair<std::string_view, std::string_view>;

auto KeysOf(const std::vector<Value>& values) {
  return [&values](uint32_t place) { return MetricAndScope(values[place].metric, values[place].scope); };
}

std::string GapsOfParts(const Reading& reading, std::string_view scope) {
  constexpr size_t kMostTasksNamed = 4;
  std::vector<std::string> causes;
  std::set<std::string> distinct;
  for (const std::shared_ptr<const Reading>& part : reading.parts) {
    const std::string gaps = Gaps(*part, scope);
    distinct.insert(gaps);
    if (gaps.empty()) continue;
    std::vector<std::string> names;
    for (const TaskReading& task : reading.tasks) {
      if (task.part == part) names.push_back(Quoted(task.name));
    }
    const size_t more = names.size() - std::min(names.size(), kMostTasksNamed);
    names.resize(names.size() - more);
    causes.push_back(absl::StrCat("for ", absl::StrJoin(names, ", "),
                                  more > 0 ? absl::StrCat(" and ", more, " more") : "", ": ", gaps));
  }
  return distinct.size() == 1 ? *distinct.begin() : absl::StrJoin(causes, "; ");
}

}  // namespace

TaskReading::TaskReading(std::string task, std::vector<Value> values, int64_t invalid)
    : name(std::move(task)), invalid_rows(invalid), values_(std::move(values)), sorted_(values_.size()) {
  std::iota(sorted_.begin(), sorted_.end(), 0);
  std::ranges::sort(sorted_, {}, KeysOf(values_));
}

const Value* TaskReading::Find(std::string_view scope, std::string_view metric) const {
  const MetricAndScope key(metric, scope);
  const auto found = std::ranges::lower_bound(sorted_, key, {}, KeysOf(values_));
  return found == sorted_.end() || KeysOf(values_)(*found) != key ? nullptr : &values_[*found];
}

std::vector<std::string> TaskReading::Metrics() const {
  std::vector<std::string> metrics;
  std::set<std::string_view> seen;
  for (const Value& value : values_) {
    if (seen.insert(value.metric).second) metrics.push_back(value.metric);
  }
  return metrics;
}

const TaskReading* Reading::Find(std::string_view task) const {
  // A report looks one task up in many readings, and then the next. Among thousands, a search from the start is slow.
  thread_local size_t last_place = 0;
  for (size_t tried = 0; tried < tasks.size(); ++tried) {
    const size_t place = (last_place + tried) % tasks.size();
    if (tasks[place].name != task) continue;
    last_place = place;
    return &tasks[place];
  }
  return nullptr;
}

const Value* Reading::Find(std::string_view task, std::string_view scope, std::string_view metric) const {
  const TaskReading* found = Find(task);
  return found == nullptr ? nullptr : found->Find(scope, metric);
}

std::string Elsewhere(const Reading& reading) {
  if (reading.tasks_elsewhere == 0) return "";
  return absl::StrCat("the run has ", Counted(reading.tasks_elsewhere, "further task"),
                      " on other daemons; give --server all their addresses, with commas");
}

std::string Gaps(const Reading& reading, std::string_view scope) {
  if (!reading.fault.empty()) return Printable(reading.fault);
  if (!reading.parts.empty()) return GapsOfParts(reading, scope);
  constexpr size_t kMostNamed = 16;
  std::vector<std::string> causes;
  if (std::vector<uint32_t> ranks = reading.missing_ranks; !ranks.empty()) {
    const bool more = ranks.size() > kMostNamed;
    if (more) ranks.resize(kMostNamed);
    causes.push_back(absl::StrCat("missing ranks ", absl::StrJoin(ranks, ", "), more ? ", ..." : ""));
  }
  if (reading.incomplete || (scope == kLifetime && !reading.is_evaluation)) {
    if (reading.dropped_rows > 0) causes.push_back(Counted(reading.dropped_rows, "row") + " dropped");
    if (reading.refused_rows > 0) causes.push_back(Counted(reading.refused_rows, "row") + " refused");
  }
  if (reading.conflicting_rows > 0) {
    causes.push_back(Counted(reading.conflicting_rows, "row") + " that repeated an id with another label");
  }
  if (reading.incomplete && causes.empty()) causes.emplace_back("some rows never arrived");
  if (!reading.outdated.empty()) causes.push_back(Printable(reading.outdated));
  return absl::StrJoin(causes, "; ");
}

absl::Duration FromProto(const google::protobuf::Duration& duration) {
  return absl::Seconds(duration.seconds()) + absl::Nanoseconds(duration.nanos());
}

Value FromProto(const v1::MetricValue& value, const char* scope) {
  Value plain{.scope = scope,
              .metric = value.name(),
              .is_count = value.result_case() == v1::MetricValue::kCount,
              .undefined = value.undefined(),
              .unread = value.unread()};
  if (plain.is_count) plain.number = static_cast<double>(value.count());
  if (value.result_case() == v1::MetricValue::kValue) plain.number = value.value();
  return plain;
}

TaskReading FromProto(const v1::TaskSnapshot& task) {
  std::vector<Value> values;
  for (const v1::MetricValue& value : task.window()) values.push_back(FromProto(value, kWindow));
  for (const v1::MetricValue& value : task.lifetime()) values.push_back(FromProto(value, kLifetime));
  for (const v1::MetricValue& value : task.interval()) values.push_back(FromProto(value, kInterval));
  const v1::InvalidRows& invalid = task.invalid_rows();
  return {task.name(), std::move(values), invalid.weight() + invalid.prediction() + invalid.label()};
}

Reading FromProto(const v1::Snapshot& snapshot) {
  const auto& missing = snapshot.missing_ranks().empty() ? snapshot.absent_ranks() : snapshot.missing_ranks();
  Reading reading{.sequence = snapshot.sequence(),
                  .attempt = snapshot.attempt(),
                  .rows = snapshot.rows(),
                  .window_rows = snapshot.window_rows(),
                  .dropped_rows = snapshot.dropped_rows(),
                  .refused_rows = snapshot.refused_rows(),
                  .late_rows = snapshot.late_rows(),
                  .conflicting_rows = snapshot.conflicting_rows(),
                  .time = absl::FromUnixSeconds(snapshot.time().seconds()) + absl::Nanoseconds(snapshot.time().nanos()),
                  .age = FromProto(snapshot.age()),
                  .world_size = snapshot.world_size(),
                  .ranks = {snapshot.ranks().begin(), snapshot.ranks().end()},
                  .is_evaluation = snapshot.has_evaluation(),
                  .incomplete = snapshot.incomplete(),
                  .missing_ranks = {missing.begin(), missing.end()},
                  .outdated = snapshot.outdated()};
  for (const v1::RankState& rank : reading.ranks) {
    if (rank.has_step()) reading.step = std::max(reading.step, std::optional(rank.step()));
  }
  for (const v1::TaskSnapshot& task : snapshot.tasks()) reading.tasks.push_back(FromProto(task));
  reading.tasks_elsewhere = snapshot.tasks_elsewhere();
  for (const v1::SnapshotPart& part : snapshot.parts()) {
    const auto own = std::make_shared<Reading>(FromProto(part.snapshot()));
    own->fault = part.fault();
    own->is_missing = !part.has_snapshot();
    for (const uint32_t task : part.tasks()) reading.tasks[task].part = own;
    reading.parts.push_back(own);
  }
  return reading;
}

Reading FromProto(const v1::HistoryPoint& point) {
  Reading reading = FromProto(point.snapshot());
  if (point.has_step()) reading.step = point.step();
  return reading;
}

Readings FromProto(std::span<const v1::HistoryPoint> points) {
  Readings readings;
  for (const v1::HistoryPoint& point : points) readings.push_back(std::make_shared<Reading>(FromProto(point)));
  return readings;
}

std::vector<TaskSpike> SpikesOf(const v1::GetHistoryResponse& history) {
  std::vector<TaskSpike> spikes;
  for (const v1::TaskSpikes& task : history.tasks()) {
    for (const v1::Spike& spike : task.spikes()) spikes.push_back({task.name(), spike});
  }
  return spikes;
}

bool IsByStep(const Readings& history) {
  return std::ranges::all_of(history, [](const auto& reading) { return reading->step.has_value(); }) &&
         std::ranges::is_sorted(history, {}, [](const auto& reading) { return reading->step; });
}

}  // namespace recmeter::client
