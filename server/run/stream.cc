#include "server/run/stream.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "metrics/cpu/budget.h"
#include "metrics/status_macros.h"
#include "server/run/registry.h"

namespace recmeter::server {
namespace {

// Writing an acknowledgement is a system call on the worker, so under a backlog one stands for several batches: for a
// share of those that wait, within these bounds.
constexpr int64_t kPostponedShare = 2;
constexpr int64_t kPostponedAlways = 3;
constexpr int64_t kMostPostponed = 31;

// All of a job's streams fill their queues while one rank is awaited, so they share the room of so many.
constexpr int64_t kFullQueuesPerJob = 32;
constexpr int64_t kLargestSpentBytes = 64 << 10;

absl::Status NotJoined() { return absl::InvalidArgumentError("the first message of a stream must be Join"); }

}  // namespace

Stream::Stream(Registry& registry, Transport& transport)
    : registry_(registry),
      limits_(registry.limits()),
      counters_(registry.counters()),
      place_(registry.streams()),
      transport_(&transport) {}

void Stream::Start() {
  counters_.open_streams.Add(1);
  if (!place_.Grow(1)) return End(LimitError("too many streams are open", "streams", limits_.streams));
  ReadNext();
}

void Stream::OnJoin(Join join) {
  if (run_) return OnLastMessage(absl::InvalidArgumentError("a second Join; a stream has only one"));
  absl::StatusOr<std::shared_ptr<Run>> run = registry_.Find(join.run, join.run_id);
  if (!run.ok()) return End(run.status());
  run_ = *std::move(run);
  runtime_ = &run_->runtime();
  if (join.membership) {
    source_ = SourceOf(join.membership->rank);
    world_size_ = join.membership->world_size;
  }
  const auto self = shared_from_this();
  run_->Post({.work =
                  [self, join = std::move(join)](RunState& state) {
                    absl::StatusOr<Joined> joined = state.Connect(join, self);
                    if (!joined.ok()) return self->End(joined.status());
                    self->Answer(*joined);
                  },
              .fail = [self](const absl::Status& reason) { self->End(reason); }});
  ReadNext();
}

void Stream::OnBatchParts(std::span<BatchPart> parts) {
  if (!run_) return OnLastMessage(NotJoined());
  std::vector<StreamMessage> finished;
  finished.reserve(parts.size());
  absl::Status fault;
  for (BatchPart& part : parts) {
    if (fault.ok()) fault = Gather(std::move(part), finished);
  }
  if (!finished.empty()) Queue(std::move(finished));
  fault.ok() ? ReadNext() : OnLastMessage(fault);
}

absl::Status Stream::Gather(BatchPart part, std::vector<StreamMessage>& finished) {
  if (part.sequence == 0) return absl::InvalidArgumentError("a batch has sequence number 0; they count from 1");
  if (!gathering_) gathering_ = std::make_shared<Batch>(part.sequence, limits_, registry_.split_batch_bytes());
  if (part.sequence != gathering_->sequence()) {
    return absl::InvalidArgumentError(absl::StrCat("batch ", gathering_->sequence(), " is continued by batch ",
                                                   part.sequence, "; its parts repeat its number"));
  }
  const bool last = !part.continued;
  part.view.source = source_;
  RECMETER_RETURN_IF_ERROR(gathering_->ChargeFor(part));
  gathering_->Add(std::move(part));
  if (!last) return absl::OkStatus();
  counters_.received_batches.Add(1);
  counters_.received_rows.Add(gathering_->rows());
  counters_.received_bytes.Add(gathering_->storage_bytes());
  runtime_->pacer().BatchQueued();
  finished.push_back({.stream = shared_from_this(), .batch = std::move(gathering_)});
  return absl::OkStatus();
}

void Stream::Queue(std::vector<StreamMessage> messages) {
  std::vector<std::shared_ptr<const Batch>> spent;
  {
    const std::lock_guard lock(mu_);
    for (const StreamMessage& message : messages) CountQueued(message, 1);
    if (const Batch* const batch = messages.back().batch.get()) {
      queued_through_ = batch->sequence();
      // A ring's reader would otherwise have to be woken for each batch.
      const int64_t shares = batch->is_from_ring() ? 1 : std::max<int64_t>(world_size_ / kFullQueuesPerJob, 1);
      most_queued_bytes_ = limits_.stream_queue_bytes / shares;
    }
    spent.swap(spent_);
  }
  const auto queued = std::make_shared<std::vector<StreamMessage>>(std::move(messages));
  run_->Post({.work =
                  [queued, run = run_.get()](RunState& state) {
                    for (StreamMessage& message : *queued) {
                      const bool is_last = &message == &queued->back() && !run->HasTasks();
                      state.intake().Receive(std::move(message), is_last);
                    }
                  },
              .fail =
                  [queued](const absl::Status& reason) {
                    for (const StreamMessage& message : *queued) {
                      if (message.batch) message.stream->runtime_->pacer().BatchWithdrawn();
                      message.stream->Abandon(message, reason);
                    }
                  },
              .is_for_intake = true});
}

void Stream::CountQueued(const StreamMessage& message, int64_t sign) {
  if (!message.is_end()) queued_messages_ += sign;
  if (!message.batch) return;
  queued_bytes_ += sign * message.bytes();
  runtime_->counters().queued_batches.Add(sign);
  runtime_->counters().queued_bytes.Add(sign * message.bytes());
}

void Stream::OnProgress(const ProgressReport& report) {
  if (!run_) return OnLastMessage(NotJoined());
  if (gathering_) {
    return OnLastMessage(absl::InvalidArgumentError(
        absl::StrCat("Progress between the parts of batch ", gathering_->sequence(), "; finish the batch first")));
  }
  if (report.dropped.rows < 0 || report.dropped.batches < 0) {
    return OnLastMessage(absl::InvalidArgumentError("Progress has a negative count of dropped rows or batches"));
  }
  Queue({{.stream = shared_from_this(), .report = std::make_shared<ProgressReport>(report)}});
  ReadNext();
}

void Stream::OnLastMessage(const absl::Status& status) {
  gathering_.reset();
  if (!run_) return End(status);
  Queue({{.stream = shared_from_this(), .end = status}});
  run_.reset();
}

void Stream::OnWritten() {
  const std::lock_guard lock(mu_);
  writing_ = false;
  Pump();
}

void Stream::OnClosed() {
  // The stream may have ended while its read was delayed, and the run has still to hear of that.
  OnLastMessage(absl::OkStatus());
  place_.Release();
  counters_.open_streams.Add(-1);
}

void Stream::End(const absl::Status& status) {
  const std::lock_guard lock(mu_);
  if (!end_) {
    end_ = status;
    counters_.failed_calls.Add(status.code());
  }
  Pump();
}

void Stream::ReadNext() {
  const std::lock_guard lock(mu_);
  may_read_ = true;
  Pump();
}

void Stream::Answer(const Joined& joined) {
  const std::lock_guard lock(mu_);
  if (transport_ == nullptr) return;
  writing_ = true;
  transport_->Write(joined);
}

void Stream::Answer(StreamMessage message, std::optional<Acknowledgement> acknowledgement) {
  std::vector<std::shared_ptr<const Batch>> spent;
  const std::lock_guard lock(mu_);
  CountQueued(message, -1);
  if (queued_messages_ == 0) {
    spent.swap(spent_);
  } else if (message.batch && message.batch->parts().size() == 1 && message.bytes() <= kLargestSpentBytes) {
    spent_.push_back(std::move(message.batch));
  }
  const bool of_progress = message.report != nullptr;
  if (acknowledgement) {
    progress_count_ += of_progress ? 1 : 0;
    for (const Refusal& refusal : acknowledgement->refusals) counters_.refused_batches.Add(refusal.reason.code());
    Merge(*std::move(acknowledgement));
  }
  const bool can_wait = unsent_ && unsent_->refusals.empty() && !of_progress && queued_messages_ > 0;
  const int64_t most = std::clamp(queued_messages_ / kPostponedShare, kPostponedAlways, kMostPostponed);
  postponed_ = can_wait && postponed_ < most ? postponed_ + 1 : 0;
  Pump();
}

void Stream::Abandon(const StreamMessage& message, const absl::Status& reason) {
  End(reason);
  Answer(message, std::nullopt);
}

void Stream::SendPostponed() {
  const std::lock_guard lock(mu_);
  postponed_ = 0;
  Pump();
}

uint64_t Stream::UnansweredThrough() {
  const std::lock_guard lock(mu_);
  // A read that is delayed for want of room may be waiting for the writer.
  const bool is_reading = transport_ != nullptr && !end_ && !may_read_;
  return std::max(queued_messages_ > 0 ? queued_through_ : 0, is_reading ? transport_->UnreadThrough() : 0);
}

void Stream::Tell(Acknowledgement acknowledgement) {
  const std::lock_guard lock(mu_);
  Merge(std::move(acknowledgement));
  postponed_ = 0;
  Pump();
}

void Stream::Merge(Acknowledgement acknowledgement) {
  acknowledgement.progress_count = progress_count_;
  if (unsent_) {
    for (Refusal& refusal : acknowledgement.refusals) unsent_->refusals.push_back(std::move(refusal));
    acknowledgement.refusals = std::move(unsent_->refusals);
    acknowledgement.notices.insert(acknowledgement.notices.begin(), unsent_->notices.begin(), unsent_->notices.end());
    KeepLatestNotices(acknowledgement.notices);
  }
  unsent_ = std::move(acknowledgement);
}

void Stream::Pump() {
  if (transport_ == nullptr) return;
  if (unsent_ && !writing_ && (postponed_ == 0 || end_)) {
    writing_ = true;
    transport_->Write(*unsent_);
    unsent_.reset();
  }
  if (end_) {
    if (!writing_) std::exchange(transport_, nullptr)->Close(*end_);
  } else if (may_read_ && HasRoom()) {
    may_read_ = false;
    transport_->Read();
  }
}

bool Stream::HasRoom() const {
  if (unsent_ && std::ssize(unsent_->refusals) >= limits_.unsent_refusals) return false;
  // Reading ahead must not take the memory that the batches before need.
  if (queued_bytes_ > cpu::UnpromisedBytes() / 8) return false;
  // However large one batch is, the next is read while the worker has it.
  return queued_messages_ < 2 ||
         (queued_messages_ < limits_.stream_queue_messages && queued_bytes_ < most_queued_bytes_);
}

}  // namespace recmeter::server
