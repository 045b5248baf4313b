#include "server/history/history.h"

#include <algorithm>
#include <utility>

namespace recmeter::server {
namespace {

constexpr Duration kOldestSnapshot = std::chrono::seconds(1);

std::vector<std::shared_ptr<Run>> RunsOf(const Registry& registry) {
  return registry.List().value_or(std::vector<std::shared_ptr<Run>>());
}

}  // namespace

History::History(const std::string& path, const HistoryOptions& options, Encoder encode)
    : interval_(options.interval), encode_(std::move(encode)), recorder_(path, options.points) {}

void History::Start(const Registry& registry) {
  registry_ = &registry;
  std::vector<std::string> run_ids;
  for (const std::shared_ptr<Run>& run : RunsOf(registry)) {
    const std::shared_ptr<const Revision> now = run->snapshots().Now();
    const RunProgress& progress = now->progress();
    run_ids.push_back(progress.run->id);
    if (!run->Damage().ok()) continue;
    // The daemon may have died before the store had followed.
    if (const std::optional<PastRewind>& rewind = progress.last_rewind) {
      recorder_.Supersede(progress.run->id, rewind->sequence, rewind->checkpoint);
    }
    recorder_.KeepPast(progress.run->id, progress.rows);
    recovered_rows_[progress.run->id] = progress.rows;
  }
  recorder_.KeepOnly(run_ids);
  thread_ = std::thread([this] { Work(); });
}

void History::Stop() {
  std::unique_lock lock(mu_);
  stopping_ = true;
  wake_.notify_one();
  lock.unlock();
  if (thread_.joinable()) thread_.join();
}

void History::Query(const std::string& run_id, const HistoryQuery& query, const Reply<Points>& reply) {
  const int64_t limit = registry_->limits().waiting_calls;
  if (++queued_queries_ > limit) {
    --queued_queries_;
    return reply.Send(LimitError("too many reads of the history are waiting", "waiting_calls", limit));
  }
  const bool posted = Post([this, run_id, query, reply] {
    --queued_queries_;
    if (!reply.Sent()) reply.Send(recorder_.Query(run_id, query));
  });
  if (!posted) reply.Send(absl::UnavailableError("the daemon is stopping"));
}

void History::AfterChanges(const std::function<void()>& then) {
  if (!Post(then)) then();
}

void History::OnReset(const RunProgress& after) {
  Post([this, id = after.run->id, sequence = after.sequence] { recorder_.Supersede(id, sequence, std::nullopt); });
}

void History::OnRewind(const RunProgress& after, const Checkpoint& checkpoint) {
  Post([this, id = after.run->id, sequence = after.sequence, checkpoint] {
    recorder_.Supersede(id, sequence, checkpoint);
  });
}

void History::OnDelete(const RunIdentity& run) {
  Post([this, id = run.id] { recorder_.Delete(id); });
}

bool History::Post(std::function<void()> job) {
  const std::lock_guard lock(mu_);
  if (stopping_) return false;
  jobs_.push_back(std::move(job));
  wake_.notify_one();
  return true;
}

void History::Work() {
  Time next_round = interval_ == Duration::zero() ? kNever : Clock::now() + interval_;
  std::unique_lock lock(mu_);
  while (!stopping_ || !jobs_.empty()) {
    if (!stopping_ && Clock::now() >= next_round) {
      jobs_.emplace_back([&] {
        ReadChangedRuns();
        next_round = Clock::now() + interval_;
      });
      next_round = kNever;
    }
    if (jobs_.empty()) {
      wake_.wait_until(lock, next_round);
      continue;
    }
    const std::deque<std::function<void()>> jobs = std::exchange(jobs_, {});
    lock.unlock();
    for (const std::function<void()>& job : jobs) job();
    lock.lock();
  }
}

void History::ReadChangedRuns() {
  for (const std::shared_ptr<Run>& run : RunsOf(*registry_)) {
    const std::shared_ptr<const Revision> now = run->snapshots().Now();
    const std::string& id = now->progress().run->id;
    const int64_t rows = now->progress().rows;
    // A run that falls idle leaves its values in the snapshot cache. One that was recovered as idle has none, and a
    // read would load it.
    if (const auto recovered = recovered_rows_.find(id); recovered != recovered_rows_.end()) {
      if (recovered->second == rows && run->snapshots().Latest(Depth::kFull).revision != now) continue;
      recovered_rows_.erase(recovered);
    }
    if (!run->Damage().ok() || !recorder_.Expect(id, rows)) continue;
    const Reply<Reading> reply([this, id](const absl::StatusOr<Reading>& reading) {
      Post([this, id, reading] {
        recorder_.Receive(id, reading.ok() ? std::optional(PointOf(*reading)) : std::nullopt);
      });
    });
    run->Read({.max_age = std::min(interval_ / 2, kOldestSnapshot)}, reply);
  }
}

HistoryPoint History::PointOf(const Reading& reading) const {
  const RunProgress& progress = reading.snapshot.progress();
  HistoryPoint point{.sequence = progress.sequence,
                     .attempt = progress.attempt->number,
                     .rows = progress.rows,
                     .time_ns = std::chrono::nanoseconds(progress.time.time_since_epoch()).count(),
                     .snapshot = encode_(reading)};
  for (const RankState& rank : progress.ranks) point.step = std::max(point.step, rank.step);
  return point;
}

}  // namespace recmeter::server
