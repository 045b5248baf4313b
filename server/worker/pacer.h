#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>

#include "server/base/clock.h"

namespace recmeter::server {

// Shares a worker between ingest and the passes that serve readers.
//
// A pass that held up no batch costs ingest nothing, and the next may follow at once. After one that did, its run makes
// no pass for several times as long, unless ingest falls quiet. An empty queue alone is not quiet: a writer that was
// held back needs a moment to fill it again. A long pause also ends once the worker has had time to spare, or a steady
// trickle of batches would keep snapshots seconds old. No run pauses for another's pass.
class Pacer {
 public:
  // What one run owes to ingest.
  struct Pause {
    Time until;
    Duration quiet{};
    Duration idle_enough{};  // Of the worker's idle time in all.
  };

  // These two are for any thread, and the rest for the worker.
  void BatchQueued() { ++waiting_batches_; }
  void BatchWithdrawn() { --waiting_batches_; }

  void BatchDone(Time now) {
    --waiting_batches_;
    last_batch_ = now;
  }

  // After a pass of one of the `runs` that want passes, and so divide the time that ingest leaves.
  Pause PauseAfter(Time start, Time end, int64_t runs) const {
    const Duration cost = end - start;
    return {.until = waiting_batches_ > 0 ? end + kIngestShare * runs * cost : end,
            .quiet = std::min(cost, kLongestQuiet),
            .idle_enough = idle_ + std::max(cost / 2, kLeastIdle)};
  }

  // The worker had nothing to do for that long.
  void Idled(Duration idle) { idle_ += idle; }

  // As things stand, when the run's next pass may start. Batches that wait count only if the worker `has_turns` to
  // take: otherwise their run is busy, and no pause helps them.
  Time NextPass(const Pause& pause, bool has_turns) const {
    if (idle_ >= pause.idle_enough) return {};
    return has_turns && waiting_batches_ > 0 ? pause.until : std::min(pause.until, last_batch_ + pause.quiet);
  }

 private:
  static constexpr int kIngestShare = 8;
  static constexpr Duration kLongestQuiet = std::chrono::milliseconds(50);
  static constexpr Duration kLeastIdle = std::chrono::milliseconds(100);

  std::atomic<int64_t> waiting_batches_ = 0;
  Time last_batch_;
  Duration idle_{};
};

}  // namespace recmeter::server
