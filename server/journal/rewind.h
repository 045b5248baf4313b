#pragma once

// Takes a stored run back to a checkpoint. For the worker thread only.

#include <functional>

#include "server/journal/journal.h"
#include "server/model/messages.h"
#include "server/worker/live_window.h"

namespace recmeter::server {

// Whether `request` is the first of its attempt, and so has yet to be carried out. An error refuses it.
absl::StatusOr<bool> CheckRewind(const RewindRequest& request, const RunProgress& run, const Journal& journal);

// Carries out such a request, and moves `run` on to its next sequence number. `begin_segment` writes the result. On
// error the run is as it was, but its window may be closed.
absl::Status RewindRun(const RewindRequest& request, RunProgress& run, Journal& journal, LiveWindow& window,
                       const std::function<absl::Status(Timeline)>& begin_segment);

// `at_checkpoint` is the timeline's, after the rewind.
Rewound AnswerTo(const RewindRequest& request, RowHistory at_checkpoint, int64_t window_rows);

}  // namespace recmeter::server
