#pragma once

// The lifetime states of the checkpoints whose windows a log has let go of. For the worker thread only.

#include <vector>

#include "server/journal/rebuild.h"

namespace recmeter::server {

struct UnsavedCheckpoints {
  std::vector<Checkpoint> crowded;  // Too many others are close to them.
  std::vector<Checkpoint> failed;
};

// Comes before the log lets go of the segments before `segment`, and saves the checkpoints that need them.
UnsavedCheckpoints SaveCheckpoints(Journal& journal, uint64_t segment, const Plan& plan, Runtime& runtime);

// Deletes the oldest states until the rest take no more than their share of the disk, and returns their checkpoints.
std::vector<Checkpoint> ThinSavedCheckpoints(Journal& journal);

// Opens `window` anew and empty, with the lifetime state of `checkpoint`. On error it is left closed.
absl::StatusOr<RebuiltRows> RestoreCheckpoint(const Journal& journal, const Checkpoint& checkpoint, const Plan& plan,
                                              LiveWindow& window);

}  // namespace recmeter::server
