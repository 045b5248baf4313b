// The part of RunState that deals with where the rows are kept: loading, sleeping, segment borders and rewinds.

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "metrics/status_macros.h"
#include "server/core/log.h"
#include "server/core/names.h"
#include "server/core/rebuild.h"
#include "server/core/run_state.h"
#include "server/core/saved_checkpoints.h"

namespace recmeter::server {
namespace {

// Readers may have seen sequence numbers that were never synced, and those must not come to mean other rows.
constexpr uint64_t kSequenceLeap = 1'000'000'000;
constexpr uint32_t kMostRanks = 1 << 20;

// How long a window stays after its writers: time for the next file of a series, or for a broken connection to mend.
constexpr Duration kStayAfterClosing = std::chrono::seconds(2);
constexpr Duration kStayAfterVanishing = std::chrono::minutes(1);

Rewound AnswerTo(const RewindRequest& request, RowHistory at_checkpoint, int64_t window_rows) {
  if (at_checkpoint.furthest.attempt != request.checkpoint.attempt) {
    at_checkpoint.world_size = 0;
    at_checkpoint.shares.clear();
  }
  Rewound rewound{.rows = at_checkpoint.rows};
  rewound.window_lost = at_checkpoint.window_from > 0 && at_checkpoint.rows - at_checkpoint.window_from < window_rows;
  for (uint32_t rank = 0; rank < std::min(at_checkpoint.world_size, kMostRanks); ++rank) {
    // A rank without batches is at step 0.
    if (ElementOfRank(at_checkpoint.shares, rank).step.value_or(0) < request.checkpoint.step) {
      rewound.short_ranks.push_back(rank);
    }
  }
  const int64_t arrived = ElementOfRank(at_checkpoint.shares, request.rank).rows;
  rewound.missing_rows = std::max(request.submitted_rows, arrived) - arrived;
  return rewound;
}

}  // namespace

absl::StatusOr<std::unique_ptr<RunState>> RunState::Load(const RunDescription& run, const RunContext& context,
                                                         Board& board, SegmentLog& log, uint64_t oldest_segment) {
  std::unique_ptr<RunState> state(new RunState(run, context, board, &log));
  Coverage& coverage = state->coverage_;
  RECMETER_ASSIGN_OR_RETURN(coverage.layout, Layout::Create(run.config));
  RECMETER_RETURN_IF_ERROR(
      state->journal_.Load(oldest_segment, [&](const Record& record) { return state->Restore(record); }));
  state->ShowCheckpoints();
  coverage.window_from = state->journal_.timeline().history().window_from;
  if (const std::vector<Cut>& cuts = state->journal_.timeline().cuts(); !cuts.empty()) {
    coverage.last_rewind = {cuts.back().checkpoint, cuts.back().sequence};
  }
  coverage.sequence += kSequenceLeap;
  if (const auto shown = board.Now()) coverage.sequence = std::max(coverage.sequence, shown->coverage().sequence + 1);
  state->slowest_at_border_ = state->slowest_at_previous_border_ = coverage.Slowest();
  board.Withdraw(coverage);
  state->window_.ForgetMoments(coverage.rows);
  state->Show();
  if (coverage.rows == 0) state->ShowEmpty();
  state->evaluations_.Publish();
  return state;
}

absl::Status RunState::Restore(const Record& record) {
  if (record.counts) {
    RECMETER_RETURN_IF_ERROR(RestoreCounts(*record.counts, coverage_));
    if (record.counts->grouping_keys != coverage_.layout->config().grouping_keys) {
      RunConfig decided = coverage_.layout->config();
      decided.grouping_keys = record.counts->grouping_keys;
      RECMETER_ASSIGN_OR_RETURN(coverage_.layout, Layout::Create(std::move(decided)));
    }
  }
  coverage_.segment_names.Add(record.segment_names);
  RECMETER_RETURN_IF_ERROR(roster_.Restore(record));
  return evaluations_.Restore(record);
}

Record RunState::WholeState() const {
  Record record = roster_.StoreAll();
  record.counts = StoreCounts(coverage_);
  record.segment_names = coverage_.segment_names.All();
  evaluations_.StoreAll(record);
  return record;
}

absl::Status RunState::WarmUp(bool insist) {
  const std::chrono::milliseconds idle = context_.folder->options().idle;
  const bool unused =
      roster_.attendance() == Attendance::kFinished || coverage_.time < std::chrono::system_clock::now() - idle;
  if (!insist && idle > idle.zero() && unused) return absl::OkStatus();
  if (coverage_.rows > 0) RECMETER_RETURN_IF_ERROR(Rebuild());
  return evaluations_.WakeAll();
}

absl::Status RunState::Wake() {
  last_use_ = Clock::now();
  if (window_.IsOpen()) return absl::OkStatus();
  if (!journal_.stored() || coverage_.rows == 0) return window_.Open(coverage_.layout->plan());
  const std::string& id = coverage_.run->id;
  absl::Status status = context_.folder->BeginRecovery(id).status();
  if (status.ok()) {
    status = Rebuild();
    if (context_.runtime.fault().ok()) context_.folder->EndRecovery(id);
  }
  if (absl::IsDataLoss(status)) journal_.Fail(status);
  return status;
}

absl::Status RunState::Rebuild() {
  const Timeline& timeline = journal_.timeline();
  RECMETER_ASSIGN_OR_RETURN(
      const RebuiltRows rebuilt,
      RebuildWindow(journal_, timeline, {.first = timeline.Start().value_or(timeline.OldestSegment())},
                    coverage_.layout->plan(), window_));
  last_use_ = Clock::now();
  if (rebuilt.history.rows == coverage_.rows) return absl::OkStatus();
  window_.Close();
  return MalformedRecord(absl::StrCat("the log holds ", rebuilt.history.rows, " rows, not ", coverage_.rows));
}

Time RunState::SleepIfIdle() {
  const Attendance attendance = roster_.attendance();
  Duration stay = attendance == Attendance::kFinished ? kStayAfterClosing : kStayAfterVanishing;
  if (journal_.stored()) {
    const Duration idle = context_.folder->options().idle;
    stay = attendance == Attendance::kPresent || attendance == Attendance::kAwaited ? idle : std::min(idle, stay);
  } else if (attendance == Attendance::kPresent) {
    stay = Duration::zero();
  }
  if (!window_.IsOpen() || stay == Duration::zero()) return kNever;
  if (Clock::now() < last_use_ + stay) return last_use_ + stay;
  if (Sleep()) return kNever;
  last_use_ = Clock::now() + kStayAfterVanishing;
  return last_use_ + stay;
}

bool RunState::Sleep() {
  if (!window_.IsOpen() || !Sound()) return false;
  // From here on, the board answers every read until the rows change.
  absl::Status status = window_.Flush();
  if (status.ok() && board_.Latest(Depth::kFull).moment != board_.Now()) status = window_.Wait(Depth::kFull);
  if (status.ok() && !journal_.stored() && coverage_.rows > 0) status = window_.Park();
  const std::string run = "run " + Quote(coverage_.run->name->Get());
  if (!status.ok()) {
    Log(LogLevel::kWarning, absl::StrCat(run, " is idle, but keeps its memory: ", status.message()));
    return false;
  }
  window_.Close();
  Log(LogLevel::kInfo, run + " is idle and has given its memory back");
  return true;
}

absl::Status RunState::BeginSegment(Timeline timeline) {
  LifetimeState lifetime;
  if (coverage_.rows > 0) {
    RECMETER_RETURN_IF_ERROR(Wake());
    RECMETER_ASSIGN_OR_RETURN(lifetime, window_.SaveLifetime());
  }
  return journal_.BeginSegment(WholeState(), lifetime, std::move(timeline));
}

void RunState::Rotate() {
  const bool had_entries = journal_.SegmentHasEntries();
  if (const absl::Status status = BeginSegment(journal_.timeline()); !status.ok()) {
    return Log(LogLevel::kDebug,
               absl::StrCat("run ", Quote(coverage_.run->name->Get()), " stays in its segment: ", status.message()));
  }
  if (had_entries) slowest_at_previous_border_ = std::exchange(slowest_at_border_, coverage_.Slowest());
  Trim();
}

void RunState::Trim() {
  // The slowest rank may still announce any step from its own on, and its news may trail its batches a little.
  DropBefore(
      journal_.FirstSegmentInUse(evaluations_.FirstSegment(), {slowest_at_previous_border_, coverage_.Slowest()}));
}

void RunState::DropBefore(uint64_t segment) {
  if (segment > journal_.timeline().OldestSegment() && Sound() && window_.Flush().ok()) {
    const std::vector<Checkpoint> unsaved =
        SaveCheckpoints(journal_, segment, coverage_.layout->plan(), context_.runtime);
    if (!Sound()) return;
    ForgetCheckpoints(unsaved);
  }
  journal_.DropBefore(segment);
  if (Sound()) ForgetCheckpoints(ThinSavedCheckpoints(journal_));
}

void RunState::ForgetCheckpoints(const std::vector<Checkpoint>& lost) {
  if (lost.empty()) return;
  for (const Checkpoint& checkpoint : lost) journal_.timeline().Forget(checkpoint);
  journal_.Write({.checkpoints = journal_.timeline().checkpoints()});
  ShowCheckpoints();
  roster_.Notify(absl::StrCat(
      "the daemon has no room for the lifetime values of the checkpoint at ", NameOf(lost.back()),
      lost.size() > 1 ? absl::StrCat(" and ", lost.size() - 1, " before it") : "", "; its token restores nothing now"));
}

void RunState::ShowCheckpoints() {
  coverage_.checkpoints = std::make_shared<Checkpoints>(journal_.timeline().checkpoints());
}

absl::Status RunState::MakeRoomForBatch(int64_t bytes) {
  if (!journal_.stored()) return absl::OkStatus();
  // Once a segment. A checkpoint is no use unless there is room to go on from it.
  if (!journal_.SegmentHasEntries()) FreeDisk(journal_.BytesToResume() + 2 * bytes);
  if (!journal_.CheckRoomForBatch(bytes).ok()) {
    if (journal_.SegmentIsFull() && journal_.CheckRoomForChange().ok()) Rotate();
    journal_.WaitForDrops();
    if (!FreeDisk(bytes)) DropBefore(journal_.FirstSegmentInUse(evaluations_.FirstSegment(), {}));
    journal_.WaitForDrops();
    if (journal_.CheckRoomForChange().ok()) ForgetCheckpoints(ThinSavedCheckpoints(journal_));
    if (failure().ok()) return journal_.CheckRoomForBatch(bytes);
  }
  return failure();
}

bool RunState::FreeDisk(int64_t bytes) {
  const std::optional<uint64_t> first = journal_.FirstSegmentWithRoomFor(bytes, evaluations_.FirstSegment());
  if (!first || !failure().ok() || !journal_.CheckRoomForChange().ok()) return false;
  const std::vector<Checkpoint> expired = journal_.timeline().GiveUpBefore(*first);
  if (!expired.empty()) {
    ShowCheckpoints();
    if (!Commit({.checkpoints = journal_.timeline().checkpoints()})) return false;
    Trim();
  }
  for (const Checkpoint& checkpoint : expired) {
    const std::string what = absl::StrCat(" gave up its checkpoint at ", NameOf(checkpoint), " for want of disk");
    Log(LogLevel::kWarning,
        absl::StrCat("run ", Quote(coverage_.run->name->Get()), what, ": make room, or raise --max-disk-bytes"));
    roster_.Notify("the daemon" + what + "; its token restores the lifetime values at most");
  }
  DropBefore(*first);
  return true;
}

void RunState::Rewind(const RewindRequest& request, const Reply<Rewound>& reply) {
  const absl::Status status = RewindOnce(request);
  if (absl::IsDataLoss(status)) journal_.Fail(status);
  if (!status.ok()) return reply.Send(status);
  journal_.AfterSyncSoon(
      [reply, rewound = AnswerTo(request, journal_.timeline().at_checkpoint(), coverage_.layout->config().window_rows)](
          const absl::Status& synced) { reply.SendUnless(synced, rewound); });
}

absl::Status RunState::RewindOnce(const RewindRequest& request) {
  const std::string run = "run " + Quote(coverage_.run->name->Get());
  const Checkpoint& checkpoint = request.checkpoint;
  if (!journal_.stored()) {
    return absl::FailedPreconditionError(run + " cannot be rewound: the daemon has no data folder (--data-dir)");
  }
  if (request.run_id != coverage_.run->id) {
    return absl::NotFoundError(absl::StrCat("the checkpoint is of the run with id ", Quote(request.run_id),
                                            ", which is gone; ", run, " is another"));
  }
  RECMETER_RETURN_IF_ERROR(coverage_.CheckAttempt(request.attempt));
  if (checkpoint.attempt == 0 || checkpoint.attempt >= request.attempt) {
    return absl::FailedPreconditionError(absl::StrCat("the checkpoint is of attempt ", checkpoint.attempt,
                                                      ", which is not an attempt before the caller's, ",
                                                      request.attempt));
  }
  if (const std::vector<Cut>& cuts = journal_.timeline().cuts();
      !cuts.empty() && cuts.back().attempt == request.attempt) {
    const Checkpoint& first = cuts.back().checkpoint;
    if (first == checkpoint) return absl::OkStatus();
    return absl::FailedPreconditionError(absl::StrCat("attempt ", request.attempt, " has already rewound ", run,
                                                      " to step ", first.step, " of attempt ", first.attempt,
                                                      "; all its ranks must load the same checkpoint"));
  }
  RECMETER_RETURN_IF_ERROR(journal_.timeline().CheckRewind(checkpoint));
  const std::optional<uint64_t> start = journal_.timeline().Start(checkpoint);
  if (!start && journal_.timeline().history().furthest.attempt == request.attempt) {
    return absl::FailedPreconditionError(
        absl::StrCat("the checkpoint at ", NameOf(checkpoint),
                     " has no window any more, so it must be loaded before any rank sends rows"));
  }
  RECMETER_RETURN_IF_ERROR(journal_.CheckRoomForChange());

  Timeline timeline = journal_.timeline();
  timeline.Rewind({.checkpoint = checkpoint,
                   .attempt = request.attempt,
                   .segment = journal_.Segment() + 1,
                   .sequence = coverage_.sequence + 1});
  RECMETER_ASSIGN_OR_RETURN(
      RebuiltRows rebuilt, start
                               ? RebuildWindow(journal_, timeline, {.first = *start}, coverage_.layout->plan(), window_)
                               : RestoreCheckpoint(journal_, checkpoint, coverage_.layout->plan(), window_));
  const Coverage before = coverage_;
  coverage_.rows = rebuilt.history.rows;
  coverage_.window_from = rebuilt.history.window_from;
  coverage_.gaps.Rewind(coverage_.rows);
  const Rewound found = AnswerTo(request, rebuilt.at_checkpoint, coverage_.layout->config().window_rows);
  if (found.missing_rows > 0 && std::ranges::count(found.short_ranks, request.rank) > 0) coverage_.AddGap();
  Stamp();
  coverage_.last_rewind = {checkpoint, coverage_.sequence};
  timeline.Rebuilt(std::move(rebuilt.history), std::move(rebuilt.at_checkpoint));
  // The new segment is the rewind: until its opening records are whole, the log says that none has happened.
  if (absl::Status status = BeginSegment(std::move(timeline)); !status.ok()) {
    coverage_ = before;
    window_.Close();
    window_.ForgetMoments(coverage_.rows);
    return status;
  }
  ShowCheckpoints();
  board_.Withdraw(coverage_);
  Show();
  Trim();
  if (context_.observer != nullptr) context_.observer->OnRewind(coverage_, checkpoint);
  Log(LogLevel::kInfo,
      absl::StrCat(run, " was rewound to ", NameOf(checkpoint), ", and has ", coverage_.rows, " rows"));
  return absl::OkStatus();
}

}  // namespace recmeter::server
