#pragma once

#include <chrono>

namespace recmeter::ring {

// The processes of a host share this clock. It is Python's time.monotonic too.
using Clock = std::chrono::steady_clock;
using Time = Clock::time_point;
using Duration = Clock::duration;

// Half of the clock's range. Before glibc 2.30, a wait on a condition variable moves its deadline to the system's
// clock, where the largest time would overflow and end the wait at once.
inline constexpr Time kNever(Duration::max() / 2);

inline Time TimeAt(double seconds) {
  return Time(std::chrono::duration_cast<Duration>(std::chrono::duration<double>(seconds)));
}

}  // namespace recmeter::ring
