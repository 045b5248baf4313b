#include "server/rpc/run_list.h"

#include <fnmatch.h>

#include <algorithm>
#include <clocale>
#include <cmath>
#include <map>
#include <set>
#include <utility>

#include "absl/strings/str_cat.h"
#include "metrics/status_macros.h"
#include "server/base/names.h"
#include "server/model/interval_values.h"
#include "server/rpc/codec.h"
#include "server/rpc/evaluation_list.h"
#include "server/rpc/tags.h"

namespace recmeter::server {
namespace {

constexpr size_t kRunPageBytes = size_t{1} << 20;
constexpr int kMostListedValues = 256;
constexpr size_t kMostSummarisedEvaluations = 16;
constexpr size_t kMostSummarisedTasks = 4;

bool MatchesPattern(std::string name, std::string pattern) {
  if (pattern.empty() || name == pattern) return true;
  for (std::string* text : {&name, &pattern}) std::ranges::replace(*text, '\0', '\1');  // It would end them.
  static const locale_t kUtf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr);           // So that ? is a character.
  const locale_t before = uselocale(kUtf8);
  const bool matches = fnmatch(pattern.c_str(), name.c_str(), 0) == 0;
  uselocale(before);
  return matches;
}

// Where a value is. Any of the three may hold dots, so a name is compared with them rather than taken apart.
struct ValuePath {
  std::string_view task;
  std::string_view scope;
  std::string_view metric;

  std::string FullName() const { return std::string(task).append(".").append(scope).append(".").append(metric); }

