#include "client/page/page_data.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <span>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/time/clock.h"
#include "client/core/kinds.h"
#include "client/core/trainer/status_macros.h"
#include "client/core/trainer/text.h"
#include "nlohmann/json.hpp"
#include "proto/json/message_json.h"

namespace recmeter::client {
namespace {

// These keep the file small enough to send.
constexpr size_t kMostRuns = 64;
constexpr size_t kMostTasks = 16;
constexpr int kMostSeriesOfScope = 16;
constexpr size_t kMostEvaluationNames = 4;
constexpr size_t kMostSpikes = 5;         // Of each run and task.
constexpr int kMostTaskPoints = 128'000;  // The daemon gives the points of all of a run's tasks.

using Names = std::vector<std::string>;
using Script = std::string;  // A JavaScript value.

Script Text(const std::string& text) {
  return nlohmann::json(text).dump(-1, ' ', /*ensure_ascii=*/false, nlohmann::json::error_handler_t::replace);
}

Script Array(const std::vector<Script>& items) { return absl::StrCat("[", absl::StrJoin(items, ","), "]"); }

Script Object(const std::map<std::string, Script>& fields) {
  return absl::StrCat("{", absl::StrJoin(fields, ",", absl::PairFormatter(":")), "}");
}

bool Has(const Names& names, const std::string& name) { return std::ranges::find(names, name) != names.end(); }

const v1::Snapshot* Namesake(const std::vector<const v1::Snapshot*>& evaluations, const v1::Snapshot& other) {
  const auto found = std::ranges::find(evaluations, other.evaluation().name(),
                                       [](const v1::Snapshot* one) { return one->evaluation().name(); });
  return found == evaluations.end() ? nullptr : *found;
}

// Also writes out the values of unnamed slices, which JavaScript's numbers would round.
template <typename Task>
void KeepTasks(const Names& shown, google::protobuf::RepeatedPtrField<Task>& tasks) {
  const auto is_hidden = [&](const Task& task) { return !Has(shown, task.name()); };
  tasks.erase(std::remove_if(tasks.begin(), tasks.end(), is_hidden), tasks.end());
  for (Task& task : tasks) {
    for (auto& slice : *task.mutable_slices()) {
      if (slice.name().empty()) slice.set_name(absl::StrCat(slice.value()));
    }
  }
}

// The values of successive snapshots, by column.
class Series {
 public:
  explicit Series(const Names& tasks) : tasks_(tasks) {}

  void Add(const v1::Snapshot& snapshot, std::optional<int64_t> step) {
    for (const v1::TaskSnapshot& task : snapshot.tasks()) {
      if (!Has(tasks_, task.name())) continue;
      AddScope(task.name(), "window.", task.window());
      AddScope(task.name(), "lifetime.", task.lifetime());
      AddScope(task.name(), "interval.", task.interval());
    }
    steps_.push_back(step ? absl::StrCat(*step) : "null");
    rows_.push_back(absl::StrCat(snapshot.rows()));
  }

  Script ToScript() const {
    std::vector<Script> columns;
    columns.reserve(columns_.size());
    for (const auto& [key, values] : columns_) {
      columns.push_back(Object({{"task", Text(key.first)}, {"name", Text(key.second)}, {"values", Array(values)}}));
    }
    return Object({{"steps", Array(steps_)}, {"rows", Array(rows_)}, {"columns", Array(columns)}});
  }

 private:
  // A line goes straight past null, and breaks at NaN.
  void AddScope(const std::string& task, const char* scope,
                const google::protobuf::RepeatedPtrField<v1::MetricValue>& values) {
    for (int index = 0; index < std::min(values.size(), kMostSeriesOfScope); ++index) {
      const v1::MetricValue& value = values[index];
      if (value.unread()) continue;
      std::vector<Script>& column = columns_[{task, scope + value.name()}];
      column.resize(steps_.size(), "null");
      column.push_back(value.has_count()                                   ? absl::StrCat(value.count())
                       : value.has_value() && std::isfinite(value.value()) ? absl::StrFormat("%.7g", value.value())
                                                                           : "NaN");
    }
  }

