#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>

#include "server/base/clock.h"

namespace recmeter::server {

// Shares a worker between ingest and the passes that serve readers.
//
// A pass that held up no batch costs ingest nothing, and the next may follow at once. After one that did, ingest has
// the worker for several times as long, unless it falls quiet. An empty queue alone is not quiet: a writer that was
// held back needs a moment to fill it again. A long wait also ends once the worker has had time to spare, or a steady
// trickle of batches would keep snapshots seconds old.
class Pacer {
 public:
  // These two are for any thread, and the rest for the worker.
  void BatchQueued() { ++waiting_batches_; }
  void BatchWithdrawn() { --waiting_batches_; }

  void BatchDone(Time now) {
    --waiting_batches_;
    last_batch_ = now;
  }

  void PassEnded(Time start, Time end) {
    const Duration cost = end - start;
    reserved_until_ = waiting_batches_ > 0 ? end + kIngestShare * cost : end;
    quiet_ = std::min(cost, kLongestQuiet);
    idle_wanted_ = std::max(cost / 2, kLeastIdle);
  }

  // The worker had nothing to do for that long.
  void Idled(Duration idle) {
    idle_wanted_ -= std::min(idle, idle_wanted_);
    if (idle_wanted_ == Duration::zero()) reserved_until_ = {};
  }

  // As things stand, when the next pass may start.
  Time NextPass() const {
    return waiting_batches_ > 0 ? reserved_until_ : std::min(reserved_until_, last_batch_ + quiet_);
  }

 private:
  static constexpr int kIngestShare = 8;
  static constexpr Duration kLongestQuiet = std::chrono::milliseconds(50);
  static constexpr Duration kLeastIdle = std::chrono::milliseconds(100);

  std::atomic<int64_t> waiting_batches_ = 0;
  Time last_batch_;
  Time reserved_until_;
  Duration quiet_{};
  Duration idle_wanted_{};
};

}  // namespace recmeter::server
