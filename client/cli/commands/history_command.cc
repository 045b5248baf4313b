// The subcommands that read the history.

#include <algorithm>
#include <iterator>
#include <map>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "client/cli/commands/commands.h"
#include "client/cli/report/evaluation_report.h"
#include "client/cli/report/history_report.h"
#include "client/cli/report/json_report.h"
#include "client/cli/report/side_by_side.h"
#include "client/core/trainer/status_macros.h"
#include "client/core/trainer/text.h"

namespace recmeter::client {
namespace {

constexpr const char* kNoPoints =
    "no points yet; a run gets them with its rows, unless the daemon has --history-interval-ms 0";

bool Contains(const std::vector<std::string>& names, const std::string& name) {
  return std::ranges::find(names, name) != names.end();
}

template <typename Message, typename Predicate>
void EraseIf(google::protobuf::RepeatedPtrField<Message>& messages, Predicate unwanted) {
  messages.erase(std::remove_if(messages.begin(), messages.end(), unwanted), messages.end());
}

// A table or plots of everything would fill many screens. Unless metrics were named, they show AUC and NE, or the first
// two metrics of a task without those. The error bound, which comes with AUC, has to be named.
void KeepLeadingValues(const std::vector<std::string>& named, v1::TaskSnapshot& task) {
  std::vector<std::string> leading;
  for (const v1::MetricValue& value : task.window()) {
    if (value.name() == "auc" || value.name() == "ne") leading.push_back(value.name());
  }
  if (leading.empty()) {
    for (int index = 0; index < std::min(task.window_size(), 2); ++index) leading.push_back(task.window(index).name());
  }
  const bool only_leading = named.empty() && !leading.empty();
  const bool with_bound = Contains(named, "auc_error_bound") || Contains(named, "lifetime.auc_error_bound");
  if (only_leading && Contains(leading, "ne")) leading.insert(leading.end(), {"worst_ne", "worst_step"});
  if (only_leading && !task.interval_parts().empty()) leading.emplace_back("rows");  // The point's are the run's.
  std::vector lists = {task.mutable_window(), task.mutable_lifetime(), task.mutable_interval()};
  for (v1::IntervalPart& part : *task.mutable_interval_parts()) {
    if (Contains(leading, "ne")) lists.push_back(part.mutable_interval());
  }
  for (auto* values : lists) {
    EraseIf(*values, [&](const v1::MetricValue& value) {
      return value.name() == "auc_error_bound" ? !with_bound : only_leading && !Contains(leading, value.name());
    });
  }
}

// Keeps `tasks`, or all if that is empty. `brief` keeps only the leading values.
void Narrow(v1::Snapshot& snapshot, const HistoryQuery& query, const std::vector<std::string>& tasks, bool brief) {
  auto& kept = *snapshot.mutable_tasks();
  if (!tasks.empty()) EraseIf(kept, [&](const v1::TaskSnapshot& task) { return !Contains(tasks, task.name()); });
  if (!brief) return;
  for (v1::TaskSnapshot& task : kept) KeepLeadingValues(query.metrics, task);
}

struct Recorded {
  v1::RunInfo run;
  std::vector<v1::HistoryPoint> points;
  std::vector<TaskSpike> spikes;
};

absl::StatusOr<Recorded> Fetch(const Client& client, const std::string& name, const HistoryQuery& query,
                               const std::vector<std::string>& tasks, bool brief) {
  CLIENT_ASSIGN_OR_RETURN(run, FindRun(client, name, tasks));
  CLIENT_ASSIGN_OR_RETURN(history, client.GetHistoryAndSpikes(name, query));
  std::vector<TaskSpike> spikes = SpikesOf(history);
  std::erase_if(spikes, [&](const TaskSpike& spike) { return !tasks.empty() && !Contains(tasks, spike.task); });
  std::vector points(std::make_move_iterator(history.mutable_points()->begin()),
                     std::make_move_iterator(history.mutable_points()->end()));
  // A single step is its own worst.
  const bool shows_worst =
      !brief || std::ranges::any_of(query.metrics, [](const auto& one) { return absl::StrContains(one, "worst_"); }) ||
      std::ranges::any_of(
          points, [](const auto& point) { return point.has_first_step() && point.first_step() != point.step(); });
  for (v1::HistoryPoint& point : points) {
    Narrow(*point.mutable_snapshot(), query, tasks, brief);
    for (v1::TaskSnapshot& task : *point.mutable_snapshot()->mutable_tasks()) {
      if (!shows_worst)
        EraseIf(*task.mutable_interval(), [](const auto& value) { return value.name().starts_with("worst_"); });
    }
  }
  return Recorded{std::move(run), std::move(points), std::move(spikes)};
}

// For --evaluation, whose results stand in for the points.
absl::StatusOr<Recorded> FetchNoPoints(const Client& client, const Arguments& arguments, const std::string& name) {
  CLIENT_ASSIGN_OR_RETURN(result, client.GetEvaluation(arguments.run, {.name = name}));
  std::vector<std::string> others = arguments.tasks;  // It may have tasks that the run lacks.
  for (const v1::TaskSnapshot& task : result.tasks()) std::erase(others, task.name());
  CLIENT_ASSIGN_OR_RETURN(run, FindRun(client, arguments.run, others));
  return Recorded{.run = std::move(run)};
}

// Those of that name, or of all if it is empty, that `query` picks as it would points. Each name is thinned by itself.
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

}  // namespace

absl::StatusOr<std::string> History(const Arguments& arguments) {
  CLIENT_ASSIGN_OR_RETURN(client, Client::Create(arguments.connection));
  HistoryQuery query = arguments.query;
  if (arguments.since != absl::InfiniteDuration()) query.min_time = absl::Now() - arguments.since;
  const bool brief = !arguments.json && !arguments.csv;
  CLIENT_ASSIGN_OR_RETURN(recorded, arguments.evaluation ? FetchNoPoints(client, arguments, *arguments.evaluation)
                                                         : Fetch(client, arguments.run, query, arguments.tasks, brief));
  CLIENT_ASSIGN_OR_RETURN(evaluations,
                          EvaluationsInRange(client, recorded.run, arguments.evaluation.value_or(""), query));
  for (v1::Snapshot& result : evaluations) Narrow(result, query, arguments.tasks, brief);
  if (arguments.evaluation && !brief) recorded.points = AsPoints(evaluations);
  if (arguments.csv && recorded.points.empty() && !evaluations.empty()) {
    Note("the run has only evaluations there; choose those of one name with --evaluation NAME");
  } else if (recorded.points.empty() && evaluations.empty()) {
    Note(query.min_time || query.min_step || query.max_step
             ? "no point is in that range; widen it, or leave out --since, --min-step and --max-step"
             : kNoPoints);
  }
  if (arguments.json) return HistoryJson(recorded.run, recorded.points, evaluations, recorded.spikes);
  const Readings history = query.parts ? PartsAsTasks(recorded.points) : FromProto(recorded.points);
  if (arguments.csv) return HistoryCsv(history);
  std::string text;
  if (!history.empty()) {
    text = arguments.plot ? HistoryPlots(history, recorded.spikes, OutputSize(), Appearance::OfOutput())
                          : HistoryText(history);
    text += SpikesText(recorded.spikes);
  }
  if (evaluations.empty()) return text;
  const EvaluationSeries series = SeriesOf(evaluations);
  return absl::StrCat(
      text, text.empty() ? "" : "\n",
      arguments.plot ? EvaluationPlots(series, OutputSize(), Appearance::OfOutput()) : EvaluationTable(series));
}

absl::StatusOr<std::string> CompareRuns(const Arguments& arguments) {
  constexpr uint32_t kTablePoints = 10;
  CLIENT_ASSIGN_OR_RETURN(client, Client::Create(arguments.connection));
  const HistoryQuery& query = arguments.query;
  const std::string other_run = arguments.other_run.value_or("");
  std::vector<Readings> histories;
  for (const std::string& name : {arguments.run, other_run}) {
    CLIENT_ASSIGN_OR_RETURN(recorded,
                            Fetch(client, name, {.metrics = query.metrics}, arguments.tasks, !arguments.json));
    if (recorded.points.empty() && !recorded.run.evaluations().empty()) {
      return absl::FailedPreconditionError("run " + Quoted(name) + " has only evaluations; add --evaluation NAME");
    }
    if (recorded.points.empty()) return absl::FailedPreconditionError("run " + Quoted(name) + " has " + kNoPoints);
    histories.push_back(FromProto(recorded.points));
  }
  SideBySide both = SideBySide::Of(histories[0], histories[1],
                                   query.max_points == 0 && !arguments.json ? kTablePoints : query.max_points);
  if (!both.overlap) {
    return absl::FailedPreconditionError(
        absl::StrCat("the runs' recorded ", both.by_step ? "steps" : "counts of rows",
                     " do not overlap; `recmeter history RUN` shows them, and `recmeter get RUN` the latest values"));
  }
  if (query.metrics.empty() && !arguments.json) {
    std::erase_if(both.series, [](const SideBySide::Series& series) { return !series.name.starts_with(kWindow); });
  }
  if (both.series.empty()) {
    return absl::FailedPreconditionError(
        "the runs have no task with a metric in common, and both are matched by name; `recmeter get RUN` shows them, "
        "and --metrics chooses others");
  }
  return (arguments.json ? SideBySideJson : SideBySideText)(arguments.run, other_run, both);
}

}  // namespace recmeter::client
