#pragma once

// Snapshots as plain values, for the code that draws and judges them.

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/time/time.h"
#include "recmeter/v1/service.pb.h"

namespace recmeter::client {

inline constexpr const char* kWindow = "window";
inline constexpr const char* kLifetime = "lifetime";
inline constexpr const char* kInterval = "interval";

struct Value {
  // Such as "window.auc".
  std::string Name() const { return scope + "." + metric; }

  std::string scope;
  std::string metric;
  std::optional<double> number;
  bool is_count = false;
  // Why there is no number.
  std::string undefined;
  // A point of the history has no number only because it was not read there.
  bool unread = false;
};

struct TaskSpike {
  // As `explain --steps` takes them.
  std::string Steps() const { return std::to_string(spike.first_step()) + ":" + std::to_string(spike.last_step()); }

  std::string task;
  v1::Spike spike;
};

struct Reading;

class TaskReading {
 public:
  TaskReading(std::string task, std::vector<Value> values, int64_t invalid);

  const std::vector<Value>& values() const { return values_; }
  // Null if the task lacks it.
  const Value* Find(std::string_view scope, std::string_view metric) const;
  // Each once, in the daemon's order.
  std::vector<std::string> Metrics() const;

  std::string name;
  int64_t invalid_rows = 0;
  // In a spread run: what the values of its daemon cover.
  std::shared_ptr<const Reading> part;

 private:
  std::vector<Value> values_;
  // Their places, by metric and scope. A metric with a value per segment has thousands.
  std::vector<uint32_t> sorted_;
};

struct Reading {
  // Null if the run lacks it.
  const TaskReading* Find(std::string_view task) const;
  const Value* Find(std::string_view task, std::string_view scope, std::string_view metric) const;

  // What the task's values cover.
  const Reading& Covering(const TaskReading& task) const { return task.part ? *task.part : *this; }

  uint64_t sequence = 0;
  uint64_t attempt = 0;
  // The highest of any rank.
  std::optional<int64_t> step;
  int64_t rows = 0;
  int64_t window_rows = 0;
  int64_t dropped_rows = 0;
  int64_t refused_rows = 0;
  int64_t late_rows = 0;
  int64_t conflicting_rows = 0;
  absl::Time time;
  absl::Duration age;
  std::vector<TaskReading> tasks;
  uint32_t world_size = 0;
  std::vector<v1::RankState> ranks;
  bool is_evaluation = false;
  bool incomplete = false;              // As the daemon gave it; see Gaps.
  std::vector<uint32_t> missing_ranks;  // Those that a wait missed or else, if none, the absent ones.
  std::string outdated;

  // Those of a spread run, without their tasks.
  std::vector<std::shared_ptr<const Reading>> parts;
  // These are of such a part. One that is missing has nothing else.
  std::string fault;
  bool is_missing = false;
  // For what one daemon has of a spread run.
  uint32_t tasks_elsewhere = 0;
};

// Why the values of `scope` are incomplete, such as "missing ranks 2, 3; 48 rows dropped". Empty if they are whole.
//
// This goes beyond the daemon's flag, since the lifetime never gets over a lost row.
std::string Gaps(const Reading& reading, std::string_view scope);

// Says that the reading has only some of its run's tasks, if so.
std::string Elsewhere(const Reading& reading);

// Oldest first.
using Readings = std::vector<std::shared_ptr<const Reading>>;

absl::Duration FromProto(const google::protobuf::Duration& duration);
Value FromProto(const v1::MetricValue& value, const char* scope);
TaskReading FromProto(const v1::TaskSnapshot& task);
Reading FromProto(const v1::Snapshot& snapshot);
Reading FromProto(const v1::HistoryPoint& point);
Readings FromProto(std::span<const v1::HistoryPoint> points);

// By task, and then oldest first.
std::vector<TaskSpike> SpikesOf(const v1::GetHistoryResponse& history);

// Whether every point has a step, and those never start again.
bool IsByStep(const Readings& history);

}  // namespace recmeter::client
