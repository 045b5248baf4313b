#include "server/run/intake.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "metrics/status_macros.h"
#include "server/run/run_state.h"

namespace recmeter::server {
namespace {

// Batches of this many bytes for each rank repay a revision, and their streams should have the room back.
constexpr int64_t kBytesPerRevisionAndRank = 64 << 10;

}  // namespace

void Intake::Receive(StreamMessage message, bool is_last) {
  const Writer* const writer = roster_.HearFrom(*message.stream);
  if (writer != nullptr && writer->membership && order_.Applies()) {
    const uint32_t rank = writer->membership->rank;
    // The job's next start must not take a rank that has gone for one of its own.
    if (message.is_end() && order_.HeldStream(rank) != nullptr) state_.NoteLeaving(*writer);
    if (message.batch) runtime_.pacer().BatchWithdrawn();
    return order_.Add(rank, std::move(message));
  }
  const bool launches = is_last && message.batch && !message.batch->is_from_ring();
  Apply({.message = std::move(message)});
  if (launches && state_.healthy()) {
    // With no batch left to join this one, the device can work while the answer is written.
    state_.ShowChanges();
    state_.Launch().IgnoreError();
  }
  if (is_last || !order_.Applies()) Conclude();
}

bool Intake::AdmitNext(bool waits) {
  std::optional<StepOrder::Admission> next = order_.Applies() ? order_.Next(waits) : std::nullopt;
  if (!next) return false;
  if (next->message.batch) runtime_.pacer().BatchQueued();
  Apply(*std::move(next));
  return true;
}

void Intake::Apply(StepOrder::Admission admission) {
  StreamMessage& message = admission.message;
  if (message.is_end()) {
    Conclude();
    if (state_.healthy()) return state_.Disconnect(message.stream, message.end);
    return message.stream->End(absl::UnavailableError("the run failed before it had the stream's last batches"));
  }
  std::optional<Acknowledgement> acknowledgement;
  if (state_.healthy()) {
    acknowledgement = message.batch ? state_.Ingest(*message.stream, *message.batch, admission.is_late)
                                    : state_.Report(*message.stream, *message.report);
  }
  unanswered_bytes_ += message.bytes();
  unanswered_.push_back({std::move(message), std::move(acknowledgement)});
  if (unanswered_bytes_ >= kBytesPerRevisionAndRank * std::max(progress_.attempt->world_size, 1U)) Conclude();
}

void Intake::Conclude() {
  if (unanswered_.empty()) return;
  // What is not shown is not acknowledged. Its writer hears of it when it joins again.
  const bool is_shown = state_.healthy();
  if (is_shown) state_.ShowChanges();
  const Time now = Clock::now();
  for (auto& [message, acknowledgement] : unanswered_) {
    if (message.batch) runtime_.pacer().BatchDone(now);
    Stream& stream = *message.stream;
    stream.Answer(std::move(message), is_shown ? std::move(acknowledgement) : std::nullopt);
  }
  unanswered_.clear();
  unanswered_bytes_ = 0;
}

Time Intake::EndTurn() {
  Conclude();
  const bool orders = order_.Applies();
  const Time next = orders ? order_.Advance() : kNever;
  NoteReadiness(orders && order_.HasNext());
  return next;
}

void Intake::NoteReadiness(bool is_ready) {
  if (is_ready == std::exchange(is_ready_, is_ready)) return;
  is_ready ? runtime_.pacer().BatchQueued() : runtime_.pacer().BatchWithdrawn();
}

void Intake::AdmitAll() {
  while (AdmitNext(/*waits=*/false)) {
  }
  Conclude();
}

void Intake::DismissHeld(const absl::Status& reason) {
  if (!order_.Applies()) return;
  for (const RankState& rank : progress_.ranks) {
    const Stream* const stream = order_.HeldStream(rank.rank);
    if (Writer* const writer = stream != nullptr ? roster_.WriterOf(*stream) : nullptr) {
      roster_.Dismiss(*writer, reason);
      order_.NoteDismissal(rank.rank);
    }
  }
}

void Intake::NoteConnection(const Writer& writer) {
  if (writer.membership && order_.Applies()) order_.NoteConnection(writer.membership->rank, writer.stream);
}

void Intake::NoteFinishing(uint64_t attempt, uint32_t rank, const Reply<Reading>& reply) {
  const Attempt& current = *progress_.attempt;
  if ((attempt == 0 || attempt == current.number) && rank < current.world_size && order_.Applies()) {
    order_.NoteFinishing(rank, reply);
  }
}

absl::Status Intake::Release(const StepWait& wait) {
  if (wait.attempt != 0) RECMETER_RETURN_IF_ERROR(progress_.CheckAttempt(wait.attempt));
  Attempt& attempt = *progress_.attempt;
  if (!wait.rank || *wait.rank >= attempt.world_size) {
    return absl::InvalidArgumentError(
        absl::StrCat("wait.rank must be set, and below the world size of ", attempt.world_size));
  }
  if (wait.reads > 0) attempt.NoteRead(*wait.rank, wait.point());
  if (order_.Applies()) order_.Release({wait.step, wait.updates, *wait.rank}, wait.deadline);
  return absl::OkStatus();
}

void Intake::Close(const absl::Status& reason) {
  Conclude();
  NoteReadiness(false);
  if (!order_.Applies()) return;
  while (const std::optional<StepOrder::Admission> next = order_.Next(/*waits=*/false)) {
    next->message.stream->Abandon(next->message, reason);
  }
}

}  // namespace recmeter::server
