#include "client/cli/watch/run_tracker.h"

#include <algorithm>
#include <utility>

#include "absl/time/clock.h"
#include "client/cli/report/words.h"
#include "client/cli/servers.h"
#include "client/core/trainer/status_macros.h"

namespace recmeter::client {
namespace {

constexpr absl::Duration kPaceSpan = absl::Seconds(10);
constexpr absl::Duration kHistoryInterval = absl::Seconds(10);
constexpr absl::Duration kSpikesInterval = absl::Seconds(3);
// A run without a batch for this long, and without a connected rank, is not expected to change.
constexpr absl::Duration kDormancy = absl::Minutes(1);

// Each point holds every value of every task, so a run with many gets fewer.
size_t MostPoints(const Reading& reading) {
  size_t values = 1;
  for (const TaskReading& task : reading.tasks) values += task.values().size();
  return std::clamp<size_t>(100'000 / values, 40, 1000);
}

}  // namespace

RunTracker::RunTracker(const std::string& server, const v1::RunInfo& run, absl::Duration interval)
    : interval_(interval), view_{.server = server, .name = run.name(), .id = run.run_id()} {}

void RunTracker::Update(const Client& client, const v1::RunInfo& run, absl::Time listed, bool focus) {
  view_.backend = BackendName(run);
  view_.window_size = run.config().window_rows();
  view_.damaged = !run.damage().empty();
  view_.last_batch = run.has_idle() ? std::optional(listed - FromProto(run.idle())) : std::nullopt;
  const std::shared_ptr<const Reading> previous = view_.reading;
  if (const absl::Status status = Read(client, run, focus); !status.ok()) return Fail(status);
  view_.error = absl::OkStatus();
  view_.confirmed = absl::Now();
  ReadEvaluations(client, run, focus);

  const Reading& reading = *view_.reading;
  const bool went_back = previous != nullptr && (reading.rows < previous->rows || reading.attempt != previous->attempt);
  if (went_back) samples_.clear();
  MeasurePace({listed, run.rows(), static_cast<double>(reading.step.value_or(0))});
  if (went_back || !focus) {
    recorded_.clear();
    seen_.clear();
    view_.history.clear();
    history_due_ = absl::InfinitePast();
  }
  if (focus) FollowHistory(client);
  FollowSpikes(client);
}

void RunTracker::FollowSpikes(const Client& client) {
  if (view_.reading->sequence == spikes_sequence_ || absl::Now() < spikes_due_) return;
  spikes_due_ = absl::Now() + kSpikesInterval;
  // No point is that old.
  const auto history =
      client.GetHistoryAndSpikes(view_.name, {.metrics = {"interval.rows"}, .max_time = absl::UnixEpoch()});
  if (!history.ok()) return;
  view_.spikes = SpikesOf(*history);
  spikes_sequence_ = view_.reading->sequence;
}

void RunTracker::Fail(const absl::Status& error) {
  view_.error = error;
  view_.rows_per_second.reset();
  samples_.clear();
  // The daemon may come back with fewer rows.
  seen_.clear();
  history_due_ = absl::InfinitePast();
}

absl::Status RunTracker::Read(const Client& client, const v1::RunInfo& run, bool focus) {
  CLIENT_RETURN_IF_ERROR(CheckInService(run));
  if (!focus && run.has_idle() && FromProto(run.idle()) > kDormancy) {
    const Reading* known = view_.error.ok() ? view_.reading.get() : nullptr;
    if (known == nullptr && ReadRecorded(client, run)) return absl::OkStatus();
    if (known != nullptr && known->rows == run.rows() && known->attempt == run.attempt() &&
        std::ranges::none_of(known->ranks, &v1::RankState::connected)) {
      return absl::OkStatus();
    }
  }
  // The first read is fresh, since it may be the only one.
  const absl::Duration max_age = view_.reading ? std::min(interval_ / 2, absl::Seconds(1)) : absl::ZeroDuration();
  CLIENT_ASSIGN_OR_RETURN(snapshot, client.GetSnapshot(run.name(), {.max_age = max_age, .run_id = run.run_id()}));
  view_.reading = std::make_shared<Reading>(FromProto(snapshot));
  return absl::OkStatus();
}

// A snapshot would make the daemon load a run that it has left on disk. Its newest point often has the same values.
bool RunTracker::ReadRecorded(const Client& client, const v1::RunInfo& run) {
  absl::StatusOr<std::vector<v1::HistoryPoint>> points = client.GetHistory(run.name(), {.max_points = 1});
  if (!points.ok() || points->empty()) return false;
  for (v1::TaskSnapshot& task : *points->back().mutable_snapshot()->mutable_tasks()) task.clear_interval();
  Reading reading = FromProto(points->back());
  if (!reading.parts.empty() || reading.rows != run.rows() || reading.attempt != run.attempt()) return false;
  const absl::StatusOr<v1::RunInfo> described = client.DescribeRun(run.name());
  if (!described.ok()) return false;
  reading.ranks.assign(described->ranks().begin(), described->ranks().end());
  reading.missing_ranks.assign(described->absent_ranks().begin(), described->absent_ranks().end());
  // Drops may have come after the point.
  if (std::ranges::any_of(reading.ranks, [](const v1::RankState& rank) { return rank.dropped_rows() > 0; }))
    return false;
  view_.reading = std::make_shared<Reading>(std::move(reading));
  return true;
}

void RunTracker::ReadEvaluations(const Client& client, const v1::RunInfo& run, bool focus) {
  std::string listed = focus ? "all" : "latest";
  for (const v1::EvaluationSummary& summary : run.latest_evaluations()) listed += summary.SerializeAsString();
  if (run.latest_evaluations().empty()) {
    view_.evaluations.clear();
  } else if (listed != evaluations_read_) {
    const absl::StatusOr<std::vector<v1::Snapshot>> results = client.ListEvaluations(run.name(), {.latest = !focus});
    if (!results.ok()) return;  // The next poll tries again.
    view_.evaluations = SeriesOf(*results);
  }
  evaluations_read_ = std::move(listed);
  // One that ran beside the run has sent it no batch.
  if (view_.OnlyEvaluates()) view_.last_batch = std::max(view_.last_batch, std::optional(view_.Shown()->time));
}

void RunTracker::MeasurePace(const Sample& sample) {
  if (!samples_.empty() && (sample.rows < samples_.back().rows || sample.time <= samples_.back().time))
    samples_.clear();
  samples_.push_back(sample);
  while (samples_.size() > 2 && sample.time - samples_[1].time >= kPaceSpan) samples_.pop_front();
  const Sample& first = samples_.front();
  const double seconds = absl::ToDoubleSeconds(sample.time - first.time);
  // Over less than most of an interval, as after a key press, it would count single batches.
  if (seconds < absl::ToDoubleSeconds(std::min(interval_, kPaceSpan) / 2)) return view_.rows_per_second.reset();
  view_.rows_per_second = static_cast<double>(sample.rows - first.rows) / seconds;
  view_.steps_per_second = (sample.step - first.step) / seconds;
}

void RunTracker::FollowHistory(const Client& client) {
  const Reading& reading = *view_.reading;
  const bool complete = !recorded_.empty() && recorded_.back()->rows == reading.rows;
  if (history_due_ == absl::InfinitePast() || (!complete && absl::Now() >= history_due_)) {
    const absl::StatusOr<std::vector<v1::HistoryPoint>> points =
        client.GetHistory(view_.name, {.max_points = static_cast<uint32_t>(MostPoints(reading))});
    view_.history_error = points.status();
    // A new start may have taken the name since the listing.
    if (points.ok() && (points->empty() || points->back().snapshot().run_id() == view_.id))
      recorded_ = FromProto(*points);
    history_due_ = absl::Now() + kHistoryInterval;
  }
  if (reading.rows > (seen_.empty() ? 0 : seen_.back()->rows)) seen_.push_back(view_.reading);
  if (!recorded_.empty()) std::erase_if(seen_, [&](const auto& seen) { return seen->rows <= recorded_.back()->rows; });
  // They pile up only if the daemon records nothing. The one whose neighbours are closest goes.
  if (seen_.size() > MostPoints(reading)) {
    const auto gap = [&](size_t index) { return seen_[index + 1]->rows - seen_[index - 1]->rows; };
    size_t densest = 1;
    for (size_t index = 2; index + 1 < seen_.size(); ++index) {
      if (gap(index) < gap(densest)) densest = index;
    }
    seen_.erase(seen_.begin() + static_cast<ptrdiff_t>(densest));
  }
  view_.history = recorded_;
  view_.history.insert(view_.history.end(), seen_.begin(), seen_.end());
}

}  // namespace recmeter::client