  bool IsNamedBy(std::string_view name) const {
    if (!name.ends_with(metric)) return false;
    name.remove_suffix(metric.size());
    const std::string of_task = std::string(task) + ".";
    const std::string of_scope = std::string(scope) + ".";
    return name == of_scope || name == of_task + of_scope || name == of_scope + of_task ||
           (scope == "window" && (name.empty() || name == of_task));
  }
};

void SetNumber(const v1::MetricValue& value, v1::Tag& out) {
  if (value.has_count()) out.set_integer(value.count());
  if (value.has_value() && std::isfinite(value.value())) out.set_number(value.value());
}

void SetNumber(const NamedValue& value, v1::Tag& out) {
  v1::MetricValue encoded;
  Encode(value, encoded);
  SetNumber(encoded, out);
}

v1::Tag& AddListed(const std::string& asked, const std::string& full_name, v1::RunInfo& out, bool incomplete = false) {
  v1::ListedValue& added = *out.add_values();
  added.set_asked(asked);
  added.set_incomplete(incomplete);
  added.mutable_value()->set_name(full_name);
  return *added.mutable_value();
}

void AddOwnValue(const std::string& asked, const RunProgress& progress, v1::RunInfo& out) {
  const auto add = [&]() -> v1::Tag& { return AddListed(asked, asked, out); };
  const auto seconds = [](const auto& time) { return static_cast<double>(time.seconds()) + time.nanos() / 1e9; };
  if (asked == "name") add().set_text(out.name());
  if (asked == "rows") add().set_integer(out.rows());
  if (asked == "created") add().set_number(seconds(out.create_time()));
  if (asked != "step" && asked != "idle") return;
  v1::Tag& value = add();
  if (asked == "idle" && out.has_idle()) value.set_number(seconds(out.idle()));
  if (const int64_t step = progress.Slowest().step; asked == "step" && step != kBeforeAnyStep) value.set_integer(step);
}

void AddTagValues(const std::string& asked, v1::RunInfo& out) {
  for (const v1::Tag& tag : out.config().tags()) {
    const std::string full_name = "tags." + tag.name();
    if (asked == tag.name() || asked == full_name) (AddListed(asked, "", out) = tag).set_name(full_name);
  }
}

void AddEvaluationValues(const std::string& asked, const Reading& result, v1::RunInfo& out) {
  const std::string scope = result.EvaluationName();
  if (asked.find(scope + ".") == std::string::npos) return;
  const std::vector<TaskConfig>& tasks = result.snapshot.progress().schema->config().tasks;
  for (size_t task = 0; task < tasks.size(); ++task) {
    for (const NamedValue& value : result.Values(task, Scope::kWindow)) {
      const ValuePath path{.task = tasks[task].name, .scope = scope, .metric = value.name};
      if (path.IsNamedBy(asked)) SetNumber(value, AddListed(asked, path.FullName(), out, result.incomplete));
    }
  }
}

// What is still to be read of a run.
struct Unread {
  std::set<std::string> metrics;
  Detail detail = Detail::kSums;  // Of a point that has them.
  bool has_interval = false;
};

// These two add the values without their numbers.
void AddIntervalValues(const std::string& asked, const RunSchema& schema, v1::RunInfo& out, Unread& unread) {
  if (asked.find("interval.") == std::string::npos) return;
  const std::vector<TaskConfig>& tasks = schema.config().tasks;
  for (size_t task = 0; task < tasks.size(); ++task) {
    for (const std::string_view name : IntervalNames(schema.plan(), task)) {
      const ValuePath path{.task = tasks[task].name, .scope = "interval", .metric = name};
      if (!path.IsNamedBy(asked)) continue;
      AddListed(asked, path.FullName(), out);
      unread.has_interval = true;
    }
  }
}

void AddTrainingValues(const std::string& asked, const RunSchema& schema, v1::RunInfo& out, Unread& unread) {
  const std::vector<TaskConfig>& tasks = schema.config().tasks;
  for (size_t task = 0; task < tasks.size(); ++task) {
    for (const Selected& value : schema.metrics(task)) {
      const char* const scope = value.scope == Scope::kWindow ? "window" : "lifetime";
      const ValuePath path{.task = tasks[task].name, .scope = scope, .metric = value.name};
      if (!path.IsNamedBy(asked)) continue;
      AddListed(asked, path.FullName(), out);
      unread.metrics.insert(absl::StrCat(scope, ".", value.name));
      unread.detail = std::max(unread.detail, DetailOf(value));
    }
  }
}

void FillTrainingValues(const v1::Snapshot& snapshot, v1::RunInfo& out) {
  std::map<std::string, const v1::MetricValue*> by_name;
  for (const v1::TaskSnapshot& task : snapshot.tasks()) {
    for (const auto& [scope, values] : {std::pair("window", &task.window()), std::pair("lifetime", &task.lifetime()),
                                        std::pair("interval", &task.interval())}) {
      for (const v1::MetricValue& value : *values) {
        by_name[ValuePath{.task = task.name(), .scope = scope, .metric = value.name()}.FullName()] = &value;
      }
    }
  }
  for (v1::ListedValue& listed : *out.mutable_values()) {
    const auto found = by_name.find(listed.value().name());
    if (found == by_name.end() || listed.value().value_case() != v1::Tag::VALUE_NOT_SET) continue;
    SetNumber(*found->second, *listed.mutable_value());
    listed.set_incomplete(snapshot.incomplete());
  }
}

void Summarise(const Reading& result, v1::EvaluationSummary& out) {
  const RunProgress& progress = result.snapshot.progress();
  out.set_name(result.EvaluationName());
  if (result.step) out.set_step(*result.step);
  out.set_rows(progress.rows);
  out.set_incomplete(result.incomplete);
  out.set_start_stamp(progress.StartStamp());
  if (const auto& spread = progress.schema->config().spread) out.set_parts(std::ranges::max(spread->parts) + 1);
  const std::vector<TaskConfig>& tasks = progress.schema->config().tasks;
  for (size_t task = 0; task < std::min(tasks.size(), kMostSummarisedTasks); ++task) {
    const std::vector<NamedValue> values = result.Values(task, Scope::kWindow);
    if (values.empty()) continue;
    v1::Tag& added = *out.add_values();
    added.set_name(absl::StrCat(tasks[task].name, ".", std::string(values.front().name)));
    SetNumber(values.front(), added);
  }
}

// The latest of each name. One that GetEvaluation calls outdated is incomplete.
SnapshotCache::Results ListedEvaluations(const Run& run) {
  SnapshotCache::Results results = LatestEvaluations(run.Evaluations());
  for (std::shared_ptr<const Reading>& result : results) {
    absl::StatusOr<Reading> read = run.GetEvaluation({.name = result->EvaluationName()});
    if (!read.ok() || read->evaluation != result->evaluation || read->outdated.empty()) continue;
    read->incomplete = true;
    result = std::make_shared<const Reading>(*std::move(read));
  }
  return results;
}

Unread Describe(const Run& run, const v1::ListRunsRequest& request, v1::RunInfo& out) {
  EncodeSummary(run, out);
  const std::shared_ptr<const Revision> now = run.snapshots().Now();
  const SnapshotCache::Results evaluations = ListedEvaluations(run);
  for (const auto& result : std::span(evaluations).last(std::min(evaluations.size(), kMostSummarisedEvaluations))) {
    Summarise(*result, *out.add_latest_evaluations());
  }
  Unread unread;
  for (const std::string& asked : request.values()) {
    AddOwnValue(asked, now->progress(), out);
    AddTrainingValues(asked, *now->progress().schema, out, unread);
    AddIntervalValues(asked, *now->progress().schema, out, unread);
    for (const auto& result : evaluations) AddEvaluationValues(asked, *result, out);
    AddTagValues(asked, out);
  }
  return unread;
}

// Gives the interval's values, and the others if the point has all the rows.
void FillFromLastPoint(const RunSchema& schema, HistoryStore& store, v1::RunInfo& out) {
  const absl::StatusOr<std::vector<Heading>> headings = store.Headings(out.run_id());
  if (!headings.ok() || headings->empty()) return;
  const auto point = store.Load(out.run_id(), {headings->back().ordinal, headings->back()}, Sight::kTasks);
  v1::Snapshot snapshot;
  if (!point.ok() || !snapshot.ParseFromString(point->snapshot)) return;
  for (size_t task = 0; std::cmp_less(task, snapshot.tasks_size()); ++task) {
    v1::TaskSnapshot& own = *snapshot.mutable_tasks(static_cast<int>(task));
    if (point->rows < out.rows()) {
      own.clear_window();
      own.clear_lifetime();
    }
    if (task >= point->interval.tasks.size()) continue;
    for (const NamedValue& value : IntervalValues(schema.plan(), task, point->interval))
      Encode(value, *own.add_interval());
  }
  FillTrainingValues(snapshot, out);
}

// `out` is a part of `page`. A run that was recovered as idle has no values in memory, so the history's stand in.
void ReadTrainingValues(const std::shared_ptr<Run>& run, const Unread& unread, History& history, const RunPage& page,
                        v1::RunInfo& out) {
  const auto read_history = [run, &history, page, &out](Detail detail) {
    history.Read(run, detail, [run, page, &out](const absl::StatusOr<HistoryStore*>& store) {
      if (store.ok()) FillFromLastPoint(*run->snapshots().Now()->progress().schema, **store, out);
    });
  };
  if (unread.metrics.empty()) {
    if (unread.has_interval) read_history(Detail::kSums);
    return;
  }
  run->Read({.wanted = {unread.metrics.begin(), unread.metrics.end()}, .passive = true},
            Reply<Reading>([unread, read_history, &out](const absl::StatusOr<Reading>& reading) {
              if (!reading.ok()) return read_history(unread.detail);
              v1::Snapshot snapshot;
              Encode(*reading, snapshot);
              FillTrainingValues(snapshot, out);
              if (unread.has_interval) read_history(Detail::kSums);
            }));
}

}  // namespace

