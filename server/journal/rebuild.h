#pragma once

// From a log to a window.

#include <cstdint>

#include "absl/status/statusor.h"
#include "server/journal/journal.h"
#include "server/worker/live_window.h"

namespace recmeter::server {

struct RebuiltRows {
  RowHistory history;
  // Without the entries of the attempt that made the last cut. Its ranks' steps include those of dropped entries.
  RowHistory at_checkpoint;
};

// Opens `window` without rows, and with the lifetime state that goes with `history`.
absl::Status OpenWindow(const Plan& plan, const LifetimeState& lifetime, const RowHistory& history, LiveWindow& window);

// Opens `window` anew, with the entries that `timeline` keeps in those segments. On error it is left closed.
absl::StatusOr<RebuiltRows> RebuildWindow(const Journal& journal, const Timeline& timeline, SegmentRange segments,
                                          const Plan& plan, LiveWindow& window);

}  // namespace recmeter::server
