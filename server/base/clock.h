#pragma once

#include <chrono>

namespace recmeter::server {

using Clock = std::chrono::steady_clock;
using Time = Clock::time_point;
using Duration = Clock::duration;

// Half of the clock's range. Before glibc 2.30, a wait on a condition variable moves its deadline to the system's
// clock, where the largest time would overflow and end the wait at once.
inline constexpr Time kNever(Duration::max() / 2);

}  // namespace recmeter::server
