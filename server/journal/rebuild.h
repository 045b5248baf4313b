#pragma once

// From a log to a window.

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>

#include "absl/status/statusor.h"
#include "server/journal/journal.h"
#include "server/worker/live_window.h"

namespace recmeter::server {

struct RebuiltRows {
  RowHistory history;
  // Without the entries of the attempt that asks for the route's cut. Its ranks' steps include those of dropped
  // entries.
  RowHistory at_checkpoint;
};

// Opens `window` without rows, and with the lifetime state that goes with `history`.
absl::Status OpenWindow(const Plan& plan, const LifetimeState& lifetime, const RowHistory& history, LiveWindow& window);

// Gives `window` a training entry that was read back.
absl::Status ApplyEntry(const Plan& plan, const Entry& entry, std::string_view payload, LiveWindow& window);

// Opens `window` anew, along a route of the journal's timeline. On error it is left closed. Other runs go on meanwhile.
absl::StatusOr<RebuiltRows> RebuildWindow(const Journal& journal, const Route& route, const Plan& plan,
                                          LiveWindow& window);

// Serves to find a lifetime state, and holds next to no rows.
struct ScratchWindow {
  ScratchWindow(Plan of_run, Runtime& runtime) : plan(std::move(of_run)), window(runtime, unread) {
    plan.window_rows = 1;
  }

  absl::StatusOr<std::string> EncodeLifetime();

  Plan plan;
  SnapshotCache unread;
  LiveWindow window;
};

}  // namespace recmeter::server
