#include "client/cli/report/json_report.h"

#include "client/cli/report/json.h"

namespace recmeter::client {
namespace {

Json InvalidRowsJson(const v1::TaskSnapshot& task) {
  return ObjectOf(task.invalid_rows(), {"weight", "prediction", "label"});
}

Json SliceJson(const v1::Slice& slice) {
  return ObjectOf(slice, {"column", "value", {"name", NullIfEmpty(slice.name())}, "rows", "window", "undefined"});
}

Json IntervalPartJson(const v1::IntervalPart& part) {
  return part.has_rank() ? ObjectOf(part, {"rank", "rank_count", "name", "interval", "undefined"})
                         : ObjectOf(part, {"column", "value", "name", "interval", "undefined"});
}

Json TaskJson(const v1::TaskSnapshot& task) {
  Json json = ObjectOf(task, {"window", "lifetime", "undefined", {"invalid_rows", InvalidRowsJson(task)}, "interval"});
  if (task.interval().empty()) json.erase("interval");
  if (!task.interval_parts().empty()) json["interval_parts"] = ArrayOf(task.interval_parts(), IntervalPartJson);
  if (task.slices().empty()) return json;
  json["slices"] = ArrayOf(task.slices(), SliceJson);
  json["omitted_slices"] = task.omitted_slices();
  return json;
}

Json TasksJson(const v1::Snapshot& snapshot) {
  Json tasks = ByName(snapshot.tasks(), TaskJson);
  for (const v1::SnapshotPart& part : snapshot.parts()) {
    for (const uint32_t place : part.tasks()) {
      Json& task = (tasks.get_ref<Json::object_t&>().begin() + place)->second;
      task["server"] = part.server();
      task["incomplete"] = !part.has_snapshot() || part.snapshot().incomplete();
    }
  }
  return tasks;
}

Json GapsJson(const v1::Snapshot& snapshot) {
  const Reading reading = FromProto(snapshot);
  Json json = Json::object();
  for (const char* scope : {kWindow, kLifetime}) {
    if (const std::string gaps = Gaps(reading, scope); !gaps.empty()) json[scope] = gaps;
  }
  return json;
}

Json RankJson(const v1::RankState& rank) {
  Json json = ObjectOf(rank, {"rank", "step", "rows", "dropped_rows", "late_rows", "connected", "closed"});
  json["idle_seconds"] = SecondsOf(rank.idle());
  return json;
}

Json PointJson(const v1::HistoryPoint& point) {
  Json json = ObjectOf(point, {"step", "first_step"});
  json.update(ObjectOf(point.snapshot(), {"time", "attempt", "sequence", "rows", "window_rows", "dropped_rows",
                                          "refused_rows", "incomplete"}));
  json["tasks"] = TasksJson(point.snapshot());
  return json;
}

Json SpikeJson(const TaskSpike& one) {
  return ObjectOf(one.spike, {{"task", one.task}, "first_step", "last_step", "ne", "ne_before", "ongoing"});
}

Json EvaluationJson(const v1::Snapshot& result) {
  Json json = EvaluationFacts(result);
  json["tasks"] = TasksJson(result);
  return json;
}

}  // namespace

std::string SnapshotJson(const v1::Snapshot& snapshot, const v1::RunInfo* run) {
  Json json = ObjectOf(snapshot, {"run", "sequence", "rows", "window_rows", "backend"});
  json["tasks"] = TasksJson(snapshot);
  json.update(ObjectOf(
      snapshot, {"dropped_rows", "dropped_batches", "refused_rows", "refused_batches", "late_rows", "incomplete"}));
  json["missing_ranks"] = ArrayOf(snapshot.missing_ranks());
  json["gaps"] = GapsJson(snapshot);
  json.update(ObjectOf(
      snapshot, {"step", "run_id", "time", {"age_seconds", SecondsOf(snapshot.age())}, "attempt", "world_size"}));
  json["ranks"] = ArrayOf(snapshot.ranks(), RankJson);
  json["evaluation"] = snapshot.has_evaluation() ? EvaluationIdJson(snapshot.evaluation()) : Json();
  if (snapshot.tasks_elsewhere() > 0) json["tasks_elsewhere"] = snapshot.tasks_elsewhere();
  if (snapshot.has_example_ids()) json.update(ObjectOf(snapshot, {"repeated_rows", "conflicting_rows"}));
  if (run != nullptr) json["evaluations"] = ArrayOf(run->evaluations(), EvaluationIdJson);
  return JsonLine(json);
}

std::string DeliveryJson(int64_t sent_rows, const v1::Snapshot& snapshot) {
  const auto losses = [](const v1::TaskSnapshot& task) { return Json{{"invalid_rows", InvalidRowsJson(task)}}; };
  return JsonLine(
      ObjectOf(snapshot, {"run", {"sent_rows", sent_rows}, "rows", {"tasks", ByName(snapshot.tasks(), losses)}}));
}

std::string HistoryJson(const v1::RunInfo& run, std::span<const v1::HistoryPoint> points,
                        std::span<const v1::Snapshot> evaluations, std::span<const TaskSpike> spikes) {
  return JsonLine({{"run", run.name()},
                   {"run_id", run.run_id()},
                   {"points", ArrayOf(points, PointJson)},
                   {"spikes", ArrayOf(spikes, SpikeJson)},
                   {"evaluations", ArrayOf(evaluations, EvaluationJson)}});
}

}  // namespace recmeter::client
