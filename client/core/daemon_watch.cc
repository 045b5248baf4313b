#include "client/core/daemon_watch.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_join.h"

namespace recmeter::client {
namespace {

constexpr ring::Duration kLongWaitForRanks = std::chrono::seconds(5);

}  // namespace

DaemonWatch::Waiting::Waiting(DaemonWatch& watch) : watch_(watch) {
  const std::lock_guard lock(watch_.mu_);
  entry_ = watch_.waiting_since_.insert(ring::Clock::now());
  if (!watch_.thread_.joinable()) watch_.thread_ = std::thread([&watch] { watch.Work(); });
  if (watch_.sleeps_) watch_.wake_.notify_one();
}

DaemonWatch::Waiting::~Waiting() {
  const std::lock_guard lock(watch_.mu_);
  watch_.waiting_since_.erase(entry_);
}

DaemonWatch::DaemonWatch(Sender& sender, SenderListener& listener, RunCalls& calls, absl::Duration longest_absence)
    : sender_(sender),
      listener_(listener),
      calls_(calls),
      longest_absence_(longest_absence),
      probes_(sender.connection(), sender.settings().run) {}

DaemonWatch::~DaemonWatch() {
  {
    const std::lock_guard lock(mu_);
    probes_.Cancel(/*for_good=*/true);
  }
  wake_.notify_one();
  if (thread_.joinable()) thread_.join();
}

bool DaemonWatch::IsLongGone(const SenderState& state) const {
  // On a slow link a probe waits behind the batches, whose acknowledgements are signs of life too.
  const ring::Time silent = std::max(silent_since_.load(), state.heard_at);
  const ring::Time away = std::min(silent, state.problem.ok() ? ring::kNever : state.away_since);
  return absl::FromChrono(ring::Clock::now() - away) > longest_absence_;
}

void DaemonWatch::Work() {
  std::unique_lock lock(mu_);
  const auto has_work = [&] { return !waiting_since_.empty() || silent_since_.load() != ring::kNever; };
  while (!probes_.is_closed()) {
    sleeps_ = true;
    wake_.wait(lock, [&] { return has_work() || probes_.is_closed(); });
    sleeps_ = false;
    const auto interval = absl::ToChronoNanoseconds(probes_.connection().route().PauseBetweenProbes() / 2);
    if (wake_.wait_for(lock, interval, [&] { return probes_.is_closed(); }) || !has_work()) continue;
    const bool is_long = !waiting_since_.empty() && ring::Clock::now() - *waiting_since_.begin() > kLongWaitForRanks;
    lock.unlock();
    Probe();
    if (is_long && silent_since_.load() == ring::kNever) WarnOfAbsentRanks();
    lock.lock();
  }
}

void DaemonWatch::Probe() {
  const ring::Time now = ring::Clock::now();
  silent_since_ = std::min(silent_since_.load(), now);
  const absl::Duration left = longest_absence_ - absl::FromChrono(now - silent_since_.load());
  const absl::Duration timeout = left > absl::ZeroDuration() ? left + absl::Milliseconds(10) : longest_absence_;
  const absl::Status health = probes_.WithContext(
      [&](grpc::ClientContext& context) { return probes_.connection().CheckHealth(context, timeout); });
  sender_.monitor().ChangeAsSender([&](const SenderState& state) {
    if (!absl::IsUnavailable(health) && !absl::IsDeadlineExceeded(health)) silent_since_ = ring::kNever;
    if (IsLongGone(state)) calls_.Cancel(/*for_good=*/false);
  });
}

void DaemonWatch::WarnOfAbsentRanks() {
  v1::GetSnapshotRequest request;
  const uint32_t world_size = sender_.monitor().Read([&](const SenderState& state) {
    request.set_run_id(state.backlog.seat().run_id.str());
    return state.session ? state.backlog.claim().member.world_size : 0;
  });
  if (world_size <= 1 || has_looked_for_ranks_) return;
  *request.mutable_max_age() = ToProto(absl::Hours(1));
  const auto seen = probes_.Call(&Connection::Stub::GetSnapshot, std::move(request), longest_absence_);
  if (!seen.ok()) return;
  has_looked_for_ranks_ = true;
  std::set<uint32_t> absent;
  for (uint32_t rank = 0; rank < world_size; ++rank) absent.insert(rank);
  for (const v1::RankState& rank : seen->snapshot().ranks()) absent.erase(rank.rank());
  if (absent.empty()) return;
  listener_.OnTrouble("absent", "still waiting for ranks [" + absl::StrJoin(absent, ", ") +
                                    "], which have not used this run. If only this process reports metrics, pass "
                                    "world_size=1");
}

}  // namespace recmeter::client