  const Names& tasks_;
  std::vector<Script> steps_;
  std::vector<Script> rows_;
  std::map<std::pair<std::string, std::string>, std::vector<Script>> columns_;
};

// A run of the page.
struct Subject {
  v1::RunInfo run;
  absl::StatusOr<std::vector<v1::Snapshot>> evaluations;  // Oldest first. One beside the run may have other tasks.

  // The latest of each name, newest first. By default, those that the page shows in full.
  std::vector<const v1::Snapshot*> Latest(size_t most = kMostEvaluationNames) const {
    std::vector<const v1::Snapshot*> latest;
    if (!evaluations.ok()) return latest;
    for (auto newest = evaluations->rbegin(); newest != evaluations->rend(); ++newest) {
      const v1::Snapshot& one = *newest;
      if (latest.size() < most && Namesake(latest, one) == nullptr) latest.push_back(&one);
    }
    return latest;
  }

  Names Tasks() const {
    Names names;
    for (const v1::TaskConfig& task : run.config().tasks()) names.push_back(task.name());
    for (const v1::Snapshot* evaluation : Latest(SIZE_MAX)) {
      for (const v1::TaskSnapshot& task : evaluation->tasks()) names.push_back(task.name());
    }
    return names;
  }
};

// Reads one page's parts. One that the daemon declines to give becomes {error}, for the page to explain.
class Gatherer {
 public:
  Gatherer(const Client& client, Names tasks) : client_(client), tasks_(std::move(tasks)) {}

  // Not OK once the daemon could not be asked.
  const absl::Status& status() const { return status_; }

  Script Run(const Subject& subject) {
    const v1::RunInfo& run = subject.run;
    std::map<std::string, Script> fields = {{"history", History(run)}, {"evaluations", Evaluations(subject)}};
    std::vector<Script> results;
    for (const v1::Snapshot* one : subject.Latest())
      results.push_back(Result(run, one->evaluation().name(), RankedTasks(run, *one)));
    if (run.rows() > 0) results.push_back(Result(run, "", RankedTasks(run)));
    fields["results"] = Array(results);
    fields["name"] = Text(run.name());
    fields["ranks"] = absl::StrCat(run.world_size());
    std::vector<Script> tags;
    for (v1::Tag tag : run.config().tags()) {
      if (tag.has_integer()) tag.set_text(absl::StrCat(tag.integer()));  // JavaScript would round a large one.
      tags.push_back(ToJson(tag));
    }
    fields["tags"] = Array(tags);
    return Object(fields);
  }

  Script Comparison(const v1::RunInfo& a, const v1::Snapshot& result_a, const v1::RunInfo& b,
                    const v1::Snapshot& result_b) {
    const std::string& evaluation = result_a.evaluation().name();
    v1::CompareEvaluationsRequest request;
    request.set_run(a.name());
    request.set_other_run(b.name());
    request.mutable_evaluation()->set_name(evaluation);
    request.mutable_other_evaluation()->set_name(evaluation);
    const Names of_a = RankedTasks(a, result_a);
    for (const std::string& task : RankedTasks(b, result_b)) {
      if (Has(of_a, task)) request.add_tasks(task);
    }
    const Script answer = Part(client_.CompareEvaluations(request), [&](v1::CompareEvaluationsResponse& compared) {
      KeepTasks(tasks_, *compared.mutable_tasks());
      // The page is for others to read, so it has no example's id and no daemon's address.
      for (v1::TaskComparison& task : *compared.mutable_tasks()) task.mutable_differing()->clear_examples();
      compared.mutable_only_a()->clear_examples();
      compared.mutable_only_b()->clear_examples();
      compared.clear_tasks_only_a();
      compared.clear_tasks_only_b();
      compared.mutable_a()->clear_parts();
      compared.mutable_b()->clear_parts();
      return ToJson(compared);
    });
    return Object({{"run", Text(b.name())}, {"evaluation", Text(evaluation)}, {"answer", answer}});
  }

