#include "server/history/history.h"

#include <algorithm>
#include <utility>

#include "metrics/status_macros.h"

namespace recmeter::server {
namespace {

constexpr Duration kLongestRound = std::chrono::seconds(1);

std::vector<std::shared_ptr<Run>> RunsOf(const Registry& registry) {
  return registry.List().value_or(std::vector<std::shared_ptr<Run>>());
}

bool RanksAreLevel(const RunProgress& run) {
  const int64_t slowest = run.Slowest().step;
  return std::ranges::all_of(run.ranks, [&](const RankState& rank) { return rank.step <= slowest; });
}

ReadRequest RequestFor(const RunSchema& schema, Detail detail) {
  if (detail == Detail::kFull) return {};
  const std::vector<Selected>& values = schema.metrics(0);
  const auto found = std::ranges::find(values, Depth::kStreaming, &Selected::depth);
  if (found == values.end()) return {};
  return {.wanted = {(found->scope == Scope::kWindow ? "window." : "lifetime.") + found->name}};
}

absl::StatusOr<Recorded> IntervalsOf(HistoryStore& store, const std::string& run_id) {
  RECMETER_ASSIGN_OR_RETURN(const std::vector<Heading> headings, store.Headings(run_id));
  Recorded recorded;
  for (const Heading& heading : headings) {
    if (!heading.step) continue;
    RECMETER_ASSIGN_OR_RETURN(HistoryPoint point, store.Load(run_id, {heading.ordinal, heading}, Sight::kParts));
    point.interval.attempt = point.attempt;
    if (point.interval.steps) recorded.intervals.push_back(std::move(point.interval));
  }
  RECMETER_ASSIGN_OR_RETURN(recorded.spikes, store.Spikes(run_id, Sight::kParts));
  return recorded;
}

}  // namespace

History::History(const std::string& path, const HistoryOptions& options, Recorder::Encoder encode)
    : options_(options), recorder_(path, options, std::move(encode)) {}

void History::Start(const Registry& registry) {
  registry_ = &registry;
  std::vector<std::string> run_ids;
  for (const std::shared_ptr<Run>& run : RunsOf(registry)) {
    run_ids.push_back(run->id());
    Save(run->id());
  }
  recorder_.KeepOnly(run_ids);
  thread_ = std::thread([this] { Work(); });
}

void History::Stop() {
  std::unique_lock lock(mu_);
  stopping_ = true;
  wake_.notify_one();
  const std::map<std::string, std::shared_ptr<Track>> tracks = tracks_;
  lock.unlock();
  if (!thread_.joinable()) return;
  thread_.join();
  for (const auto& [id, track] : tracks) {
    track->Settle(/*step_is_over=*/true);
    Save(id);
  }
}

void History::Read(const std::shared_ptr<Run>& run, Detail detail, Reader read) {
  const std::string id = run->id();
  const auto read_afresh = [this, run, id, detail, read](bool may_load) {
    ReadRequest request = RequestFor(*run->snapshots().Now()->progress().schema, detail);
    request.passive = !may_load;
    Settle(*run, request, /*is_quiet=*/false, [this, id, read] { ReadStored(id, read); });
  };
  const std::shared_ptr<Track> track = TrackOf(id);
  const int64_t rows = run->snapshots().Now()->progress().rows;
  if (!track || !Records() || rows == 0) return ReadStored(id, std::move(read));
  if (track->HasHadRows()) return read_afresh(/*may_load=*/true);
  // An idle run is loaded only if a crash or a stop has left its history short.
  ReadStored(id, [id, rows, detail, read_afresh, read](const absl::StatusOr<HistoryStore*>& store) {
    const auto headings = store.ok() ? (*store)->Headings(id) : store.status();
    const bool suffices =
        !headings.ok() || (!headings->empty() && headings->back().rows == rows && headings->back().detail >= detail);
    suffices ? read(store) : read_afresh((*store)->Knows(id).value_or(false));
  });
}

void History::Settle(Run& run, const ReadRequest& request, bool is_quiet, std::function<void()> then) {
  const Reply<Reading> reply(
      [this, id = run.id(), is_quiet, then = std::move(then)](const absl::StatusOr<Reading>& reading) {
        // Unless the snapshot was cached this is the run's worker, so the point gets exactly the rows that were read.
        if (const std::shared_ptr<Track> track = TrackOf(id)) {
          if (reading.ok()) track->NoteSnapshot(reading->snapshot);
          const RunProgress* const now = reading.ok() ? &reading->snapshot.progress() : nullptr;
          track->Settle(now != nullptr && (!now->HasConnectedRank() || (is_quiet && RanksAreLevel(*now))));
        }
        then();
      });
  run.Read(request, reply);
}

void History::ReadStored(const std::string& run_id, Reader read) {
  const int64_t limit = registry_->limits().waiting_calls;
  if (++queued_queries_ > limit) {
    --queued_queries_;
    return read(LimitError("too many reads of the history are waiting", "waiting_calls", limit));
  }
  const bool posted = Post([this, run_id, read] {
    --queued_queries_;
    Save(run_id);
    read(recorder_.StoreFor(run_id));
  });
  if (!posted) read(absl::UnavailableError("the daemon is stopping"));
}

void History::ReadIntervals(const std::shared_ptr<Run>& run, const Reply<Recorded>& reply) {
  Read(run, Detail::kSums, [id = run->id(), reply](const absl::StatusOr<HistoryStore*>& store) {
    if (!reply.Sent()) reply.Send(store.ok() ? IntervalsOf(**store, id) : store.status());
  });
}

RecentSteps History::Recent(const RunProgress& run) {
  const std::shared_ptr<Track> track = TrackOf(run.run->id);
  if (!track || !Records()) return {};
  if (!run.ranks.empty() && !run.HasConnectedRank()) track->Settle(/*step_is_over=*/true);
  return track->Recent(run);
}

void History::AfterChanges(const std::function<void()>& then) {
  if (!Post(then)) then();
}

std::shared_ptr<StepObserver> History::OnOpen(const RunProgress& run) {
  std::unique_lock lock(mu_);
  std::shared_ptr<Track>& known = tracks_[run.run->id];
  if (!known) known = std::make_shared<Track>(run.schema->plan(), options_, busy_runs_);
  const std::shared_ptr<Track> track = known;
  lock.unlock();
  track->Resume(run);
  return Records() ? track : nullptr;
}

void History::OnReset(const RunProgress& after) {
  if (const std::shared_ptr<Track> track = TrackOf(after.run->id)) track->Reset(after);
  Post([this, id = after.run->id] { Save(id); });
}

void History::OnRewind(const RunProgress& after, const Checkpoint& checkpoint) {
  if (const std::shared_ptr<Track> track = TrackOf(after.run->id)) track->Rewind(after, checkpoint);
  Post([this, id = after.run->id] { Save(id); });
}

void History::OnDelete(const RunIdentity& run) {
  std::unique_lock lock(mu_);
  tracks_.erase(run.id);
  lock.unlock();
  Post([this, id = run.id] { recorder_.Delete(id); });
}

std::shared_ptr<Track> History::TrackOf(const std::string& run_id) {
  const std::lock_guard lock(mu_);
  const auto found = tracks_.find(run_id);
  return found == tracks_.end() ? nullptr : found->second;
}

bool History::Post(std::function<void()> job) {
  const std::lock_guard lock(mu_);
  if (stopping_) return false;
  jobs_.push_back(std::move(job));
  wake_.notify_one();
  return true;
}

void History::Work() {
  const Duration period = std::min<Duration>(options_.interval, kLongestRound);
  Time next_round = Records() ? Clock::now() + period : kNever;
  std::unique_lock lock(mu_);
  while (!stopping_ || !jobs_.empty()) {
    if (!stopping_ && Clock::now() >= next_round) {
      jobs_.emplace_back([&] {
        Round();
        next_round = Clock::now() + period;
      });
      next_round = kNever;
    }
    if (jobs_.empty()) {
      wake_.wait_until(lock, next_round);
      continue;
    }
    std::deque<std::function<void()>> jobs = std::exchange(jobs_, {});
    lock.unlock();
    for (; !jobs.empty(); jobs.pop_front()) jobs.front()();
    lock.lock();
  }
}

void History::Save(const std::string& run_id) {
  const std::shared_ptr<Track> track = TrackOf(run_id);
  if (!track) return;
  if (const std::optional<Grid> grid = recorder_.Apply(run_id, track->TakeChanges())) track->Adopt(*grid);
  track->Hold(recorder_.Owes(run_id));
  if (recorder_.Owes(run_id)) recorder_.StoreFor(run_id).IgnoreError();  // It removes what it can.
}

void History::Round() {
  const Time now = Clock::now();
  std::map<std::string, Seen> seen;
  int64_t busy_runs = 0;
  for (const std::shared_ptr<Run>& run : RunsOf(*registry_)) {
    const std::string id = run->id();
    const std::shared_ptr<Track> track = TrackOf(id);
    if (!track) continue;
    const std::shared_ptr<const Revision> revision = run->snapshots().Now();
    const RunProgress& progress = revision->progress();
    Seen& own = seen[id] = seen_[id];
    if (own.rows != progress.rows) {
      own = {.rows = progress.rows, .since = now};
      ++busy_runs;
    }
    const bool has_closed = !progress.ranks.empty() && !progress.HasConnectedRank();
    const bool is_quiet = now > own.since && (has_closed || now - own.since >= options_.interval);
    if (is_quiet && !own.is_settled && own.rows > 0 && !recorder_.Owes(id)) {
      own.is_settled = true;
      // A run that has fallen idle has left its values in the snapshot cache. One that was recovered so is not loaded.
      Settle(*run, {.passive = true}, is_quiet, [this, id] { Post([this, id] { Save(id); }); });
    }
    track->SettleWholeCells();
    Save(id);
  }
  seen_ = std::move(seen);
  busy_runs_ = busy_runs;
}

}  // namespace recmeter::server
