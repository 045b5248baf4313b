#include "client/core/outbox.h"

#include <algorithm>
#include <string>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_format.h"
#include "client/core/trainer/status_macros.h"
#include "client/core/trainer/text.h"

namespace recmeter::client {
namespace {

constexpr size_t kRememberedCheckpoints = 64;

absl::Status Describe(const v1::Refusal& refusal) {
  const auto code = refusal.code() == 0 ? absl::StatusCode::kUnknown : static_cast<absl::StatusCode>(refusal.code());
  return {code, absl::StrFormat("the daemon refused batch %d (%s): %s", refusal.sequence(),
                                Counted(refusal.rows(), "row"), refusal.message())};
}

}  // namespace

absl::StatusOr<v1::Joined> Outbox::WaitJoined() {
  absl::MutexLock lock(&mu_);
  CLIENT_RETURN_IF_ERROR(WaitUntil([&] { return joined_.has_value(); }));
  return joined_.value_or(v1::Joined());
}

absl::Status Outbox::WaitForRoom(int64_t bytes) {
  absl::MutexLock lock(&mu_);
  return WaitUntil([&] { return batches_.empty() || bytes_ + bytes <= max_bytes_; });
}

void Outbox::Push(Parcel batch) {
  auto shared = std::make_shared<const Parcel>(std::move(batch));
  absl::MutexLock lock(&mu_);
  bytes_ += shared->bytes;
  counts_.submitted_rows += shared->rows;
  counts_.pending_rows += shared->rows;
  batches_.push_back(std::move(shared));
}

void Outbox::PushCheckpoint(int64_t step) {
  absl::MutexLock lock(&mu_);
  checkpoints_.push_back({.after_sequence = forgotten_through_ + batches_.size(), .step = step});
  checkpoints_arrived_ = false;
  if (checkpoints_.size() > kRememberedCheckpoints) {
    checkpoints_.pop_front();
    if (stream_.checkpoints_sent > 0) --stream_.checkpoints_sent;
  }
}

absl::Status Outbox::WaitEmpty() {
  absl::MutexLock lock(&mu_);
  return WaitUntil([&] { return batches_.empty() && checkpoints_arrived_; });
}

absl::Status Outbox::WaitClosed() {
  absl::MutexLock lock(&mu_);
  closing_ = true;
  const absl::Status status = WaitUntil([&] { return goodbye_acknowledged_ && !connected_; });
  return goodbye_acknowledged_ ? absl::OkStatus() : status;
}

absl::Status Outbox::TakeRefusal() {
  absl::MutexLock lock(&mu_);
  return std::exchange(refusal_, absl::OkStatus());
}

absl::Status Outbox::Ended() const {
  absl::MutexLock lock(&mu_);
  return end_;
}

WriterCounts Outbox::counts() const {
  absl::MutexLock lock(&mu_);
  return counts_;
}

void Outbox::OnJoined(const v1::Joined& joined) {
  absl::MutexLock lock(&mu_);
  const uint64_t accepted_through = joined.acknowledgement().accepted_through();
  if (accepted_through < forgotten_through_) {
    end_.Update(absl::DataLossError(absl::StrFormat("the daemon acknowledged %d batches, and now has only %d of them",
                                                    forgotten_through_, accepted_through)));
    return;
  }
  joined_ = joined;
  connected_ = true;
  disconnection_ = absl::OkStatus();
  sent_through_ = accepted_through;
  stream_ = {};
  if (accepted_through < settled_through_) {
    // A power cut took batches that were not yet durable. They are pending again, and so is their fate.
    while (settled_through_ > accepted_through) {
      counts_.pending_rows += batches_[--settled_through_ - forgotten_through_]->rows;
    }
    counts_.refused_rows = std::min(counts_.refused_rows, joined.acknowledgement().refused_rows());
  }
  Settle(joined.acknowledgement());
}

void Outbox::OnAcknowledgement(const v1::Acknowledgement& acknowledgement) {
  absl::MutexLock lock(&mu_);
  Settle(acknowledgement);
}

void Outbox::OnDisconnected() {
  absl::MutexLock lock(&mu_);
  connected_ = false;
}

std::shared_ptr<const Parcel> Outbox::WaitNext() {
  absl::MutexLock lock(&mu_);
  const auto ready = [&] {
    return !end_.ok() || !connected_ || HasUnsentBatch() || HasUnsentCheckpoint() || NeedsSync() ||
           (closing_ && batches_.empty());
  };
  mu_.Await(absl::Condition(&ready));
  if (!end_.ok() || !connected_) return nullptr;
  if (HasUnsentCheckpoint() || !HasUnsentBatch()) return NextProgress();
  return batches_[sent_through_++ - forgotten_through_];
}

bool Outbox::WaitToRetry(const absl::Status& cause, absl::Duration pause) {
  absl::MutexLock lock(&mu_);
  disconnection_ = cause;
  if (absl::IsResourceExhausted(cause)) no_room_ = cause;
  const auto over = [&] { return !end_.ok() || goodbye_acknowledged_; };
  return !mu_.AwaitWithTimeout(absl::Condition(&over), pause);
}

void Outbox::End(absl::Status reason) {
  absl::MutexLock lock(&mu_);
  end_.Update(std::move(reason));
}

bool Outbox::HasUnsentBatch() const { return sent_through_ < forgotten_through_ + batches_.size(); }

bool Outbox::HasUnsentCheckpoint() const {
  return stream_.checkpoints_sent < checkpoints_.size() &&
         checkpoints_[stream_.checkpoints_sent].after_sequence <= sent_through_;
}

// One request at a time, so that a caller who keeps waiting for room does not ask with every batch.
bool Outbox::NeedsSync() const {
  return caller_waits_ && joined_ && joined_->stored() && !batches_.empty() &&
         stream_.sync_asked_through <= forgotten_through_;
}

std::shared_ptr<const Parcel> Outbox::NextProgress() {
  auto parcel = std::make_shared<Parcel>();
  v1::Progress& progress = *parcel->messages.emplace_back().mutable_progress();
  progress.set_sync(true);
  stream_.sync_asked_through = sent_through_;
  ++stream_.progress_sent;
  while (HasUnsentCheckpoint()) {
    progress.add_checkpoint_steps(checkpoints_[stream_.checkpoints_sent++].step);
    stream_.last_checkpoint_progress = stream_.progress_sent;
  }
  if (closing_ && batches_.empty()) {
    progress.set_closed(true);
    stream_.goodbye_progress = stream_.progress_sent;
  }
  return parcel;
}

absl::Status Outbox::WaitUntil(absl::FunctionRef<bool()> done) {
  caller_waits_ = true;
  const absl::Cleanup stop_waiting = [this] { caller_waits_ = false; };
  no_room_ = absl::OkStatus();
  while (end_.ok() && !done()) {
    if (!no_room_.ok()) return no_room_;
    const uint64_t before = forgotten_through_;
    const auto moved = [&] { return !end_.ok() || !no_room_.ok() || done() || forgotten_through_ != before; };
    if (!mu_.AwaitWithTimeout(absl::Condition(&moved), timeout_)) {
      std::string message = absl::StrFormat("no acknowledgement from the daemon for %s, with %s pending",
                                            absl::FormatDuration(timeout_), Counted(counts_.pending_rows, "row"));
      if (!disconnection_.ok()) absl::StrAppendFormat(&message, ": %s", disconnection_.message());
      return absl::DeadlineExceededError(message);
    }
  }
  return end_;
}

void Outbox::Settle(const v1::Acknowledgement& acknowledgement) {
  // A new stream repeats refusals that the old one may have delivered.
  for (const v1::Refusal& refusal : acknowledgement.refusals()) {
    if (refusal.sequence() > settled_through_) refusal_.Update(Describe(refusal));
  }
  if (acknowledgement.refused_rows() > counts_.refused_rows) {
    refusal_.Update(absl::UnknownError("the daemon refused a batch, and its reason was lost with the connection"));
    counts_.refused_rows = acknowledgement.refused_rows();
  }

  const uint64_t accepted_through = std::min(acknowledgement.accepted_through(), forgotten_through_ + batches_.size());
  for (; settled_through_ < accepted_through; ++settled_through_) {
    counts_.pending_rows -= batches_[settled_through_ - forgotten_through_]->rows;
  }
  counts_.accepted_rows = counts_.submitted_rows - counts_.pending_rows - counts_.refused_rows;

  for (; forgotten_through_ < std::min(acknowledgement.durable_through(), settled_through_); ++forgotten_through_) {
    bytes_ -= batches_.front()->bytes;
    batches_.pop_front();
  }
  sent_through_ = std::max(sent_through_, forgotten_through_);

  const uint64_t progress = acknowledgement.progress_count();
  if (stream_.checkpoints_sent == checkpoints_.size() && progress >= stream_.last_checkpoint_progress) {
    checkpoints_arrived_ = true;
  }
  if (stream_.goodbye_progress != 0 && progress >= stream_.goodbye_progress) goodbye_acknowledged_ = true;
}

}  // namespace recmeter::client