 private:
  template <typename T, typename Encoder>
  Script Part(absl::StatusOr<T> answer, Encoder encode) {
    if (answer.ok()) return encode(*answer);
    const absl::Status& error = answer.status();
    if (absl::IsUnavailable(error) || absl::IsDeadlineExceeded(error) || absl::IsUnauthenticated(error)) {
      status_.Update(error);
    }
    return Object({{"error", Text(error.message().empty() ? error.ToString() : std::string(error.message()))}});
  }

  Names RankedTasks(const v1::RunInfo& run) const {
    Names names;
    for (const v1::TaskConfig& task : run.config().tasks()) {
      if (IsRanked(task.kind()) && Has(tasks_, task.name())) names.push_back(task.name());
    }
    return names;
  }

  // A snapshot does not tell the kind of a task that its run lacks, but only a ranked one has AUC.
  Names RankedTasks(const v1::RunInfo& run, const v1::Snapshot& evaluation) const {
    const Names of_run = RankedTasks(run);
    Names names;
    for (const v1::TaskSnapshot& task : evaluation.tasks()) {
      const bool has_auc = std::ranges::count(task.window(), "auc", &v1::MetricValue::name) > 0;
      if (Has(tasks_, task.name()) && (has_auc || Has(of_run, task.name()))) names.push_back(task.name());
    }
    return names;
  }

  Script History(const v1::RunInfo& run) {
    const auto most_points = static_cast<uint32_t>(kMostTaskPoints / std::max(run.config().tasks_size(), 1));
    return Part(client_.GetHistoryAndSpikes(run.name(), {.max_points = most_points}),
                [&](const v1::GetHistoryResponse& history) {
                  Series series(tasks_);
                  for (const v1::HistoryPoint& point : history.points()) {
                    series.Add(point.snapshot(), point.has_step() ? std::optional(point.step()) : std::nullopt);
                  }
                  std::vector<Script> spikes;
                  for (const v1::TaskSpikes& task : history.tasks()) {
                    if (Has(tasks_, task.name())) AddSpikes(run, task, spikes);
                  }
                  return Object({{"series", series.ToScript()}, {"spikes", Array(spikes)}});
                });
  }

  // The worst first, and only those with their causes.
  void AddSpikes(const v1::RunInfo& run, const v1::TaskSpikes& task, std::vector<Script>& out) {
    std::vector<v1::Spike> spikes(task.spikes().begin(), task.spikes().end());
    std::ranges::stable_sort(spikes, std::greater(), [](const v1::Spike& one) { return one.ne() - one.ne_before(); });
    for (size_t index = 0; index < spikes.size(); ++index) {
      v1::ExplainChangeRequest request;
      request.set_run(run.name());
      request.set_task(task.name());
      request.mutable_steps()->set_first(spikes[index].first_step());
      request.mutable_steps()->set_last(spikes[index].last_step());
      const Script explanation = index < kMostSpikes ? Part(client_.Explain(request), ToJson) : "null";
      out.push_back(
          Object({{"task", Text(task.name())}, {"spike", ToJson(spikes[index])}, {"explanation", explanation}}));
    }
  }

  Script Evaluations(const Subject& subject) {
    return Part(subject.evaluations, [&](const std::vector<v1::Snapshot>& results) {
      std::map<std::string, Series> by_name;
      for (const v1::Snapshot& result : results) {
        Series& series = by_name.try_emplace(result.evaluation().name(), tasks_).first->second;
        series.Add(result, result.has_step() ? std::optional(result.step()) : std::nullopt);
      }
      std::vector<Script> all;
      all.reserve(by_name.size());
      for (const auto& [name, series] : by_name) {
        all.push_back(Object({{"name", Text(name)}, {"series", series.ToScript()}}));
      }
      return Array(all);
    });
  }

