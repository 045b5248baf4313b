#include "server/run/run_state.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "metrics/status_macros.h"
#include "server/base/log.h"
#include "server/base/names.h"
#include "server/journal/rewind.h"
#include "server/run/stream.h"

namespace recmeter::server {
namespace {

// Readers may have seen sequence numbers that were never synced, and those must not come to mean other rows.
constexpr uint64_t kSequenceLeap = 1'000'000'000;

// How long a window stays after its writers: time for the next file of a series, or for a broken connection to mend.
constexpr Duration kStayAfterClosing = std::chrono::seconds(2);
constexpr Duration kStayAfterVanishing = std::chrono::minutes(1);

}  // namespace

std::shared_ptr<const RunIdentity> IdentityOn(const RunContext& context, const RunDescription& run) {
  Runtime& runtime = context.runtime;
  return std::make_shared<RunIdentity>(RunIdentity{.name = context.name,
                                                   .id = run.id,
                                                   .backend = std::string(runtime.engine().Backend()),
                                                   .device = runtime.device(),
                                                   .create_time = run.create_time});
}

absl::StatusOr<std::unique_ptr<RunState>> RunState::Create(const RunDescription& run, const RunContext& context,
                                                           SnapshotCache& snapshots, SegmentLog* log) {
  RECMETER_RETURN_IF_ERROR(context.runtime.fault());
  std::unique_ptr<RunState> state(new RunState(run, context, snapshots, log));
  RECMETER_RETURN_IF_ERROR(state->journal_.CheckRoomForBatch(0));
  RECMETER_ASSIGN_OR_RETURN(state->progress_.schema, RunSchema::Create(run.config));
  state->progress_.Stamp();
  if (log != nullptr) RECMETER_RETURN_IF_ERROR(state->log_.Begin());
  state->Show();
  state->ShowEmpty();
  state->BeObserved();
  return state;
}

absl::StatusOr<std::unique_ptr<RunState>> RunState::Load(const RunDescription& run, const RunContext& context,
                                                         SnapshotCache& snapshots, SegmentLog& log,
                                                         uint64_t oldest_segment) {
  std::unique_ptr<RunState> state(new RunState(run, context, snapshots, &log));
  RunProgress& progress = state->progress_;
  RECMETER_ASSIGN_OR_RETURN(progress.schema, RunSchema::Create(run.config));
  RECMETER_RETURN_IF_ERROR(state->log_.Load(oldest_segment));
  progress.sequence += kSequenceLeap;
  if (const auto shown = snapshots.Now())
    progress.sequence = std::max(progress.sequence, shown->progress().sequence + 1);
  snapshots.Withdraw(progress);
  state->window_.ForgetRevisions(progress.rows);
  state->Show();
  if (progress.rows == 0) state->ShowEmpty();
  state->evaluations_.AdoptRows();
  state->evaluations_.Publish();
  state->BeObserved();
  return state;
}

RunState::RunState(const RunDescription& run, const RunContext& context, SnapshotCache& snapshots, SegmentLog* log)
    : context_(context),
      snapshots_(snapshots),
      progress_{.run = IdentityOn(context, run)},
      journal_(run, context.folder, log, context.limits),
      roster_(progress_, context.limits,
              [this] {
                intake_.AdmitAll();
                if (healthy()) window_.Flush().IgnoreError();  // The runtime keeps its fault.
              }),
      window_(context.runtime, snapshots),
      evaluations_(progress_, context.runtime, snapshots, journal_, context.shelf, context.limits),
      reads_(snapshots, context.limits),
      residence_(progress_, context.runtime, snapshots, window_, journal_, context.folder),
      log_({progress_, context.runtime, journal_, roster_, window_, evaluations_, residence_},
           [this] { ShowChanges(); }),
      intake_(*this, progress_, roster_, context.runtime, context.limits) {
  context.runtime.OfferMemory(this, [this] {
    const Attendance attendance = roster_.attendance();
    return (attendance == Attendance::kFinished || attendance == Attendance::kDeserted) && residence_.Sleep();
  });
}

absl::Status RunState::WarmUp(bool insist) {
  const std::chrono::milliseconds idle = context_.folder->options().idle;
  const bool unused =
      roster_.attendance() == Attendance::kFinished || progress_.time < std::chrono::system_clock::now() - idle;
  if (!insist && idle > idle.zero() && unused) return absl::OkStatus();
  if (progress_.rows > 0) RECMETER_RETURN_IF_ERROR(residence_.Rebuild());
  return evaluations_.WakeAll();
}

absl::StatusOr<Writer*> RunState::Admit(const std::function<absl::StatusOr<Writer*>()>& enter) {
  RECMETER_RETURN_IF_ERROR(journal_.CheckRoomForChange());
  // An evaluation that became complete earlier in this turn is sealed, not abandoned to a new attempt.
  RECMETER_RETURN_IF_ERROR(window_.Flush());
  evaluations_.Advance();
  const uint64_t attempt = progress_.attempt->number;
  RECMETER_ASSIGN_OR_RETURN(Writer* const writer, enter());
  if (writer == nullptr || !writer->membership) return writer;
  Record record = roster_.Store(*writer);
  if (progress_.attempt->number != attempt) {
    record.attempt = StoreAttempt(*progress_.attempt);
    evaluations_.EndAll(progress_.CheckAttempt(attempt));
  }
  Commit(std::move(record));
  return writer;
}

absl::StatusOr<uint64_t> RunState::Seat(const SeatRequest& request) {
  RECMETER_RETURN_IF_ERROR(Admit([&] { return roster_.Seat(request); }).status());
  RECMETER_RETURN_IF_ERROR(failure());
  return AttemptOf(request.writer_id);
}

uint64_t RunState::AttemptOf(const std::string& writer_id) {
  const Writer* const writer = roster_.Find(writer_id);
  return writer != nullptr && writer->membership ? writer->membership->attempt : 0;
}

void RunState::Announce(const std::string& notice) {
  if (!notice.empty()) roster_.Notify(notice);
  // Only the sequence number moves, and a restart leaps past that anyway.
  ++progress_.sequence;
  Show();
}

absl::StatusOr<Joined> RunState::Connect(const Join& join, const std::shared_ptr<Stream>& stream) {
  RECMETER_ASSIGN_OR_RETURN(Writer* const writer, Admit([&] { return roster_.Connect(join, stream); }));
  RECMETER_RETURN_IF_ERROR(failure());
  intake_.NoteConnection(*writer);
  Joined joined{.run_id = progress_.run->id,
                .attempt = AttemptOf(writer->id),
                .acknowledgement = writer->Acknowledge(writer->latest_refusals),
                .stored = journal_.stored()};
  joined.acknowledgement.notices = std::exchange(writer->notices, {});
  return joined;
}

void RunState::NoteLeaving(const Writer& writer) {
  roster_.NoteLeaving(writer);
  Commit({});
}

void RunState::Disconnect(const std::shared_ptr<Stream>& stream, const absl::Status& status) {
  Writer* const writer = roster_.WriterOf(*stream);
  if (writer == nullptr) return stream->End(status);
  roster_.Disconnect(*writer);
  residence_.NoteUse();
  if (writer->membership) Commit({});
  if (writer->durable_through == writer->settled_through) return stream->End(status);
  Acknowledgement last = writer->Acknowledge();
  last.durable_through = last.accepted_through;
  journal_.AfterSyncSoon([stream, status, last](const absl::Status& synced) {
    if (synced.ok()) stream->Tell(last);
    stream->End(synced.ok() ? status : synced);
  });
}

std::optional<Acknowledgement> RunState::Ingest(const Stream& stream, const Batch& batch, bool is_late) {
  Writer* const writer = roster_.WriterOf(stream);
  if (writer == nullptr) return std::nullopt;
  if (batch.sequence() <= writer->settled_through) return writer->Acknowledge();
  const auto put_off = [&](const absl::Status& reason) {
    roster_.Dismiss(*writer, reason);
    if (!batch.evaluation()) intake_.DismissHeld(reason);
    if (writer->membership) Commit(roster_.PutOff(*writer, batch) ? roster_.Store(*writer) : Record{});
    return std::nullopt;
  };
  if (const absl::Status status = Prepare(batch); !status.ok()) return put_off(status);

  const std::optional<EvaluationTarget>& target = batch.evaluation();
  bool lacks_room = false;
  const absl::Status fate = target ? Evaluate(*writer, *target, batch) : Train(*writer, batch, lacks_room);
  if (!context_.runtime.fault().ok()) return std::nullopt;
  if (lacks_room) return put_off(fate);
  std::vector<Refusal> refusals = roster_.Settle(*writer, batch, fate, is_late);
  if (fate.ok()) progress_.last_batch = Clock::now();
  shares_host_ = batch.is_from_ring();
  if (Follower* const follower = context_.runtime.follower()) {
    for (const std::string& notice : follower->TakeNotices()) roster_.Notify(notice);
    if (!target && batch.rows() > 0) progress_.NoteBackend(context_.runtime.engine().Backend());
  }

  Record record = journal_.stored() ? roster_.Store(*writer, refusals) : Record{};
  if (target && writer->membership) evaluations_.Store(*target, writer->membership->rank, record);
  if (fate.ok()) record.slice_names = TakeSliceNames(batch.slice_names(), batch.parts());
  std::vector<std::string_view> payload;
  if (fate.ok() && journal_.stored()) {
    Entry& entry = record.entry.emplace(Entry{});
    payload = StoreParts(batch, entry);
    const Attempt& attempt = *progress_.attempt;
    if (target) {
      entry.evaluation = {attempt.number, *target};
      entry.source = SourceOf(record.ranks.front().rank);
    } else if (writer->membership) {
      const RankState& rank = record.ranks.front();
      entry.origin = {{attempt.number, rank.step.value_or(0)}, attempt.world_size, rank.rank};
    }
  }
  if (!LogChange(std::move(record), std::move(payload))) return std::nullopt;
  AwaitDurability(*writer);
  return writer->Acknowledge(std::move(refusals));
}

absl::Status RunState::Prepare(const Batch& batch) {
  RECMETER_RETURN_IF_ERROR(log_.retention().MakeRoomForBatch(batch.storage_bytes()));
  if (!batch.evaluation()) return Wake();
  RECMETER_RETURN_IF_ERROR(window_.Flush());
  return evaluations_.Wake(*batch.evaluation());
}

void RunState::AwaitDurability(Writer& writer) {
  if (!journal_.stored()) {
    writer.durable_through = writer.settled_through;
    return;
  }
  journal_.AfterSync([this, id = writer.id, sequence = writer.settled_through](const absl::Status& synced) {
    Writer* const known = roster_.Find(id);
    if (!synced.ok() || known == nullptr) return;
    known->durable_through = std::min(sequence, known->settled_through);
    newly_durable_.insert(known);
  });
}

std::optional<Acknowledgement> RunState::Report(const Stream& stream, const ProgressReport& report) {
  Writer* const writer = roster_.WriterOf(stream);
  if (writer == nullptr) return std::nullopt;
  const bool kept = writer->membership && log_.Keep(writer->membership->attempt, report.checkpoint_steps);
  std::vector<SliceName> names = TakeSliceNames(report.slice_names, {});
  if (roster_.Apply(*writer, report) || kept || !names.empty()) {
    Record record = roster_.Store(*writer);
    record.slice_names = std::move(names);
    if (kept) record.checkpoints = journal_.timeline().checkpoints();
    if (!Commit(std::move(record))) return std::nullopt;
  }
  if (kept) log_.retention().NoteAnnouncement();
  if (report.sync) journal_.Hurry();
  return writer->Acknowledge();
}

std::vector<SliceName> RunState::TakeSliceNames(std::vector<SliceName> offered, std::span<const BatchView> parts) {
  auto [names, fault] = progress_.slice_names.Learn(*progress_.schema, context_.limits, std::move(offered), parts);
  if (!fault.ok()) roster_.Notify(absl::StrCat(fault.message(), ", so its slice goes by its value"));
  return std::move(names);
}

void RunState::Reset(const Reply<Done>& reply) {
  absl::Status status = journal_.CheckRoomForChange();
  if (status.ok()) status = window_.Reset();
  if (!status.ok()) return reply.Send(status);
  progress_.rows = progress_.window_from = 0;
  roster_.ResetCounts();
  const EntryOrigin origin{.place = journal_.timeline().PastCheckpoints(progress_.Slowest()),
                           .world_size = progress_.attempt->world_size};
  if (!Commit({.ranks = progress_.ranks, .entry = Entry{.origin = origin, .reset = true}})) {
    return reply.Send(failure());
  }
  ShowEmpty();
  if (context_.observer != nullptr) context_.observer->OnReset(progress_);
  log_.Rotate();
  journal_.AfterSyncSoon([reply](const absl::Status& synced) { reply.SendUnless(synced, Done{}); });
}

void RunState::FinishEvaluation(const FinishRequest& request, const Reply<Reading>& reply) {
  if (const absl::Status status = window_.Flush(); !status.ok()) return reply.Send(status);
  evaluations_.Finish(request, reply);
  intake_.NoteFinishing(request.evaluation.attempt, request.rank, reply);
}

void RunState::Rewind(const RewindRequest& request, const Reply<Rewound>& reply) {
  const absl::StatusOr<bool> is_first = CheckRewind(request, progress_, journal_);
  if (!is_first.ok()) return reply.Send(is_first.status());
  if (*is_first) {
    if (const absl::Status status = log_.Rewind(request); !status.ok()) return reply.Send(status);
    snapshots_.Withdraw(progress_);
    Show();
    evaluations_.Publish();
    log_.retention().Trim();
    if (context_.observer != nullptr) context_.observer->OnRewind(progress_, request.checkpoint);
    Log(LogLevel::kInfo, absl::StrCat("run ", Quote(progress_.run->name->Get()), " was rewound to ",
                                      NameOf(request.checkpoint), ", and has ", progress_.rows, " rows"));
  }
  journal_.AfterSyncSoon(
      [reply, rewound = AnswerTo(request, journal_.timeline().at_checkpoint(), progress_.schema->config().window_rows)](
          const absl::Status& synced) { reply.SendUnless(synced, rewound); });
}

Needs RunState::EndTurn() {
  const Time next_admission = intake_.EndTurn();
  const bool can_wait = shares_host_ && !evaluations_.HasOpen() && roster_.attendance() == Attendance::kPresent;
  const Time next_flush = can_wait ? window_.FlushLater() : kNever;
  if (next_flush == kNever && !window_.Flush().ok()) return {};
  const Time next_poll = window_.Poll();
  const Time next_evaluation = evaluations_.Advance();
  journal_.Advance();
  for (const Writer* writer : std::exchange(newly_durable_, {})) {
    if (writer->stream) writer->stream->Tell(writer->Acknowledge());
  }
  const Time next_sleep = residence_.SleepAfter(Stay());
  Needs needs = reads_.Advance();
  if (const std::optional<int64_t> rows = window_.fitted_rows(); rows && !std::exchange(has_told_fit_, true)) {
    const std::string notice = absl::StrCat("window values now cover only the latest ", *rows,
                                            " rows, since recmeterd's host lacks the memory for the default window");
    Log(LogLevel::kWarning, absl::StrCat("run ", Quote(progress_.run->name->Get()), ": ", notice));
    roster_.Notify(notice);
  }
  const Time next_tidying = log_.retention().Advance(/*has_writers=*/roster_.attendance() == Attendance::kPresent);
  needs.turn_at =
      std::min({needs.turn_at, next_tidying, next_admission, next_flush, next_poll, next_evaluation, next_sleep});
  return needs;
}

void RunState::ServeReads() {
  reads_.Serve([&](Depth depth) {
    RECMETER_RETURN_IF_ERROR(Wake());
    return window_.Wait(depth);
  });
  if (!healthy()) return;
  reads_.ServeQuestion([&](const Question& question) -> absl::StatusOr<Answer> {
    RECMETER_RETURN_IF_ERROR(Wake());
    return window_.WaitAnswer(question);
  });
}

void RunState::Close(const absl::Status& reason) {
  intake_.Close(reason);
  roster_.EndStreams(reason);
  evaluations_.Abandon(reason);
  reads_.Fail(reason);
  journal_.Abandon(reason);
}

absl::Status RunState::Train(const Writer& writer, const Batch& batch, bool& lacks_room) {
  std::shared_ptr<const RunSchema> schema = progress_.schema;
  if (!schema->config().grouping_keys && batch.rows() > 0) {
    RunConfig decided = schema->config();
    decided.grouping_keys = batch.HasKeys();
    RECMETER_ASSIGN_OR_RETURN(schema, RunSchema::Create(std::move(decided)));
  }
  RECMETER_RETURN_IF_ERROR(schema->Check(batch));
  if (schema->plan().NeedsKeys() != progress_.schema->plan().NeedsKeys()) {
    if (const absl::Status status = window_.Open(schema->plan()); !status.ok()) {
      return {status.code(), absl::StrCat("the window cannot be reopened for grouping keys: ", status.message(),
                                          "; a run that is opened with grouping_keys set needs less memory to start")};
    }
  }
  progress_.schema = std::move(schema);
  BatchPlace place{.attempt = progress_.attempt->number};
  if (writer.membership) {
    const RankState& rank = ElementOfRank(progress_.ranks, writer.membership->rank);
    place.step = std::max(rank.step, std::optional(batch.step().value_or(rank.NextStep())));
  }
  const absl::Status status = window_.AppendNew(batch, place, progress_.attempt->world_size, [this] { ShowChanges(); });
  lacks_room = absl::IsResourceExhausted(status);
  RECMETER_RETURN_IF_ERROR(status);
  progress_.rows += batch.rows();
  return absl::OkStatus();
}

absl::Status RunState::Evaluate(const Writer& writer, const EvaluationTarget& target, const Batch& batch) {
  if (!writer.membership) {
    return absl::FailedPreconditionError("a writer without membership cannot evaluate; join as a rank");
  }
  return evaluations_.Append(target, writer.membership->rank, batch);
}

bool RunState::LogChange(Record record, std::vector<std::string_view> payload) {
  progress_.Stamp();
  record.counts = StoreCounts(progress_);
  if (!journal_.Write(record, std::move(payload))) return false;
  has_unshown_changes_ = true;
  log_.RotateIfFull();
  return true;
}

bool RunState::Commit(Record record) {
  const bool is_logged = LogChange(std::move(record));
  if (is_logged) ShowChanges();
  return is_logged;
}

void RunState::ShowChanges() {
  if (has_unshown_changes_) Show();
}

void RunState::Show() {
  has_unshown_changes_ = false;
  const auto revision = std::make_shared<Revision>(progress_);
  snapshots_.Begin(revision);
  window_.Note(revision);
}

void RunState::BeObserved() {
  if (context_.observer != nullptr) window_.SetObserver(context_.observer->OnOpen(progress_));
}

void RunState::ShowEmpty() { snapshots_.Publish({snapshots_.Now(), EmptyTotals(*progress_.schema)}); }

Duration RunState::Stay() const {
  const Attendance attendance = roster_.attendance();
  const Duration stay = attendance == Attendance::kFinished ? kStayAfterClosing : kStayAfterVanishing;
  if (!journal_.stored()) return attendance == Attendance::kPresent ? Duration::zero() : stay;
  const Duration idle = context_.folder->options().idle;
  return attendance == Attendance::kPresent || attendance == Attendance::kAwaited ? idle : std::min(idle, stay);
}

}  // namespace recmeter::server
