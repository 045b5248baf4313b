#include "server/journal/rewind.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "metrics/status_macros.h"
#include "server/base/names.h"
#include "server/journal/saved_checkpoints.h"

namespace recmeter::server {

absl::StatusOr<bool> CheckRewind(const RewindRequest& request, const RunProgress& run, const Journal& journal) {
  const std::string subject = "run " + Quote(run.run->name->Get());
  const Checkpoint& checkpoint = request.checkpoint;
  if (!journal.stored()) {
    return absl::FailedPreconditionError(subject + " cannot be rewound: the daemon has no data folder (--data-dir)");
  }
  if (request.run_id != run.run->id) {
    return absl::NotFoundError(absl::StrCat("the checkpoint is of the run with id ", Quote(request.run_id),
                                            ", which is gone; ", subject, " is another"));
  }
  RECMETER_RETURN_IF_ERROR(run.CheckAttempt(request.attempt));
  if (checkpoint.attempt == 0 || checkpoint.attempt >= request.attempt) {
    return absl::FailedPreconditionError(absl::StrCat("the checkpoint is of attempt ", checkpoint.attempt,
                                                      ", which is not an attempt before the caller's, ",
                                                      request.attempt));
  }
  if (const std::vector<Cut>& cuts = journal.timeline().cuts();
      !cuts.empty() && cuts.back().attempt == request.attempt) {
    const Checkpoint& first = cuts.back().checkpoint;
    if (first == checkpoint) return false;
    return absl::FailedPreconditionError(absl::StrCat("attempt ", request.attempt, " has already rewound ", subject,
                                                      " to step ", first.step, " of attempt ", first.attempt,
                                                      "; all its ranks must load the same checkpoint"));
  }
  RECMETER_RETURN_IF_ERROR(journal.timeline().CheckRewind(checkpoint));
  const Timeline& timeline = journal.timeline();
  if (timeline.history().furthest.attempt == request.attempt &&
      !timeline.RouteTo(Cut{.checkpoint = checkpoint, .attempt = request.attempt})) {
    return absl::FailedPreconditionError(absl::StrCat(
        "the checkpoint at ", NameOf(checkpoint),
        timeline.HasWindowOf(checkpoint)
            ? " is loaded too late: the attempt has sent more than a window of rows, and the log has let go of some"
            : " has no window any more, so it must be loaded before any rank sends rows"));
  }
  RECMETER_RETURN_IF_ERROR(journal.CheckRoomForChange());
  return true;
}

absl::Status RewindRun(const RewindRequest& request, RunProgress& run, Journal& journal, LiveWindow& window,
                       const std::function<absl::Status(Timeline)>& begin_segment) {
  const Checkpoint& checkpoint = request.checkpoint;
  const Cut cut{.checkpoint = checkpoint,
                .attempt = request.attempt,
                .segment = journal.Segment() + 1,
                .sequence = run.sequence + 1};
  const std::optional<Route> route = journal.timeline().RouteTo(cut);
  RECMETER_ASSIGN_OR_RETURN(RebuiltRows rebuilt,
                            route ? RebuildWindow(journal, *route, run.schema->plan(), window)
                                  : RestoreCheckpoint(journal, checkpoint, run.schema->plan(), window));
  const RunProgress before = run;
  run.rows = rebuilt.history.rows;
  run.window_from = rebuilt.history.window_from;
  run.gaps.Rewind(checkpoint, run.rows);
  const Rewound found = AnswerTo(request, rebuilt.at_checkpoint, run.schema->config().window_rows);
  if (found.missing_rows > 0 && std::ranges::count(found.short_ranks, request.rank) > 0) run.AddGap(checkpoint);
  run.Stamp();
  run.last_rewind = {checkpoint, run.sequence};
  Timeline timeline = journal.timeline();
  timeline.Rewind(cut, std::move(rebuilt.history), std::move(rebuilt.at_checkpoint));
  // The new segment is the rewind: until its opening records are whole, the log says that none has happened.
  if (absl::Status status = begin_segment(std::move(timeline)); !status.ok()) {
    run = before;
    window.Close();
    window.ForgetRevisions(run.rows);
    return status;
  }
  return absl::OkStatus();
}

Rewound AnswerTo(const RewindRequest& request, RowHistory at_checkpoint, int64_t window_rows) {
  if (at_checkpoint.furthest.attempt != request.checkpoint.attempt) {
    at_checkpoint.world_size = 0;
    at_checkpoint.shares.clear();
  }
  Rewound rewound{.rows = at_checkpoint.rows};
  rewound.window_lost = at_checkpoint.window_from > 0 && at_checkpoint.rows - at_checkpoint.window_from < window_rows;
  for (uint32_t rank = 0; rank < std::min<int64_t>(at_checkpoint.world_size, kMostRanks); ++rank) {
    // A rank without batches is at step 0.
    if (ElementOfRank(at_checkpoint.shares, rank).step.value_or(0) < request.checkpoint.step) {
      rewound.short_ranks.push_back(rank);
    }
  }
  const int64_t arrived = ElementOfRank(at_checkpoint.shares, request.rank).rows;
  rewound.missing_rows = std::max(request.submitted_rows, arrived) - arrived;
  return rewound;
}

}  // namespace recmeter::server