  // Of the latest evaluation of that name or, without one, of the window.
  Script Result(const v1::RunInfo& run, const std::string& evaluation, const Names& ranked_tasks) {
    const Script snapshot = Part(evaluation.empty() ? client_.GetSnapshot(run.name(), {.run_id = run.run_id()})
                                                    : client_.GetEvaluation(run.name(), {.name = evaluation}),
                                 [&](v1::Snapshot& values) {
                                   KeepTasks(tasks_, *values.mutable_tasks());
                                   values.clear_ranks();
                                   values.clear_parts();
                                   return ToJson(values);
                                 });
    std::vector<Script> curves;
    for (const std::string& task : ranked_tasks) {
      CurvesQuery query{.task = task};
      if (!evaluation.empty()) query.evaluation = {.name = evaluation};
      curves.push_back(Object({{"task", Text(task)}, {"answer", Part(client_.GetCurves(run.name(), query), ToJson)}}));
    }
    return Object({{"evaluation", Text(evaluation)}, {"snapshot", snapshot}, {"curves", Array(curves)}});
  }

  const Client& client_;
  const Names tasks_;
  absl::Status status_;
};

// Each once, in the order asked for.
absl::StatusOr<std::vector<v1::RunInfo>> FindRuns(const Client& client, const Names& patterns) {
  std::vector<v1::RunInfo> runs;
  for (const std::string& pattern : patterns) {
    absl::StatusOr<v1::RunInfo> named = client.DescribeRun(pattern);
    if (!named.ok() && !absl::IsNotFound(named.status())) return named.status();
    CLIENT_ASSIGN_OR_RETURN(found, named.ok() ? std::vector{*named} : client.ListRuns({.pattern = pattern}));
    if (found.empty()) return named.status();
    for (v1::RunInfo& run : found) {
      if (std::ranges::count(runs, run.name(), &v1::RunInfo::name) == 0) runs.push_back(std::move(run));
    }
  }
  if (!runs.empty() && runs.size() <= kMostRuns) return runs;
  return absl::InvalidArgumentError(absl::StrFormat("a report has 1 to %d runs, not %d", kMostRuns, runs.size()));
}

}  // namespace

absl::StatusOr<std::string> GatherPageData(const Client& client, const PageQuery& query) {
  CLIENT_ASSIGN_OR_RETURN(runs, FindRuns(client, query.runs));
  std::vector<Subject> subjects;
  Names tasks;
  for (const v1::RunInfo& run : runs) {
    subjects.push_back({.run = run, .evaluations = client.ListEvaluations(run.name(), {})});
    for (const std::string& task : subjects.back().Tasks()) {
      if (!Has(tasks, task) && (query.tasks.empty() || Has(query.tasks, task))) tasks.push_back(task);
    }
  }
  for (const std::string& task : query.tasks) {
    if (!Has(tasks, task)) return absl::NotFoundError("none of the runs has a task " + Quoted(task));
  }
  const size_t all_tasks = tasks.size();
  if (query.tasks.empty()) tasks.resize(std::min(all_tasks, kMostTasks));

  Gatherer gatherer(client, tasks);
  std::vector<Script> described;
  std::vector<Script> comparisons;
  const Subject& baseline = subjects.front();
  for (const Subject& subject : subjects) {
    described.push_back(gatherer.Run(subject));
    for (const v1::Snapshot* result : subject.Latest()) {
      const v1::Snapshot* const base = Namesake(baseline.Latest(), *result);
      if (base != nullptr && base != result)
        comparisons.push_back(gatherer.Comparison(baseline.run, *base, subject.run, *result));
    }
    CLIENT_RETURN_IF_ERROR(gatherer.status());
  }
  std::vector<Script> task_names(tasks.size());
  std::ranges::transform(tasks, task_names.begin(), Text);
  return Object({{"made", Text(absl::FormatTime("%F %H:%M UTC", absl::Now(), absl::UTCTimeZone()))},
                 {"tasks", Array(task_names)},
                 {"omitted_tasks", absl::StrCat(all_tasks - tasks.size())},
                 {"runs", Array(described)},
                 {"comparisons", Array(comparisons)}});
}

}  // namespace recmeter::client
