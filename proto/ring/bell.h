#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>

#include "proto/ring/clock.h"

namespace recmeter::ring {

// The longest that a batch waits to be found.
inline constexpr Duration kDoze = std::chrono::milliseconds(20);

// When a ring's reader that has nothing to do looks again unless it is woken. It dozes while batches keep coming, which
// spares their writer the waking, and while a GPU, which can wake nobody, has yet to land one.
Time NextLook(Time last_work, bool awaits_landing);

// Wakes threads of any process that maps it. A waiter reads `count`, looks for its work, and only then waits, so that
// no ring is missed.
class Bell {
 public:
  uint32_t count() const { return count_.load(); }

  // It costs a system call only if somebody waits.
  void Ring();
  // Wakes only those who wait without a deadline. The others find the news when they next look.
  void RingSoftly();

  // Returns once the count has moved on from `seen`, at the deadline, for a signal, or now and then for nothing.
  void Wait(uint32_t seen, Time deadline);

 private:
  void Wake();

  std::atomic<uint32_t> count_;
  // One that is killed stays counted, which costs only needless calls.
  std::atomic<uint32_t> waiters_;
  std::atomic<uint32_t> waiters_without_deadline_;
};

}  // namespace recmeter::ring
