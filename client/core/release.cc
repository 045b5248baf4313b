#include "client/core/release.h"

#include "client/core/seating.h"

namespace recmeter::client {
namespace {

constexpr ring::Duration kBetweenReleases = std::chrono::milliseconds(5);
// A wait without a deadline would have every update wake the thread, rather than every few percent of the ring.
constexpr ring::Duration kLongestGuardSleep = std::chrono::seconds(1);

bool IsHalfFull(const Backlog& backlog, ring::Position last) {
  if (backlog.freed().sequence >= last.sequence) return false;
  const int64_t span = last.end - backlog.ring().OffsetAfter(backlog.freed());
  const int64_t ring_bytes = backlog.shared().usual_bytes;
  return (span > 0 ? span : span + ring_bytes) >= ring_bytes / 2;
}

}  // namespace

bool MayBeHeld(const SenderState& state, const Produced& produced) {
  const Backlog& backlog = state.backlog;
  return produced.has_step && backlog.shared().claim.Load().member.world_size > 1 &&
         std::max(backlog.accepted_through(), backlog.freed().sequence) < produced.last.sequence;
}

void ReleaseBatches(RunCalls& calls, const SenderMonitor& monitor, const Produced& produced, absl::Duration patience,
                    ring::Time deadline, int64_t reads) {
  v1::ReleaseBatchesRequest request;
  v1::StepWait& wait = *request.mutable_wait();
  const bool is_due = monitor.Read([&](const SenderState& state) {
    request.set_run_id(state.backlog.seat().run_id.str());
    wait.set_attempt(state.backlog.seat().attempt);
    wait.set_rank(state.backlog.claim().member.rank);
    return state.session && MayBeHeld(state, produced);
  });
  if (!is_due) return;
  wait.set_step(produced.step);
  wait.set_updates(produced.step_updates);
  wait.set_reads(reads);
  *wait.mutable_timeout() = ToProto(patience);
  calls.Call(&Connection::Stub::ReleaseBatches, std::move(request), TimeUntil(deadline)).IgnoreError();
}

OverflowGuard::OverflowGuard(const RunCalls& calls, const SenderMonitor& monitor, const ring::Ring& ring)
    : calls_(calls.connection(), calls.run()), monitor_(monitor), ring_(ring), thread_([this] { Work(); }) {}

OverflowGuard::~OverflowGuard() {
  calls_.Cancel(/*for_good=*/true);
  ring_.header().news.Ring();
  thread_.join();
}

void OverflowGuard::Work() {
  ring::Bell& bell = ring_.header().news;
  for (uint32_t seen = bell.count(); !calls_.is_closed(); seen = bell.count()) {
    const Produced produced = SharedState::Of(ring_).produced.Load();
    if (monitor_.Read([&](const SenderState& state) { return IsHalfFull(state.backlog, produced.last); })) {
      ReleaseBatches(calls_, monitor_, produced, absl::ZeroDuration(), ring::Clock::now() + kLongestGuardSleep);
      std::this_thread::sleep_for(kBetweenReleases);
    } else {
      bell.Wait(seen, ring::Clock::now() + kLongestGuardSleep);
    }
  }
}

}  // namespace recmeter::client
