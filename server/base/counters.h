#pragma once

// What the daemon counts for monitoring. Any thread may add and read, and nothing is decided by these numbers.

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdint>

#include "absl/status/status.h"
#include "server/base/clock.h"

namespace recmeter::server {

class Count {
 public:
  void Add(int64_t more) { value_.fetch_add(more, std::memory_order_relaxed); }
  int64_t Get() const { return value_.load(std::memory_order_relaxed); }

 private:
  std::atomic<int64_t> value_ = 0;
};

// Errors by their code. Success and a caller's own cancellation are not counted.
class ErrorCounts {
 public:
  static constexpr int kCodes = static_cast<int>(absl::StatusCode::kUnauthenticated) + 1;

  void Add(absl::StatusCode code) {
    if (code != absl::StatusCode::kOk && code != absl::StatusCode::kCancelled) {
      counts_[static_cast<size_t>(code)].Add(1);
    }
  }
  int64_t Get(absl::StatusCode code) const { return counts_[static_cast<size_t>(code)].Get(); }

 private:
  std::array<Count, kCodes> counts_;
};

// A histogram of durations.
class Timings {
 public:
  static constexpr auto kBounds = [] {
    using namespace std::chrono_literals;
    return std::to_array<Duration>({10us, 30us, 100us, 300us, 1ms, 3ms, 10ms, 30ms, 100ms, 300ms, 1s, 3s, 10s});
  }();

  void Add(Duration time) {
    buckets_[std::ranges::lower_bound(kBounds, time) - kBounds.begin()].Add(1);
    ticks_.Add(time.count());
  }

  // Those above the bound before `bucket` and up to its own. One more bucket follows the last bound.
  int64_t CountIn(size_t bucket) const { return buckets_[bucket].Get(); }
  Duration Sum() const { return Duration(ticks_.Get()); }

 private:
  std::array<Count, kBounds.size() + 1> buckets_;
  Count ticks_;
};

struct RuntimeCounters {
  Count queued_batches;
  Count queued_bytes;
  Count busy_ticks;  // Of Duration.
  Timings replays;   // The worker's time in a window's Append and Flush, for each Flush.
  Timings passes;    // Its time in a window's Wait.
};

struct DaemonCounters {
  Count open_streams;
  // These three include what is then refused or found to be a repeat.
  Count received_batches;
  Count received_rows;
  Count received_bytes;
  ErrorCounts refused_batches;
  ErrorCounts failed_calls;  // Streams too.
  Count recovery_ticks;      // Of Duration.
};

}  // namespace recmeter::server