absl::Status ListPage(const Registry& registry, History& history, const v1::ListRunsRequest& request,
                      const Reply<RunPage>& reply) {
  const Limits& limits = registry.limits();
  if (request.values_size() > kMostListedValues) {
    return absl::InvalidArgumentError(
        absl::StrCat(request.values_size(), " values are asked for; a list has at most ", kMostListedValues));
  }
  if (!request.pattern().empty()) RECMETER_RETURN_IF_ERROR(CheckName("the pattern", request.pattern(), limits));
  RECMETER_RETURN_IF_ERROR(DecodeTags(request.tags(), limits).status());
  RECMETER_ASSIGN_OR_RETURN(const auto runs, registry.List());

  // Each read holds a copy of this pointer, so the answer goes when the last of them has ended.
  const RunPage page(new v1::ListRunsResponse, [reply](v1::ListRunsResponse* whole) { reply.Send(RunPage(whole)); });
  size_t bytes = 0;
  std::string last_name;
  for (const std::shared_ptr<Run>& run : runs) {
    std::string name = run->name().Get();
    if (name <= request.page_token() || !MatchesPattern(name, request.pattern()) ||
        !HasTags(*run->name().tags(), request.tags())) {
      continue;
    }
    if (request.page_size() > 0 && (std::cmp_equal(page->runs_size(), request.page_size()) || bytes >= kRunPageBytes)) {
      page->set_next_page_token(last_name);
      break;
    }
    v1::RunInfo& info = *page->add_runs();
    const Unread unread = Describe(*run, request, info);
    bytes += info.ByteSizeLong();
    last_name = std::move(name);
    if (info.damage().empty()) ReadTrainingValues(run, unread, history, page, info);
  }
  return absl::OkStatus();
}

}  // namespace recmeter::server
