#pragma once

// Takes a stored run back to a checkpoint, wholly or not at all. For the worker thread only.
//
// When attempt B asks for step S of attempt A:
// - The rows of earlier attempts, of A up to S, and of B stay in their order. So do a late rank's that arrived after a
//   kept checkpoint.
// - Those of A after S, and of the attempts between A and B, are dropped with their checkpoints.
// - Those of writers without membership stay if they came before the checkpoint, or if the log still holds them.
// - A reset is undone if the checkpoint was announced before it, or if every rank was past S.
// - Evaluations' results and the counts of dropped and refused rows stay as they are.
//
// B may have sent a window's worth of rows before it asks, or up to 1 GiB while one of its ranks has sent none. After
// more the rewind may be refused, and one to a checkpoint without a window is refused after any.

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
