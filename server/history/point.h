#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "metrics/families/selection.h"
#include "server/history/grid.h"
#include "server/model/interval.h"

namespace recmeter::server {

// Which values of the window and the lifetime a point has. Each includes those before it. These numbers are stored.
enum class Detail : uint8_t {
  kSums,  // Those of the lifetime that follow from the intervals, and so take no read.
  kStreaming,
  kFull,
};

inline Detail DetailOf(Depth depth) { return depth == Depth::kFull ? Detail::kFull : Detail::kStreaming; }

inline Detail DetailOf(const Selected& value) {
  const bool is_sum = value.scope == Scope::kLifetime && value.metric->recipe == Recipe::kTaskSums;
  return is_sum ? Detail::kSums : DetailOf(value.depth());
}

struct HistoryPoint {
  uint64_t sequence = 0;
  uint64_t attempt = 0;
  std::optional<int64_t> step;
  int64_t rows = 0;
  int64_t time_ns = 0;   // Since the Unix epoch.
  std::string snapshot;  // Empty in one that only adds to the interval of a stored point.
  Detail detail = Detail::kFull;
  Interval interval;

  Position position() const { return Position::Of(step, rows); }
};

struct SeenSpike {
  Spike spike;
  uint64_t sequence = 0;  // Of the run's last start, reset or rewind before it.
  int64_t rows = 0;       // The run's, once it had been seen.
};

}  // namespace recmeter::server
