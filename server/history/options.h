#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>

namespace recmeter::server {

struct HistoryOptions {
  std::chrono::milliseconds interval{10'000};  // After this long without rows, a run is read. Zero records nothing.
  int64_t points = 1'000;                      // Per run. At least 2.

  // Whether a run that has so many points, of that size in all, must be thinned.
  bool IsTooMuch(int64_t count, int64_t bytes) const {
    constexpr int64_t kLeastBytes = int64_t{64} << 20;
    constexpr int64_t kBytesPerPoint = 64 << 10;
    constexpr int64_t kLeastPoints = 20;
    return count > points || (count > kLeastPoints && bytes > std::max(kLeastBytes, points * kBytesPerPoint));
  }
};

}  // namespace recmeter::server
