#include "client/cli/report/from_proto.h"

#include <algorithm>

namespace recmeter::client {

std::string BackendName(const v1::RunInfo& run) {
  return run.has_device() ? run.backend() + ":" + std::to_string(run.device()) : run.backend();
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

std::vector<RankReading> FromProto(const google::protobuf::RepeatedPtrField<v1::RankState>& ranks) {
  std::vector<RankReading> readings;
  for (const v1::RankState& rank : ranks) {
    readings.push_back({.rank = rank.rank(),
                        .step = rank.has_step() ? std::optional(rank.step()) : std::nullopt,
                        .rows = rank.rows(),
                        .dropped_rows = rank.dropped_rows(),
                        .connected = rank.connected(),
                        .closed = rank.closed(),
                        .idle = FromProto(rank.idle())});
  }
  return readings;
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
                  .ranks = FromProto(snapshot.ranks()),
                  .is_evaluation = snapshot.has_evaluation(),
                  .incomplete = snapshot.incomplete(),
                  .missing_ranks = {missing.begin(), missing.end()},
                  .outdated = snapshot.outdated()};
  for (const RankReading& rank : reading.ranks) reading.step = std::max(reading.step, rank.step);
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

}  // namespace recmeter::client
