#include "client/core/writer_state.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_format.h"
#include "client/core/packing.h"
#include "client/core/release.h"

namespace recmeter::client {
namespace {

// The daemon's default limit. The ring has addresses for such a batch, and takes the memory only if one comes.
constexpr int64_t kMostBatchBytes = int64_t{1} << 30;
constexpr int64_t kMostHeaderBytes = int64_t{1} << 20;

// As good as the start of the process.
const ring::Time kLoadTime = ring::Clock::now();

absl::StatusOr<Member> MemberOf(const Membership& membership, absl::Time opened) {
  CLIENT_RETURN_IF_ERROR(CheckUtf8("launch id", membership.launch_id));
  return Member::Create(membership.rank, membership.world_size, membership.launch_id,
                        membership.launch_id.empty() ? kLoadTime : ring::Time(), opened);
}

}  // namespace

absl::StatusOr<std::shared_ptr<WriterState>> WriterState::Create(std::shared_ptr<const Connection> connection,
                                                                 const v1::RunInfo& run, const WriterOptions& options,
                                                                 absl::Time opened) {
  if (run.config().tasks().empty()) {
    return absl::InvalidArgumentError("the run has no tasks; pass what OpenRun or DescribeRun returned");
  }
  const int64_t usual_bytes = std::clamp<int64_t>(options.max_pending_bytes, 1, 16 * kMostBatchBytes);
  CLIENT_ASSIGN_OR_RETURN(producer, Producer::Create(SchemaOf(run), usual_bytes, kMostBatchBytes + kMostHeaderBytes));
  auto state = std::make_shared<WriterState>(std::move(connection), run, options, std::move(producer));
  if (options.membership) {
    CLIENT_ASSIGN_OR_RETURN(member, MemberOf(*options.membership, opened));
    state->start_.Enrol(member);
    return state;
  }
  if (!run.conflict().empty()) return absl::FailedPreconditionError(run.conflict());
  state->start_.AddTo(run.run_id());
  CLIENT_RETURN_IF_ERROR(state->WaitForSeat());
  return state;
}

WriterState::WriterState(std::shared_ptr<const Connection> connection, v1::RunInfo run, WriterOptions options,
                         std::unique_ptr<Producer> producer)
    : connection_(std::move(connection)),
      run_(std::move(run)),
      options_(std::move(options)),
      producer_(std::move(producer)),
      start_(*producer_, options_.resume) {}

absl::Status WriterState::Write(const Batch& batch, const ring::Target& target) {
  const ring::Schema& schema = producer_->schema();
  CLIENT_ASSIGN_OR_RETURN(checked, CheckedBatch::Create(batch, run_.config(), schema));
  const std::vector<ring::Dtype> dtypes = checked.dtypes();
  CLIENT_ASSIGN_OR_RETURN(form, ring::Form::Create(schema, dtypes, checked.rows(), target));
  CLIENT_RETURN_IF_ERROR(CheckOpen());
  if (target.is_training() && !trains_) {
    CLIENT_RETURN_IF_ERROR(WaitUntilSettled());  // A writer that resumes takes no batch along.
    start_.Train();
    CLIENT_RETURN_IF_ERROR(WaitForSeat());
    trains_ = true;
  }
  const int64_t rows_per_record = std::max<int64_t>(1, max_batch_bytes_ / form.row_bytes);
  CLIENT_RETURN_IF_ERROR(CheckWholeBatch(checked.rows(), std::min(rows_per_record, run_.max_batch_rows())));
  if (!batch.segment_names.empty() || !batch.segment_names_by_input.empty()) {
    Connect().NameSegments("", batch.segment_names);
    for (const auto& [input, names] : batch.segment_names_by_input) Connect().NameSegments(input, names);
    producer_->Amend([](Produced& produced) { produced.has_news = true; });
  }
  Update update{.step = batch.step};
  int64_t done_rows = 0;
  do {
    if (const int64_t rows = std::min(rows_per_record, checked.rows() - done_rows); rows != form.rows) {
      CLIENT_ASSIGN_OR_RETURN(piece, ring::Form::Create(schema, dtypes, rows, target));
      form = std::move(piece);
    }
    std::optional<int64_t> offset = producer_->Reserve(form);
    if (!offset) {
      CLIENT_RETURN_IF_ERROR(
          WaitUntil([&](const SenderState&) { return (offset = producer_->Reserve(form)).has_value(); }));
    }
    checked.CopyRows(done_rows, form, producer_->ring().data() + offset.value_or(0));
    done_rows += form.rows;
    // A reader who waits for the step must not be let through by a part of its rows.
    update.is_whole = done_rows == checked.rows();
    update.step = producer_->Publish(offset.value_or(0), form, update, /*landed=*/true);
    producer_->ring().header().news.Ring();
    rows_before_.push_back(counts_.submitted_rows);
    counts_.submitted_rows += form.rows;
  } while (done_rows < checked.rows());
  const SharedState& shared = producer_->state();
  const uint64_t held = shared.produced.Load().last.sequence - shared.consumed.Load().freed.sequence;
  while (rows_before_.size() > held) rows_before_.pop_front();
  return absl::OkStatus();
}

absl::Status WriterState::Flush() {
  CLIENT_RETURN_IF_ERROR(CheckOpen());
  CLIENT_RETURN_IF_ERROR(WaitUntilSettled());
  return TakeRefusal();
}

absl::Status WriterState::Close(Ending ending) {
  if (close_result_) return *close_result_;
  // The other ranks must not wait for one that had nothing to send.
  if (ending == Ending::kClean && options_.membership && options_.membership->world_size > 1) start_.Join();
  absl::Status status;
  if (start_.claim().generation > 0) {
    Connect().monitor().Change([&](SenderState& state) { state.ending = ending; });
    status = WaitUntil([&](const SenderState& state) {
      return state.has_ended || (ending == Ending::kQuiet && !state.problem.ok() && state.backlog.IsSettled());
    });
    status.Update(TakeRefusal());
  }
  counts_ = counts();
  requests_.reset();
  sender_.reset();
  producer_->ring().CloseFile();
  producer_->ring().Release();
  close_result_ = status;
  return status;
}

absl::Status WriterState::JoinToEvaluate(const std::string& name) {
  CLIENT_RETURN_IF_ERROR(CheckRank("evaluate"));
  if (name.empty()) return absl::InvalidArgumentError("the evaluation's name is empty; give one such as \"valid\"");
  CLIENT_RETURN_IF_ERROR(CheckUtf8("evaluation name", name));
  start_.Join();
  return max_batch_bytes_ == 0 ? WaitForSeat() : absl::OkStatus();
}

absl::StatusOr<v1::Snapshot> WriterState::FinishEvaluation(const ring::Target& target, int64_t submitted_rows,
                                                           std::optional<int64_t> step, absl::Duration timeout) {
  CLIENT_RETURN_IF_ERROR(CheckOpen());
  CLIENT_RETURN_IF_ERROR(WaitUntilSettled());
  CLIENT_RETURN_IF_ERROR(WaitForSeat());
  const Asking asking{.produced = producer_->state().produced.Load(),
                      .deadline = TimeAfter(timeout),
                      .grace = connection_->options().timeout};
  return requests_->FinishEvaluation(asking, target, submitted_rows, step);
}

absl::StatusOr<std::string> WriterState::Checkpoint() {
  CLIENT_RETURN_IF_ERROR(CheckRank("make a checkpoint"));
  return start_.Save().token.Text();
}

absl::StatusOr<v1::RewindRunResponse> WriterState::Resume(std::string_view text) {
  CLIENT_RETURN_IF_ERROR(CheckRank("resume"));
  CLIENT_ASSIGN_OR_RETURN(token, Token::FromText(text));
  if (producer_->state().produced.Load().queued.batches > 0) {
    return absl::FailedPreconditionError("this writer has written rows; call Resume before the first Write");
  }
  CLIENT_RETURN_IF_ERROR(WaitUntilSettled());
  start_.Load(token, TimeAfter(connection_->options().timeout));
  CLIENT_RETURN_IF_ERROR(WaitForSeat());
  if (token.is_of_nothing()) return v1::RewindRunResponse();
  return Connect().monitor().Read([](const SenderState& state) {
    return state.continued.value_or(absl::InternalError("the rewind had no answer"));
  });
}

WriterCounts WriterState::counts() const {
  if (!sender_) return counts_;
  return sender_->monitor().Read([&](const SenderState& state) { return CountsOf(state); });
}

WriterCounts WriterState::CountsOf(const SenderState& state) const {
  const Backlog& backlog = state.backlog;
  const uint64_t last = producer_->state().produced.Load().last.sequence;
  const uint64_t pending = last - std::min(last, std::max(backlog.accepted_through(), backlog.freed().sequence));
  WriterCounts counts = counts_;
  counts.pending_rows = pending == 0 ? 0 : counts.submitted_rows - rows_before_[rows_before_.size() - pending];
  counts.refused_rows = backlog.all_refused_rows();
  counts.accepted_rows = counts.submitted_rows - counts.pending_rows - counts.refused_rows;
  return counts;
}

void WriterState::OnNotice(const std::string& notice) {
  if (options_.on_notice) return options_.on_notice(notice);
  absl::FPrintF(stderr, "recmeter: run %s: %s\n", Quoted(run_.name()), Printable(notice));
}

absl::Status WriterState::CheckOpen() const {
  if (close_result_) return absl::FailedPreconditionError("the writer is closed");
  if (!sender_) return absl::OkStatus();
  return sender_->monitor().Read(
      [](const SenderState& state) { return state.gave_up ? state.problem : absl::OkStatus(); });
}

absl::Status WriterState::CheckRank(const std::string& action) const {
  if (options_.membership) return CheckOpen();
  return absl::FailedPreconditionError("only a rank can " + action + "; set WriterOptions::membership");
}

Sender& WriterState::Connect() {
  if (sender_) return *sender_;
  const v1::RunConfig& config = run_.has_requested_config() ? run_.requested_config() : run_.config();
  SenderListener& listener = *this;
  sender_ = std::make_unique<Sender>(
      *connection_, producer_->ring(),
      SenderSettings{.run = run_.name(), .config = config, .schema = producer_->schema()}, listener);
  requests_ = std::make_unique<Requests>(*sender_, listener, connection_->options().timeout);
  return *sender_;
}

absl::Status WriterState::WaitUntil(const std::function<bool(const SenderState&)>& done) {
  SenderMonitor& monitor = Connect().monitor();
  const absl::Duration timeout = connection_->options().timeout;
  const Produced produced = producer_->state().produced.Load();
  uint64_t streams = 0;
  monitor.Change([&](SenderState& state) {
    streams = state.streams;
    state.backlog.shared().Hurry(produced.last.sequence);
  });
  std::optional<absl::Status> outcome;
  for (uint64_t freed = producer_->state().consumed.Load().freed.sequence; !outcome;) {
    const auto has_moved = [&](const SenderState& state) {
      if (!state.Serves(produced)) return false;
      if (done(state)) outcome = absl::OkStatus();
      if (!outcome && (state.gave_up || (state.streams > streams && absl::IsResourceExhausted(state.problem)))) {
        outcome = state.problem;
      }
      return outcome || std::exchange(freed, state.backlog.freed().sequence) != state.backlog.freed().sequence;
    };
    const ring::Time deadline = TimeAfter(timeout);
    if (monitor.WaitUntil(TimeAfter(timeout / 2), has_moved)) continue;
    RunCalls calls(*connection_, run_.name());
    ReleaseBatches(calls, monitor, produced, absl::ZeroDuration(), deadline);
    if (monitor.WaitUntil(deadline, has_moved)) continue;
    return monitor.Read([&](const SenderState& state) {
      if (absl::IsUnavailable(state.problem) && max_batch_bytes_ == 0) return state.problem;
      return absl::DeadlineExceededError(absl::StrFormat(
          "no acknowledgement from the daemon for %s, with %s pending%s%s", absl::FormatDuration(timeout),
          Counted(CountsOf(state).pending_rows, "row"), state.problem.ok() ? "" : ": ", state.problem.message()));
    });
  }
  return *outcome;
}

absl::Status WriterState::WaitForSeat() {
  return WaitUntil([&](const SenderState& state) {
    if (state.session) max_batch_bytes_ = std::min(state.session->joined().max_batch_bytes(), kMostBatchBytes);
    return state.session.has_value();
  });
}

absl::Status WriterState::WaitUntilSettled() {
  return sender_ ? WaitUntil([](const SenderState& state) { return state.backlog.IsSettled(); }) : absl::OkStatus();
}

absl::Status WriterState::TakeRefusal() {
  absl::Status refusal;
  if (sender_) sender_->monitor().Change([&](SenderState& state) { std::swap(refusal, state.first_refusal); });
  return refusal;
}

}  // namespace recmeter::client
