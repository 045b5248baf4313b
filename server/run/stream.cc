#include "server/run/stream.h"

#include <utility>

#include "absl/strings/str_cat.h"
#include "server/run/registry.h"

namespace recmeter::server {
namespace {

// Writing an acknowledgement is a system call on the worker, so under a backlog one stands for several batches.
constexpr int kMostPostponed = 3;

absl::Status NotJoined() { return absl::InvalidArgumentError("the first message of a stream must be Join"); }

void CountQueued(Runtime& runtime, int64_t batches, int64_t bytes) {
  runtime.counters().queued_batches.Add(batches);
  runtime.counters().queued_bytes.Add(bytes);
}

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
  if (join.membership) source_ = SourceOf(join.membership->rank);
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

void Stream::OnBatchPart(BatchPart part) {
  if (!run_) return OnLastMessage(NotJoined());
  if (part.sequence == 0) {
    return OnLastMessage(absl::InvalidArgumentError("a batch has sequence number 0; they count from 1"));
  }
  if (!gathering_) gathering_ = std::make_shared<Batch>(part.sequence, limits_, registry_.split_batch_bytes());
  if (part.sequence != gathering_->sequence()) {
    return OnLastMessage(absl::InvalidArgumentError(absl::StrCat(
        "batch ", gathering_->sequence(), " is continued by batch ", part.sequence, "; its parts repeat its number")));
  }
  const bool last = !part.continued;
  part.view.source = source_;
  gathering_->Add(std::move(part));
  if (last) QueueBatch(std::move(gathering_));
  ReadNext();
}

void Stream::QueueBatch(std::shared_ptr<Batch> batch) {
  const int64_t bytes = batch->storage_bytes();
  Charge(bytes);
  counters_.received_batches.Add(1);
  counters_.received_rows.Add(batch->rows());
  counters_.received_bytes.Add(bytes);
  Runtime* const runtime = &run_->runtime();
  runtime->pacer().BatchQueued();
  CountQueued(*runtime, 1, bytes);
  const auto self = shared_from_this();
  run_->Post({.work =
                  [self, run = run_.get(), runtime, bytes, batch = std::move(batch)](RunState& state) {
                    CountQueued(*runtime, -1, -bytes);
                    std::optional<Acknowledgement> acknowledgement = state.Ingest(*self, *batch);
                    // With no batch left to join this one, the device can work while the answer is written.
                    const bool launches = acknowledgement && !batch->is_from_ring() && !run->HasTasks();
                    if (launches && state.healthy()) state.Launch().IgnoreError();
                    self->Answer(std::move(acknowledgement), bytes, /*of_progress=*/false);
                    runtime->pacer().BatchDone(Clock::now());
                  },
              .fail =
                  [self, runtime, bytes](const absl::Status& reason) {
                    CountQueued(*runtime, -1, -bytes);
                    runtime->pacer().BatchWithdrawn();
                    self->End(reason);
                  }});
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
  Charge(0);
  const auto self = shared_from_this();
  run_->Post(
      {.work = [self, report](RunState& state) { self->Answer(state.Report(*self, report), 0, /*of_progress=*/true); },
       .fail = [self](const absl::Status& reason) { self->End(reason); }});
  ReadNext();
}

void Stream::OnLastMessage(const absl::Status& status) {
  gathering_.reset();
  if (!run_) return End(status);
  const auto self = shared_from_this();
  std::exchange(run_, nullptr)
      ->Post({.work = [self, status](RunState& state) { state.Disconnect(self, status); },
              .fail = [self](const absl::Status& reason) { self->End(reason); }});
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

void Stream::Charge(int64_t bytes) {
  const std::lock_guard lock(mu_);
  ++queued_messages_;
  queued_bytes_ += bytes;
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

void Stream::Answer(std::optional<Acknowledgement> acknowledgement, int64_t bytes, bool of_progress) {
  const std::lock_guard lock(mu_);
  --queued_messages_;
  queued_bytes_ -= bytes;
  if (acknowledgement) {
    progress_count_ += of_progress ? 1 : 0;
    for (const Refusal& refusal : acknowledgement->refusals) counters_.refused_batches.Add(refusal.reason.code());
    Merge(*std::move(acknowledgement));
  }
  const bool can_wait = unsent_ && unsent_->refusals.empty() && !of_progress && queued_messages_ > 0;
  postponed_ = can_wait && postponed_ < kMostPostponed ? postponed_ + 1 : 0;
  Pump();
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
  // However large one batch is, the next is read while the worker has it.
  return queued_messages_ < 2 ||
         (queued_messages_ < limits_.stream_queue_messages && queued_bytes_ < limits_.stream_queue_bytes);
}

}  // namespace recmeter::server
