#pragma once

#include <condition_variable>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "client/core/session.h"
#include "recmeter/v1/service.pb.h"

namespace recmeter::client {

// What a Sender's threads share with those who wait for it. SenderMonitor guards it.
struct SenderState {
  // These wait for the sender to have turned to the claim under which the writer came so far.
  bool Serves(const Produced& produced) const { return backlog.claim().generation >= produced.generation; }
  bool HasGivenUp(const Produced& produced) const { return Serves(produced) && gave_up; }
  // Whether waiting for a session is pointless.
  bool IsShutOut(const Produced& produced) const { return HasGivenUp(produced) || (!problem.ok() && needs_repair); }
  // Whether the daemon can be asked about this writer's run.
  bool IsReady(const Produced& produced) const { return Serves(produced) && (is_open || session); }

  Backlog backlog;
  SegmentNames names;
  Ending ending = Ending::kNotYet;

  bool is_open = false;  // The daemon has answered, although the writer has claimed no place.
  std::optional<Session> session;
  uint64_t streams = 0;    // How many have ended, or failed to begin.
  bool has_ended = false;  // The daemon has seen the stream off, after the `ending`.

  absl::Status problem;       // Why there is no session, once an attempt to get one has failed.
  bool needs_repair = false;  // It lasts until whoever runs the daemon sees to it.
  bool gave_up = false;
  ring::Time away_since = ring::Clock::now();  // The end of the latest session.
  ring::Time heard_at;                         // The latest acknowledgement.

  absl::Status first_refusal;                                      // Of a batch, until somebody takes it.
  std::optional<absl::StatusOr<v1::RewindRunResponse>> continued;  // The answer to the claim's continuation.
};

class SenderMonitor {
 public:
  SenderMonitor(const ring::Ring& ring, ring::Schema schema)
      : news_(ring.header().news), state_{.backlog = Backlog(ring, std::move(schema))} {}

  template <typename Function>
  auto Read(const Function& function) const {
    const std::lock_guard lock(mu_);
    return function(state_);
  }

  // Wakes those who wait here, and the thread that sends.
  template <typename Function>
  void Change(const Function& function) {
    ChangeAsSender(function);
    news_.Ring();
  }

  template <typename Function>
  void ChangeAsSender(const Function& function) {
    std::unique_lock lock(mu_);
    function(state_);
    lock.unlock();
    changed_.notify_all();
  }

  // Wakes those who wait here only if `function` returns true.
  template <typename Function>
  void ChangeAndWakeIf(const Function& function) {
    std::unique_lock lock(mu_);
    const bool wakes = function(state_);
    lock.unlock();
    if (wakes) changed_.notify_all();
  }

  // Returns whether the condition holds.
  template <typename Condition>
  bool WaitUntil(ring::Time deadline, const Condition& condition) const {
    std::unique_lock lock(mu_);
    return changed_.wait_until(lock, deadline, [&] { return condition(state_); });
  }

 private:
  ring::Bell& news_;
  mutable std::mutex mu_;
  mutable std::condition_variable changed_;
  SenderState state_;
};

}  // namespace recmeter::client
