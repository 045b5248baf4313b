#include "server/exporter/run_series.h"

#include <set>
#include <string>
#include <variant>

#include "server/model/interval_values.h"

namespace recmeter::server {
namespace {

constexpr Series kInfo{"recmeter_run_info", "Always 1. The labels give the run's id and where it is computed."};
constexpr Series kOutOfService{"recmeter_run_out_of_service", "1 if the run's stored data is damaged."};
constexpr Series kLoaded{"recmeter_run_loaded", "1 while the run's window is in memory, 0 while it is idle."};
constexpr Series kRunStartTime{"recmeter_run_start_time_seconds", "When the run was created, since the Unix epoch."};
constexpr Series kRunRows{"recmeter_run_rows", "Rows accepted. A reset or a rewind lowers it."};
constexpr Series kLastBatchAge{"recmeter_run_last_batch_age_seconds", "Time since the last accepted batch."};
constexpr Series kDroppedRows{"recmeter_run_dropped_rows_total", "Rows that writers dropped instead of sending."};
constexpr Series kRefusedRows{"recmeter_run_refused_rows_total", "Rows in batches that the daemon refused."};
constexpr Series kLateRows{"recmeter_run_late_rows_total", "Rows that entered the window out of the order of steps."};
constexpr Series kIncomplete{"recmeter_run_incomplete", "1 while the window lacks rows that were meant for it."};
constexpr Series kAttempt{"recmeter_run_attempt", "The current start of the job, counted from 1."};
constexpr Series kWorldSize{"recmeter_run_world_size", "The ranks that the current attempt should have."};

constexpr Series kValue{"recmeter_run_value", "A metric of a task. Absent while it is undefined."};
constexpr Series kWindowRows{"recmeter_run_window_rows", "Rows that the window's values cover."};
constexpr Series kInvalidRows{"recmeter_run_invalid_rows", "Rows ignored as invalid. A reset or a rewind lowers it."};
constexpr Series kSnapshotAge{"recmeter_run_snapshot_age_seconds", "How long the run's values have been out of date."};
constexpr Series kSpikes{"recmeter_run_spikes_total", "Spikes of a task's NE that have begun."};
constexpr Series kEvaluationValue{"recmeter_evaluation_value", "A metric of the latest complete evaluation of a name."};
constexpr Series kEvaluationStep{"recmeter_evaluation_step", "The step at which that evaluation was made."};
constexpr Series kEvaluationRows{"recmeter_evaluation_rows", "The rows of that evaluation."};
constexpr Series kEvaluationTime{"recmeter_evaluation_time_seconds", "When it was sealed, since the Unix epoch."};

constexpr Series kStep{"recmeter_rank_step", "The last step of a rank of the current attempt."};
constexpr Series kConnected{"recmeter_rank_connected", "1 while the rank has a stream."};
constexpr Series kSilence{"recmeter_rank_silence_seconds", "Time since a rank's last message. Absent once it closes."};

void AddValues(const Series& series, const Labels& labels, const std::vector<NamedValue>& values, Page& page) {
  for (const auto& [name, value] : values) {
    Labels all = With(labels, {{"metric", std::string(name)}});
    if (const auto* number = std::get_if<double>(&value)) {
      page.Add(series, std::move(all), *number);
    } else if (const auto* count = std::get_if<int64_t>(&value)) {
      page.Add(series, std::move(all), *count);
    }
  }
}

void AddSnapshot(const Labels& run, const Snapshot& snapshot, Page& page) {
  // The snapshot cache has no values between a restart or a rewind and the next pass.
  if (snapshot.progress().sequence == 0) return;
  page.Add(kSnapshotAge, run, snapshot.revision->Age());
  page.Add(kWindowRows, run, snapshot.totals->window_rows);
  const Reading reading{.snapshot = snapshot};
  for (size_t i = 0; i < snapshot.totals->tasks.size(); ++i) {
    const Labels task = With(run, {{"task", snapshot.progress().schema->config().tasks[i].name}});
    AddValues(kValue, With(task, {{"scope", "window"}}), reading.Values(i, Scope::kWindow), page);
    AddValues(kValue, With(task, {{"scope", "lifetime"}}), reading.Values(i, Scope::kLifetime), page);
    const InvalidRows& invalid = snapshot.totals->tasks[i].invalid_rows;
    page.Add(kInvalidRows, With(task, {{"reason", "weight"}}), invalid.weight);
    page.Add(kInvalidRows, With(task, {{"reason", "prediction"}}), invalid.prediction);
    page.Add(kInvalidRows, With(task, {{"reason", "label"}}), invalid.label);
  }
}

void AddRecentSteps(const Labels& run, const RunSchema& schema, const RecentSteps& recent, Page& page) {
  for (size_t i = 0; i < recent.spike_counts.size(); ++i) {
    const Labels task = With(run, {{"task", schema.config().tasks[i].name}});
    page.Add(kSpikes, task, recent.spike_counts[i]);
    if (recent.interval.tasks.empty()) continue;
    AddValues(kValue, With(task, {{"scope", "interval"}}), IntervalValues(schema.plan(), i, recent.interval), page);
  }
}

void AddEvaluations(const Labels& run, const SnapshotCache::Results& results, Page& page) {
  std::set<std::string_view> shown;
  for (auto newest = results.rbegin(); newest != results.rend(); ++newest) {
    const Reading& result = **newest;
    if (!result.evaluation || result.incomplete || !result.outdated.empty()) continue;
    const std::string& name = result.evaluation->target.name;
    if (!shown.insert(name).second) continue;
    const Labels labels = With(run, {{"evaluation", name}});
    if (result.step) page.Add(kEvaluationStep, labels, *result.step);
    page.Add(kEvaluationRows, labels, result.snapshot.progress().rows);
    page.Add(kEvaluationTime, labels, result.snapshot.progress().time.time_since_epoch());
    for (size_t i = 0; i < result.snapshot.totals->tasks.size(); ++i) {
      const std::string& task = result.snapshot.progress().schema->config().tasks[i].name;
      AddValues(kEvaluationValue, With(labels, {{"task", task}}), result.Values(i, Scope::kWindow), page);
    }
  }
}

void AddRanks(const Labels& run, const RunProgress& progress, Page& page) {
  page.Add(kAttempt, run, progress.attempt->number);
  page.Add(kWorldSize, run, progress.attempt->world_size);
  for (const RankState& state : progress.ranks) {
    const Labels rank = With(run, {{"rank", std::to_string(state.rank)}});
    if (state.step) page.Add(kStep, rank, *state.step);
    page.Add(kConnected, rank, state.connected);
    const Time last_message = progress.attempt->last_message[state.rank];
    if (!state.closed) page.Add(kSilence, rank, Clock::now() - last_message);
  }
}

}  // namespace

void AddRunSeries(const Run& run, History& history, Page& page) {
  const SnapshotCache& snapshots = run.snapshots();
  const std::shared_ptr<const Revision> now = snapshots.Now();
  const RunProgress& progress = now->progress();
  const RunIdentity& identity = *progress.run;
  const Labels labels = {{"run", identity.name->Get()}};
  page.Add(kInfo, With(labels, {{"run_id", identity.id}, {"backend", identity.backend}, DeviceLabel(identity.device)}),
           1);
  const bool damaged = !run.Damage().ok();
  page.Add(kOutOfService, labels, damaged);
  if (damaged) return;

  page.Add(kLoaded, labels, snapshots.Loaded());
  page.Add(kRunStartTime, labels, identity.create_time.time_since_epoch());
  page.Add(kRunRows, labels, progress.rows);
  if (progress.last_batch) page.Add(kLastBatchAge, labels, Clock::now() - *progress.last_batch);
  page.Add(kDroppedRows, labels, progress.dropped.rows);
  page.Add(kRefusedRows, labels, progress.refused.rows);
  page.Add(kLateRows, labels, progress.late_rows);
  page.Add(kIncomplete, labels, progress.LacksRows());
  AddRanks(labels, progress, page);
  // A run without a metric that takes the full depth is never read to it.
  AddSnapshot(labels, snapshots.Latest(progress.schema->DepthFor({}).value()), page);
  AddRecentSteps(labels, *progress.schema, history.Recent(progress), page);
  AddEvaluations(labels, run.Evaluations(), page);
}

}  // namespace recmeter::server
