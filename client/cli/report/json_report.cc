#include "client/cli/report/json_report.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "client/cli/report/json.h"
#include "client/cli/report/kinds.h"
#include "google/protobuf/util/time_util.h"

namespace recmeter::client {
namespace {

using google::protobuf::util::TimeUtil;

double Seconds(const google::protobuf::Duration& duration) {
  return static_cast<double>(TimeUtil::DurationToMicroseconds(duration)) / 1e6;
}

Json ToJson(const v1::InvalidRows& invalid) {
  return {{"weight", invalid.weight()}, {"prediction", invalid.prediction()}, {"label", invalid.label()}};
}

Json ValuesOf(const google::protobuf::RepeatedPtrField<v1::MetricValue>& values, const std::string& scope,
              Json& reasons) {
  Json json = Json::object();
  for (const auto& value : values) Append(json, value.name(), NumberOf(value, scope + "." + value.name(), reasons));
  return json;
}

// Null, one input or a list.
Json SegmentBy(const v1::RunConfig& config) {
  if (!config.segment_by().empty()) return config.segment_by();
  const std::vector<std::string> columns(config.segment_columns().begin(), config.segment_columns().end());
  return columns.empty() ? Json() : Json(columns);
}

Json ToJson(const v1::Slice& slice) {
  Json reasons = Json::object();
  const Json window = ValuesOf(slice.window(), kWindow, reasons);
  return {{"column", slice.column()},
          {"value", slice.value()},
          {"name", slice.name().empty() ? Json() : Json(slice.name())},
          {"rows", slice.rows()},
          {"window", window},
          {"undefined", reasons}};
}

Json ToJson(const v1::IntervalPart& part) {
  Json reasons = Json::object();
  const Json interval = ValuesOf(part.interval(), kInterval, reasons);
  Json json = part.has_rank() ? Json{{"rank", part.rank()}, {"rank_count", part.rank_count()}}
                              : Json{{"column", part.column()}, {"value", part.value()}};
  json.update({{"name", part.name()}, {"interval", interval}, {"undefined", reasons}});
  return json;
}

Json ToJson(const v1::TaskSnapshot& task) {
  Json reasons = Json::object();
  const Json window = ValuesOf(task.window(), kWindow, reasons);
  const Json lifetime = ValuesOf(task.lifetime(), kLifetime, reasons);
  const Json interval = ValuesOf(task.interval(), kInterval, reasons);
  Json json = {{"window", window},
               {"lifetime", lifetime},
               {"undefined", reasons},
               {"invalid_rows", ToJson(task.invalid_rows())}};
  if (!interval.empty()) json["interval"] = interval;
  for (const v1::IntervalPart& part : task.interval_parts()) json["interval_parts"].push_back(ToJson(part));
  for (const v1::Slice& slice : task.slices()) json["slices"].push_back(ToJson(slice));
  if (!task.slices().empty()) json["omitted_slices"] = task.omitted_slices();
  return json;
}

Json ToJson(const v1::RankState& rank) {
  return {{"rank", rank.rank()},           {"step", rank.has_step() ? Json(rank.step()) : Json()},
          {"rows", rank.rows()},           {"dropped_rows", rank.dropped_rows()},
          {"late_rows", rank.late_rows()}, {"connected", rank.connected()},
          {"closed", rank.closed()},       {"idle_seconds", Seconds(rank.idle())}};
}

Json ToJson(const v1::EvaluationId& id) {
  return {{"name", id.name()}, {"attempt", id.attempt()}, {"ordinal", id.ordinal()}};
}

Json ValueOf(const v1::Tag& tag) {
  if (tag.has_text()) return tag.text();
  if (tag.has_number()) return tag.number();
  if (tag.has_integer()) return tag.integer();
  return tag.has_flag() ? Json(tag.flag()) : Json();
}

Json ByName(const google::protobuf::RepeatedPtrField<v1::Tag>& tags) {
  Json json = Json::object();
  for (const v1::Tag& tag : tags) Append(json, tag.name(), ValueOf(tag));
  return json;
}

Json ToJson(const v1::RunInfo& run) {
  Json tasks = Json::object();
  for (const v1::TaskConfig& task : run.config().tasks()) {
    Json metrics = Json::array();
    for (const v1::MetricConfig& metric : task.metrics()) metrics.push_back(metric.name());
    tasks[task.name()] = {{"kind", KindName(task.kind())}, {"metrics", metrics}};
    if (task.classes() > 0) tasks[task.name()]["classes"] = task.classes();
    if (task.has_positive_label()) tasks[task.name()]["positive_label"] = task.positive_label();
  }
  Json inputs = Json::array();
  for (const v1::InputInfo& input : run.inputs()) inputs.push_back(input.name());
  return {{"run", run.name()},
          {"run_id", run.run_id()},
          {"rows", run.rows()},
          {"window", run.config().window_rows()},
          {"backend", run.backend()},
          {"device", run.has_device() ? Json(run.device()) : Json()},
          {"tasks", tasks},
          {"inputs", inputs},
          {"segment_by", SegmentBy(run.config())},
          {"attempt", run.attempt()},
          {"world_size", run.world_size()},
          {"create_time", TimeUtil::ToString(run.create_time())},
          {"idle_seconds", run.has_idle() ? Json(Seconds(run.idle())) : Json()},
          {"damage", run.damage().empty() ? Json() : Json(run.damage())}};
}

Json TasksOf(const v1::Snapshot& snapshot) {
  std::vector<Json> each;
  for (const v1::TaskSnapshot& task : snapshot.tasks()) each.push_back(ToJson(task));
  for (const v1::SnapshotPart& part : snapshot.parts()) {
    for (const uint32_t task : part.tasks()) {
      each[task]["server"] = part.server();
      each[task]["incomplete"] = !part.has_snapshot() || part.snapshot().incomplete();
    }
  }
  Json tasks = Json::object();
  for (int task = 0; task < snapshot.tasks_size(); ++task)
    Append(tasks, snapshot.tasks(task).name(), std::move(each[task]));
  return tasks;
}

Json GapsOf(const v1::Snapshot& snapshot) {
  const Reading reading = FromProto(snapshot);
  Json json = Json::object();
  for (const char* scope : {kWindow, kLifetime}) {
    if (const std::string gaps = Gaps(reading, scope); !gaps.empty()) json[scope] = gaps;
  }
  return json;
}

Json ToJson(const v1::HistoryPoint& point) {
  const v1::Snapshot& snapshot = point.snapshot();
  return {{"step", point.has_step() ? Json(point.step()) : Json()},
          {"first_step", point.has_first_step() ? Json(point.first_step()) : Json()},
          {"time", TimeUtil::ToString(snapshot.time())},
          {"attempt", snapshot.attempt()},
          {"sequence", snapshot.sequence()},
          {"rows", snapshot.rows()},
          {"window_rows", snapshot.window_rows()},
          {"dropped_rows", snapshot.dropped_rows()},
          {"refused_rows", snapshot.refused_rows()},
          {"incomplete", snapshot.incomplete()},
          {"tasks", TasksOf(snapshot)}};
}

Json KindNames(const google::protobuf::RepeatedField<int>& kinds) {
  Json names = Json::array();
  for (const int kind : kinds) names.push_back(KindName(static_cast<v1::TaskKind>(kind)));
  return names;
}

Json ToJson(const v1::MetricInfo& metric) {
  Json scopes = Json::array();
  if (metric.window()) scopes.push_back(kWindow);
  if (metric.lifetime()) scopes.push_back(kLifetime);
  Json arguments = Json::object();
  for (const v1::ArgumentInfo& argument : metric.arguments()) {
    arguments[argument.name()] = argument.has_default_value() ? Json(argument.default_value()) : Json();
  }
  return {{"name", metric.name()},
          {"summary", metric.summary()},
          {"family", metric.family()},
          {"scopes", scopes},
          {"kinds", KindNames(metric.kinds())},
          {"default_kinds", KindNames(metric.default_kinds())},
          {"needs_grouping_keys", metric.needs_grouping_keys()},
          {"arguments", arguments},
          {"selected_by", std::vector<std::string>(metric.selected_by().begin(), metric.selected_by().end())}};
}

Json ToJson(const v1::CurveBucket& bucket) {
  return {{"threshold", bucket.threshold()},
          {"weight", bucket.weight()},
          {"mean_prediction", OrNull(bucket.has_mean_prediction(), bucket.mean_prediction())},
          {"mean_label", bucket.mean_label()},
          {"true_positive_rate", OrNull(bucket.has_true_positive_rate(), bucket.true_positive_rate())},
          {"false_positive_rate", OrNull(bucket.has_false_positive_rate(), bucket.false_positive_rate())},
          {"precision", bucket.precision()}};
}

Json ToJson(const v1::Difference& difference) {
  Json reasons = Json::object();
  Json json = {{"a", NumberOf(difference.a(), "a", reasons)},
               {"b", NumberOf(difference.b(), "b", reasons)},
               {"difference", NumberOf(difference.difference(), "difference", reasons)},
               {"standard_error", NumberOf(difference.standard_error(), "standard_error", reasons)},
               {"low", OrNull(difference.has_low(), difference.low())},
               {"high", OrNull(difference.has_high(), difference.high())}};
  json["undefined"] = reasons;
  return json;
}

Json ToJson(const google::protobuf::RepeatedPtrField<v1::Difference>& differences) {
  Json metrics = Json::object();
  for (const v1::Difference& difference : differences) metrics[difference.name()] = ToJson(difference);
  return metrics;
}

Json ToJson(const v1::ExampleIds& ids) {
  return {{"count", ids.count()}, {"examples", std::vector<int64_t>(ids.examples().begin(), ids.examples().end())}};
}

Json ToJson(const v1::SliceComparison& slice) {
  return {{"column", slice.column()},
          {"value", slice.value()},
          {"name", slice.name().empty() ? Json() : Json(slice.name())},
          {"rows", slice.rows()},
          {"units", slice.units()},
          {"metrics", ToJson(slice.differences())}};
}

// What an evaluation is, without its values.
Json EvaluationFacts(const v1::Snapshot& result) {
  Json json = ToJson(result.evaluation());
  json.update({{"step", result.has_step() ? Json(result.step()) : Json()},
               {"time", TimeUtil::ToString(result.time())},
               {"rows", result.rows()},
               {"repeated_rows", result.repeated_rows()},
               {"conflicting_rows", result.conflicting_rows()},
               {"incomplete", result.incomplete()}});
  return json;
}

template <typename Range>
Json ArrayOf(const Range& items) {
  Json array = Json::array();
  for (const auto& item : items) array.push_back(ToJson(item));
  return array;
}

}  // namespace

std::string SnapshotJson(const v1::Snapshot& snapshot, const v1::RunInfo* run) {
  Json json = {
      {"run", snapshot.run()},
      {"sequence", snapshot.sequence()},
      {"rows", snapshot.rows()},
      {"window_rows", snapshot.window_rows()},
      {"backend", snapshot.backend()},
      {"tasks", TasksOf(snapshot)},
      {"dropped_rows", snapshot.dropped_rows()},
      {"dropped_batches", snapshot.dropped_batches()},
      {"refused_rows", snapshot.refused_rows()},
      {"refused_batches", snapshot.refused_batches()},
      {"late_rows", snapshot.late_rows()},
      {"incomplete", snapshot.incomplete()},
      {"missing_ranks", std::vector<uint32_t>(snapshot.missing_ranks().begin(), snapshot.missing_ranks().end())},
      {"gaps", GapsOf(snapshot)},
      {"step", snapshot.has_step() ? Json(snapshot.step()) : Json()},
      {"run_id", snapshot.run_id()},
      {"time", snapshot.has_time() ? Json(TimeUtil::ToString(snapshot.time())) : Json()},
      {"age_seconds", Seconds(snapshot.age())},
      {"attempt", snapshot.attempt()},
      {"world_size", snapshot.world_size()},
      {"ranks", ArrayOf(snapshot.ranks())},
      {"evaluation", snapshot.has_evaluation() ? ToJson(snapshot.evaluation()) : Json()}};
  if (snapshot.tasks_elsewhere() > 0) json["tasks_elsewhere"] = snapshot.tasks_elsewhere();
  if (snapshot.has_example_ids()) {
    json.update({{"repeated_rows", snapshot.repeated_rows()}, {"conflicting_rows", snapshot.conflicting_rows()}});
  }
  if (run != nullptr) json["evaluations"] = ArrayOf(run->evaluations());
  return Dump(json) + "\n";
}

std::string DeliveryJson(int64_t sent_rows, const v1::Snapshot& snapshot) {
  Json tasks = Json::object();
  for (const v1::TaskSnapshot& task : snapshot.tasks())
    tasks[task.name()]["invalid_rows"] = ToJson(task.invalid_rows());
  return Dump({{"run", snapshot.run()}, {"sent_rows", sent_rows}, {"rows", snapshot.rows()}, {"tasks", tasks}}) + "\n";
}

std::string RunsJson(std::span<const ServedRun> listed, std::span<const Listing> listings) {
  Json runs = Json::array();
  for (const auto& [run, server] : listed) {
    Json& json = runs.emplace_back(ToJson(*run));
    json["server"] = *server;
    json["tags"] = ByName(run->config().tags());
    json["values"] = Json::object();
    json["incomplete"] = std::ranges::any_of(run->values(), &v1::ListedValue::incomplete);
    for (const v1::ListedValue& one : run->values()) json["values"][one.value().name()] = ValueOf(one.value());
    json["evaluations"] = Json::object();
    for (const v1::EvaluationSummary& one : run->latest_evaluations()) {
      json["evaluations"][one.name()] = {{"step", one.has_step() ? Json(one.step()) : Json()},
                                         {"rows", one.rows()},
                                         {"incomplete", one.incomplete()},
                                         {"values", ByName(one.values())}};
    }
  }
  Json failed = Json::array();
  for (const Listing& listing : listings) {
    if (!listing.status.ok()) {
      failed.push_back({{"server", listing.server}, {"error", std::string(listing.status.message())}});
    }
  }
  Json json = {{"runs", runs}};
  if (listings.size() > 1) json["failed_servers"] = failed;
  return Dump(json) + "\n";
}

std::string HistoryJson(const v1::RunInfo& run, std::span<const v1::HistoryPoint> points,
                        std::span<const v1::Snapshot> evaluations, std::span<const SpikeReading> spikes) {
  Json list = Json::array();
  for (const SpikeReading& spike : spikes) {
    list.push_back({{"task", spike.task},
                    {"first_step", spike.first_step},
                    {"last_step", spike.last_step},
                    {"ne", spike.ne},
                    {"ne_before", spike.ne_before},
                    {"ongoing", spike.ongoing}});
  }
  Json results = Json::array();
  for (const v1::Snapshot& result : evaluations) {
    results.push_back(EvaluationFacts(result));
    results.back()["tasks"] = TasksOf(result);
  }
  return Dump({{"run", run.name()},
               {"run_id", run.run_id()},
               {"points", ArrayOf(points)},
               {"spikes", list},
               {"evaluations", results}}) +
         "\n";
}

std::string CatalogueJson(std::span<const v1::MetricInfo> catalogue) {
  return Dump({{"metrics", ArrayOf(catalogue)}}) + "\n";
}

std::string CurvesJson(const std::string& run, std::span<const v1::GetCurvesResponse> tasks) {
  Json json = Json::object();
  for (const v1::GetCurvesResponse& task : tasks) {
    json[task.task()] = {
        {"sequence", task.sequence()}, {"window_rows", task.window_rows()}, {"buckets", ArrayOf(task.buckets())}};
    if (task.sampled_rows() > 0) json[task.task()]["sampled_rows"] = task.sampled_rows();
  }
  return Dump({{"run", run}, {"tasks", json}}) + "\n";
}

std::string ComparisonJson(const std::string& run, const std::string& task_a, const std::string& task_b,
                           const v1::CompareTasksResponse& comparison) {
  const Json json = {{"run", run},
                     {"task_a", task_a},
                     {"task_b", task_b},
                     {"sequence", comparison.sequence()},
                     {"window_rows", comparison.window_rows()},
                     {"clustered", comparison.clustered()},
                     {"units", comparison.units()},
                     {"differing_rows", comparison.differing_rows()},
                     {"metrics", ToJson(comparison.differences())}};
  return Dump(json) + "\n";
}

std::string JoinJson(const std::string& run_a, const std::string& run_b, const v1::CompareEvaluationsResponse& join) {
  Json tasks = Json::object();
  for (const v1::TaskComparison& task : join.tasks()) {
    Append(tasks, task.name(),
           {{"rows", task.rows()},
            {"units", task.units()},
            {"differing", ToJson(task.differing())},
            {"metrics", ToJson(task.differences())},
            {"slices", ArrayOf(task.slices())},
            {"omitted_slices", task.omitted_slices()}});
  }
  const Json json = {{"run_a", run_a},
                     {"run_b", run_b},
                     {"a", EvaluationFacts(join.a())},
                     {"b", EvaluationFacts(join.b())},
                     {"shared_ids", join.shared_ids()},
                     {"only_a", ToJson(join.only_a())},
                     {"only_b", ToJson(join.only_b())},
                     {"clustered", join.clustered()},
                     {"tasks", tasks}};
  return Dump(json) + "\n";
}

std::string SideBySideJson(const std::string& run_a, const std::string& run_b, const SideBySide& both) {
  const char* const axis = both.by_step ? "step" : "rows";
  Json tasks = Json::object();
  for (const SideBySide::Series& series : both.series) {
    Json& points = tasks[series.task][series.name];
    for (const SideBySide::Point& point : series.points) {
      const Json interpolated = point.interpolated[0] ? Json("a") : point.interpolated[1] ? Json("b") : Json();
      points.push_back({{axis, point.at},
                        {"a", OrNull(point.numbers[0])},
                        {"b", OrNull(point.numbers[1])},
                        {"difference", OrNull(point.Difference())},
                        {"interpolated", interpolated}});
    }
  }
  return Dump({{"run_a", run_a}, {"run_b", run_b}, {"by", axis}, {"tasks", tasks}}) + "\n";
}

}  // namespace recmeter::client
