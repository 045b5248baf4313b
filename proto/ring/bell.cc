#include "proto/ring/bell.h"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <climits>
#include <ctime>

namespace recmeter::ring {

static_assert(std::atomic<uint32_t>::is_always_lock_free, "a lock would not be shared between processes");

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
  constexpr int64_t kNanosecondsPerSecond = 1'000'000'000;
  const int64_t nanoseconds = std::chrono::nanoseconds(deadline.time_since_epoch()).count();
  const timespec until{.tv_sec = nanoseconds / kNanosecondsPerSecond, .tv_nsec = nanoseconds % kNanosecondsPerSecond};
  const uint32_t endless = deadline == kNever ? 1 : 0;
  ++waiters_;
  waiters_without_deadline_ += endless;
  syscall(SYS_futex, &count_, FUTEX_WAIT_BITSET, seen, endless != 0 ? nullptr : &until, nullptr,
          FUTEX_BITSET_MATCH_ANY);
  waiters_without_deadline_ -= endless;
  --waiters_;
}

void Bell::Wake() { syscall(SYS_futex, &count_, FUTEX_WAKE, INT_MAX, nullptr, nullptr, 0); }

}  // namespace recmeter::ring
