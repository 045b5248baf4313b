#include "client/core/writer_state.h"

#include <algorithm>
#include <limits>
#include <random>
#include <utility>

#include "absl/strings/str_format.h"
#include "client/core/checkpoint_token.h"
#include "client/core/packing.h"

namespace recmeter::client {
namespace {

// Roughly what a queued batch costs beside its columns. Counting it bounds a queue of tiny batches too.
constexpr int64_t kParcelOverheadBytes = 1024;

// As good as the start of the process.
const absl::Time kLoadTime = absl::Now();

std::string NewWriterId() {
  std::random_device random;
  return absl::StrFormat("%08x%08x%08x%08x", random(), random(), random(), random());
}

v1::Membership Encode(const Membership& membership) {
  v1::Membership encoded;
  encoded.set_rank(membership.rank);
  encoded.set_world_size(membership.world_size);
  encoded.set_launch_id(membership.launch_id);
  return encoded;
}

int64_t StepAfter(int64_t step) { return step == std::numeric_limits<int64_t>::max() ? step : step + 1; }

}  // namespace

absl::StatusOr<std::shared_ptr<WriterState>> WriterState::Create(std::shared_ptr<const Connection> connection,
                                                                 const v1::RunInfo& run, const WriterOptions& options) {
  if (run.config().tasks().empty()) {
    return absl::InvalidArgumentError("the run has no tasks; pass what OpenRun or DescribeRun returned");
  }
  auto state = std::make_shared<WriterState>(std::move(connection), run, options);
  if (const std::optional<Membership>& membership = options.membership) {
    CLIENT_RETURN_IF_ERROR(CheckUtf8("launch id", membership->launch_id));
    if (membership->rank < membership->world_size) return state;
    return absl::InvalidArgumentError(
        absl::StrFormat("rank %d is not below world_size %d", membership->rank, membership->world_size));
  }
  if (!run.conflict().empty()) return absl::FailedPreconditionError(run.conflict());
  state->run_id_ = run.run_id();
  state->Join();
  CLIENT_RETURN_IF_ERROR(state->outbox_->WaitJoined().status());
  return state;
}

WriterState::WriterState(std::shared_ptr<const Connection> connection, v1::RunInfo run, const WriterOptions& options)
    : connection_(std::move(connection)), run_(std::move(run)), options_(options), writer_id_(NewWriterId()) {}

absl::Status WriterState::Write(const Batch& batch, const v1::EvaluationId* evaluation) {
  CLIENT_ASSIGN_OR_RETURN(size, MeasureBatch(batch, run_.config()));
  CLIENT_RETURN_IF_ERROR(Claim(evaluation != nullptr ? v1::PURPOSE_EVALUATE : v1::PURPOSE_TRAIN));
  CLIENT_ASSIGN_OR_RETURN(joined, outbox_->WaitJoined());
  const int64_t rows_per_batch = std::max<int64_t>(1, joined.max_batch_bytes() / size.row_bytes);
  if (const int64_t most = std::min(rows_per_batch, run_.max_batch_rows()); most > 0 && size.rows > most) {
    return absl::InvalidArgumentError(absl::StrFormat(
        "a batch of %d rows; the run has a metric that is defined per batch, so write at most %d at a time", size.rows,
        most));
  }
  const bool has_step = options_.membership && evaluation == nullptr;
  const int64_t step = batch.step.value_or(StepAfter(step_.value_or(0)));

  const int64_t updates = step > step_ ? 1 : step_updates_ + 1;
  v1::Batch header;
  if (evaluation != nullptr) {
    header.mutable_evaluation()->set_name(evaluation->name());
    header.mutable_evaluation()->set_ordinal(evaluation->ordinal());
  }
  int64_t done_rows = 0;
  do {
    const RowRange range{.first = done_rows, .rows = std::min(rows_per_batch, size.rows - done_rows)};
    done_rows += range.rows;
    header.set_sequence(last_sequence_ + 1);
    // A reader who waits for the step must not be let through by a part of its rows.
    if (has_step) {
      header.set_step(step);
      header.set_step_updates(done_rows == size.rows ? updates : 0);
    }
    CLIENT_ASSIGN_OR_RETURN(rows_per_message, RowsPerMessage(batch, size, header, joined.max_message_bytes()));
    const int64_t bytes = range.rows * size.row_bytes + kParcelOverheadBytes;
    CLIENT_RETURN_IF_ERROR(outbox_->WaitForRoom(bytes));
    outbox_->Push({.sequence = ++last_sequence_,
                   .rows = range.rows,
                   .bytes = bytes,
                   .messages = Pack(batch, range, header, rows_per_message)});
    if (has_step) training_rows_ += range.rows;
  } while (done_rows < size.rows);
  if (has_step) {
    step_ = std::max(step, step_.value_or(step));
    step_updates_ = updates;
  }
  return absl::OkStatus();
}

absl::Status WriterState::Flush() {
  if (!outbox_) return CheckOpen();
  CLIENT_RETURN_IF_ERROR(outbox_->WaitEmpty());
  return outbox_->TakeRefusal();
}

absl::Status WriterState::Close() {
  if (!close_result_) {
    // The other ranks must not wait for one that had nothing to send.
    const bool has_peers = options_.membership && options_.membership->world_size > 1;
    absl::Status status = has_peers && !outbox_ ? Claim(v1::PURPOSE_EVALUATE) : absl::OkStatus();
    if (outbox_) {
      status = outbox_->WaitClosed();
      status.Update(outbox_->TakeRefusal());
    }
    close_result_ = status;
    sender_.reset();
  }
  return *close_result_;
}

void WriterState::Abandon() {
  if (outbox_) outbox_->WaitEmpty().IgnoreError();
  sender_.reset();
  if (!close_result_) close_result_ = absl::OkStatus();
}

WriterCounts WriterState::counts() const {
  const WriterCounts now = outbox_ ? outbox_->counts() : WriterCounts();
  return {.submitted_rows = earlier_counts_.submitted_rows + now.submitted_rows,
          .accepted_rows = earlier_counts_.accepted_rows + now.accepted_rows,
          .refused_rows = earlier_counts_.refused_rows + now.refused_rows,
          .pending_rows = earlier_counts_.pending_rows + now.pending_rows};
}

absl::Status WriterState::CheckOpen() const {
  if (outbox_) return outbox_->Ended();
  return close_result_ ? absl::FailedPreconditionError("the writer is closed") : absl::OkStatus();
}

absl::Status WriterState::CheckRank(const std::string& action) const {
  if (options_.membership) return absl::OkStatus();
  return absl::FailedPreconditionError("only a rank can " + action + "; set WriterOptions::membership");
}

template <typename Call>
std::invoke_result_t<Call> WriterState::Persist(const Call& call) const {
  absl::Time give_up_time = absl::InfiniteFuture();
  while (true) {
    auto response = call();
    give_up_time = std::min(give_up_time, absl::Now() + connection_->options().timeout);
    if (!absl::IsUnavailable(response.status()) || absl::Now() >= give_up_time) return response;
    absl::SleepFor(absl::Milliseconds(100));
  }
}

absl::Status WriterState::Claim(v1::Purpose purpose) {
  CLIENT_RETURN_IF_ERROR(CheckOpen());
  if (!options_.membership || trains_ || (outbox_ && purpose == v1::PURPOSE_EVALUATE)) return absl::OkStatus();
  if (resumes_ && purpose == v1::PURPOSE_TRAIN) {
    absl::Status status = Continue({});
    if (absl::IsFailedPrecondition(status)) {
      Notify(absl::StrFormat("%s. This start begins empty", status.message()));
    } else if (!absl::IsNotFound(status)) {
      return status;
    }
  }
  v1::StartRunRequest request;
  request.set_purpose(purpose);
  request.set_run_id(run_id_);
  return Start(std::move(request), writer_id_);
}

absl::Status WriterState::Continue(const v1::CheckpointOrigin& origin) {
  v1::StartRunRequest request;
  request.set_purpose(v1::PURPOSE_RESUME);
  *request.mutable_origin() = origin;
  if (!outbox_) return Start(std::move(request), writer_id_);
  CLIENT_RETURN_IF_ERROR(outbox_->WaitEmpty());
  return Start(std::move(request), NewWriterId());
}

absl::Status WriterState::Start(v1::StartRunRequest request, const std::string& writer_id) {
  const Membership membership = options_.membership.value_or(Membership());
  request.set_run(run_.name());
  *request.mutable_config() = run_.has_requested_config() ? run_.requested_config() : run_.config();
  request.set_writer_id(writer_id);
  *request.mutable_membership() = Encode(membership);
  if (membership.launch_id.empty()) *request.mutable_process_age() = ToProto(absl::Now() - kLoadTime);
  CLIENT_ASSIGN_OR_RETURN(
      started, Persist([&] { return connection_->Call(&Connection::Stub::StartRun, run_.name(), request); }));
  trains_ = request.purpose() != v1::PURPOSE_EVALUATE;
  if (outbox_ && writer_id == writer_id_) return absl::OkStatus();
  writer_id_ = writer_id;
  run_id_ = started.run_id();
  attempt_ = started.attempt();
  Join();
  return absl::OkStatus();
}

void WriterState::Join() {
  sender_.reset();
  earlier_counts_ = counts();
  last_sequence_ = 0;
  evaluations_begun_.clear();
  v1::Join join;
  join.set_run(run_.name());
  join.set_run_id(run_id_);
  join.set_writer_id(writer_id_);
  if (options_.membership) {
    *join.mutable_membership() = Encode(*options_.membership);
    join.mutable_membership()->set_attempt(attempt_);
  }
  outbox_ = std::make_unique<Outbox>(options_.max_pending_bytes, connection_->options().timeout);
  sender_.emplace(*connection_, *outbox_, std::move(join), [this](const std::string& notice) { Notify(notice); });
}

void WriterState::Notify(const std::string& notice) const {
  if (options_.on_notice) return options_.on_notice(notice);
  absl::FPrintF(stderr, "recmeter: run %s: %s\n", Quoted(run_.name()), Printable(notice));
}

absl::StatusOr<std::string> WriterState::Checkpoint() {
  CLIENT_RETURN_IF_ERROR(CheckRank("make a checkpoint"));
  CLIENT_RETURN_IF_ERROR(CheckOpen());
  if (!trains_) return CheckpointToken().Text();
  const CheckpointToken token{.run_id = run_id_,
                              .attempt = attempt_,
                              .step = step_,
                              .rank = options_.membership.value_or(Membership()).rank,
                              .submitted_rows = training_rows_};
  outbox_->PushCheckpoint(token.checkpoint_step());
  return token.Text();
}

absl::StatusOr<Resumed> WriterState::Resume(std::string_view text) {
  CLIENT_RETURN_IF_ERROR(CheckRank("resume"));
  CLIENT_RETURN_IF_ERROR(CheckOpen());
  CLIENT_ASSIGN_OR_RETURN(token, CheckpointToken::Parse(text));
  if (training_rows_ > 0) {
    return absl::FailedPreconditionError("this writer has written rows; call Resume before the first Write");
  }
  if (token.run_id.empty()) {  // It is from before the first Write.
    resumes_ = false;
    CLIENT_RETURN_IF_ERROR(Claim(v1::PURPOSE_TRAIN));
    return Resumed();
  }
  if (!trains_ || token.run_id != run_id_) {
    v1::CheckpointOrigin origin;
    origin.set_run_id(token.run_id);
    origin.set_attempt(token.attempt);
    CLIENT_RETURN_IF_ERROR(Continue(origin));
  }
  v1::RewindRunRequest request;
  request.set_run(run_.name());
  request.set_attempt(attempt_);
  request.set_run_id(token.run_id);
  request.mutable_checkpoint()->set_attempt(token.attempt);
  request.mutable_checkpoint()->set_step(token.checkpoint_step());
  request.set_rank(token.rank);
  request.set_submitted_rows(token.submitted_rows);
  CLIENT_ASSIGN_OR_RETURN(
      response, Persist([&] { return connection_->Call(&Connection::Stub::RewindRun, run_.name(), request); }));
  step_ = token.step;
  return Resumed{.rows = response.rows(),
                 .missing_rows = response.missing_rows(),
                 .short_ranks = {response.short_ranks().begin(), response.short_ranks().end()},
                 .window_lost = response.window_lost()};
}

absl::StatusOr<v1::EvaluationId> WriterState::BeginEvaluation(std::string_view name) {
  CLIENT_RETURN_IF_ERROR(CheckRank("evaluate"));
  if (name.empty()) return absl::InvalidArgumentError("the evaluation's name is empty; give one such as \"valid\"");
  CLIENT_RETURN_IF_ERROR(CheckUtf8("evaluation name", name));
  CLIENT_RETURN_IF_ERROR(Claim(v1::PURPOSE_EVALUATE));
  v1::EvaluationId id;
  id.set_attempt(attempt_);
  id.set_name(std::string(name));
  id.set_ordinal(evaluations_begun_[id.name()]++);
  return id;
}

absl::StatusOr<v1::Snapshot> WriterState::FinishEvaluation(const v1::EvaluationId& id, int64_t submitted_rows,
                                                           absl::Duration timeout) {
  CLIENT_RETURN_IF_ERROR(outbox_->WaitEmpty());
  v1::FinishEvaluationRequest request;
  request.set_run(run_.name());
  request.set_run_id(run_id_);
  *request.mutable_evaluation() = id;
  request.set_rank(options_.membership.value_or(Membership()).rank);
  request.set_submitted_rows(submitted_rows);

  // The daemon seals an evaluation once, so a call that was cut off can be repeated.
  const absl::Time seal_time = absl::Now() + timeout;
  const auto finish = [&] {
    const absl::Duration wait = std::max(seal_time - absl::Now(), absl::ZeroDuration());
    *request.mutable_timeout() = ToProto(wait);
    return connection_->Call(&Connection::Stub::FinishEvaluation, run_.name(), request, wait);
  };
  CLIENT_ASSIGN_OR_RETURN(response, Persist(finish));
  return std::move(*response.mutable_snapshot());
}

}  // namespace recmeter::client
