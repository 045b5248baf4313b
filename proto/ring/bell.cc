#include "proto/ring/bell.h"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <climits>
#include <ctime>

namespace recmeter::ring {

static_assert(std::atomic<uint32_t>::is_always_lock_free, "a lock would not be shared between processes");

// Another process can spoil a bell, which must not hold a thread of this one for ever.
constexpr Duration kLongestSleep = std::chrono::seconds(5);

Time NextLook(Time last_work, bool awaits_landing) {
  const Time now = Clock::now();
  const Duration idle = now - last_work;
  if (awaits_landing) return now + std::clamp<Duration>(idle / 2, std::chrono::microseconds(200), kDoze);
  return idle < std::chrono::seconds(2) ? now + kDoze : kNever;
}

void Bell::Ring() {
  ++count_;
  if (waiters_ > 0) Wake();
}

void Bell::RingSoftly() {
  ++count_;
  if (waiters_without_deadline_ > 0) Wake();
}

void Bell::Wait(uint32_t seen, Time deadline) {
  const uint32_t endless = deadline == kNever ? 1 : 0;
  const auto nanoseconds =
      std::chrono::nanoseconds(std::min(deadline, Clock::now() + kLongestSleep).time_since_epoch());
  const timespec until{.tv_sec = nanoseconds / std::chrono::seconds(1),
                       .tv_nsec = (nanoseconds % std::chrono::seconds(1)).count()};
  ++waiters_;
  waiters_without_deadline_ += endless;
  syscall(SYS_futex, &count_, FUTEX_WAIT_BITSET, seen, &until, nullptr, FUTEX_BITSET_MATCH_ANY);
  waiters_without_deadline_ -= endless;
  --waiters_;
}

void Bell::Wake() { syscall(SYS_futex, &count_, FUTEX_WAKE, INT_MAX, nullptr, nullptr, 0); }

}  // namespace recmeter::ring
