#pragma once

// The lifetime states of the checkpoints whose windows a log has let go of. For the worker thread only.

#include <vector>

#include "server/journal/rebuild.h"

namespace recmeter::server {

// `route` is the timeline's LifetimeRouteTo the checkpoint. The state is synced when this returns.
absl::Status SaveCheckpoint(Journal& journal, const Route& route, const Plan& plan, Runtime& runtime);

// Lets go of the states of unknown checkpoints, and of the oldest others until the rest take no more than their share
// of the disk. Returns the checkpoints that are lost by that.
std::vector<Checkpoint> ThinSavedCheckpoints(Journal& journal);

// Opens `window` anew and empty, with the lifetime state of `checkpoint`. On error it is left closed.
absl::StatusOr<RebuiltRows> RestoreCheckpoint(const Journal& journal, const Checkpoint& checkpoint, const Plan& plan,
                                              LiveWindow& window);

}  // namespace recmeter::server
