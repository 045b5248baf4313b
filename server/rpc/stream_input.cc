#include "server/rpc/stream_input.h"

#include <algorithm>
#include <thread>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "metrics/status_macros.h"
#include "server/rpc/codec.h"

namespace recmeter::server {
namespace {

// So that the limit on the rings' bytes bounds their threads too.
constexpr int64_t kLeastChargeBytes = 16 << 20;

constexpr int kMostBatchesInList = 64;
// The batches of a larger list are copied out of it, or one that is charged for little could keep all of it alive.
constexpr int64_t kLargestSharedList = 1 << 20;

// The record that a message comes after.
uint64_t PlaceOf(const v1::StreamBatchesRequest& request) {
  if (request.has_progress()) return request.progress().after_sequence();
  const v1::Batch& first = request.batch_list().batches().empty() ? request.batch() : request.batch_list().batches(0);
  return std::max<uint64_t>(first.sequence(), 1) - 1;
}

}  // namespace

Rings::~Rings() {
  std::unique_lock lock(mu_);
  ended_.wait(lock, [&] { return threads_ == 0; });
}

void Rings::StartThread(std::function<void()> work) {
  const std::lock_guard lock(mu_);
  ++threads_;
  std::thread([this, work = std::move(work)]() mutable {
    std::exchange(work, nullptr)();
    const std::lock_guard last(mu_);
    --threads_;
    ended_.notify_all();
  }).detach();
}

void StreamInput::Read() {
  const std::lock_guard lock(mu_);
  if (!has_thread_) return start_read_();
  may_deliver_ = true;
  if (is_held_back_) WakeThread();
}

uint64_t StreamInput::UnreadThrough() {
  const std::lock_guard lock(mu_);
  if (!position_) return 0;
  const uint64_t published = mapped_->ring().header().published;
  return published > position_->sequence && mapped_->ring().HasLandedAfter(*position_) ? published : 0;
}

void StreamInput::OnJoined(const Joined& joined, v1::Joined& out) {
  const std::lock_guard lock(mu_);
  const v1::RingOffer& offer = join_.ring_offer();
  if (offer.bytes() <= 0 || offer.host() != ring::HostId()) return;
  auto lease = std::make_unique<Quota::Lease>(rings_.bytes());
  if (!lease->Grow(std::max(offer.bytes(), kLeastChargeBytes))) return;
  absl::StatusOr<std::unique_ptr<ring::Door>> door = ring::Door::Open();
  if (!door.ok()) return;
  joined_ = joined;
  lease_ = std::move(lease);
  door_ = *std::move(door);
  out.mutable_ring_door()->set_socket(door_->socket());
  out.mutable_ring_door()->set_ticket(door_->ticket());
}

void StreamInput::OnClosing() {
  const std::lock_guard lock(mu_);
  is_closing_ = true;
  WakeThread();
}

void StreamInput::OnMessage(std::shared_ptr<Message> message, bool is_last) {
  const Arrival arrival{.message = std::move(message), .is_last = is_last};
  const v1::StreamBatchesRequest& request = arrival.message->message;
  std::unique_lock lock(mu_);
  if (!has_thread_ && (is_last || !request.progress().has_read_ring_from())) {
    if (request.has_join() && join_.run().empty()) join_ = request.join();
    lock.unlock();
    return Deliver(arrival);
  }
  if (!has_thread_ && !door_) {
    lock.unlock();
    return stream_->OnLastMessage(
        absl::InvalidArgumentError("Progress has read_ring_from, but the stream has no door"));
  }
  waiting_ = arrival;
  WakeThread();
  if (!std::exchange(has_thread_, true)) rings_.StartThread([self = shared_from_this()] { self->Work(); });
}

void StreamInput::WakeThread() {
  if (mapped_) mapped_->ring().header().news.Ring();
}

void StreamInput::OnClosed() {
  std::unique_lock lock(mu_);
  is_closed_ = true;
  if (has_thread_) return closed_.notify_one();
  lock.unlock();
  stream_->OnClosed();
}

void StreamInput::Deliver(const Arrival& arrival) {
  const std::shared_ptr<Message>& received = arrival.message;
  const v1::StreamBatchesRequest* const request = &received->message;
  if (arrival.is_last) {
    stream_->OnLastMessage(received->status);
  } else if (request->has_batch()) {
    DeliverParts(received, {&request->batch()});
  } else if (request->has_batch_list()) {
    const auto& batches = request->batch_list().batches();
    DeliverParts(received, {batches.pointer_begin(), batches.pointer_end()});
  } else if (request->has_progress()) {
    stream_->OnProgress(Decode(request->progress()));
  } else if (request->has_join()) {
    stream_->OnJoin(Decode(request->join()));
  } else {
    stream_->OnLastMessage(absl::InvalidArgumentError("a message holds none of Join, Batch, BatchList and Progress"));
  }
}

void StreamInput::DeliverParts(const std::shared_ptr<Message>& received, const std::vector<const v1::Batch*>& batches) {
  const int64_t count = std::ssize(batches);
  if (count == 0 || count > kMostBatchesInList) {
    return stream_->OnLastMessage(absl::InvalidArgumentError(
        absl::StrCat("a BatchList has ", count, " batches; it needs 1 to ", kMostBatchesInList)));
  }
  std::vector<BatchPart> parts;
  parts.reserve(count);
  if (count > 1 && received->wire_bytes > kLargestSharedList) {
    for (const v1::Batch* batch : batches) parts.push_back(DecodeBatch(std::make_shared<const v1::Batch>(*batch)));
    return stream_->OnBatchParts(parts);
  }
  int64_t bytes = 0;
  for (const v1::Batch* batch : batches) bytes += parts.emplace_back(DecodeBatch({received, batch})).storage_bytes;
  // A column that the message gives twice keeps the room of the longer one.
  parts.back().storage_bytes += std::max<int64_t>(received->wire_bytes - bytes, 0);
  stream_->OnBatchParts(parts);
}

void StreamInput::Work() {
  if (const absl::Status fault = ReadRing(); !fault.ok()) stream_->OnLastMessage(fault);
  std::unique_lock lock(mu_);
  position_.reset();
  closed_.wait(lock, [&] { return is_closed_; });
  lock.unlock();
  stream_->OnClosed();
}

absl::Status StreamInput::ReadRing() {
  std::unique_lock lock(mu_);
  std::unique_ptr<ring::Door> door = std::move(door_);
  MappedRing::Terms terms{.bytes = join_.ring_offer().bytes(),
                          .logs = joined_.stored,
                          .limits = registry_.limits(),
                          .split_batch_bytes = registry_.split_batch_bytes(),
                          .lease = std::move(lease_)};
  StepWait asker{.attempt = joined_.attempt};
  if (join_.has_membership()) asker.rank = join_.membership().rank();
  const std::string name = join_.run();
  const std::string id = joined_.run_id;
  lock.unlock();  // Closing a descriptor that the writer has chosen may block.
  RECMETER_ASSIGN_OR_RETURN(const std::shared_ptr<Run> run, registry_.Find(name, id));
  RECMETER_ASSIGN_OR_RETURN(const int file, door->TakeFile());
  door.reset();
  const auto mapped = MappedRing::Open(file, *run->snapshots().Now()->progress().schema, std::move(terms));
  if (!mapped.ok()) return absl::UnavailableError(mapped.status().message());  // The writer may try without it.
  lock.lock();
  mapped_ = *mapped;
  lock.unlock();
  RingReader reader(*mapped, run, asker, rings_.encoder());
  return Feed(reader);
}

absl::Status StreamInput::Feed(RingReader& reader) {
  while (true) {
    const uint32_t seen = reader.bell().count();
    reader.LookAhead();
    std::unique_lock lock(mu_);
    if (is_closing_) return absl::OkStatus();
    position_ = reader.position();
    // A message waits only for the batches before it, so no flood of those starves it.
    std::optional<Arrival> arrival;
    if (may_deliver_ && waiting_ && (waiting_->is_last || reader.HasPassed(PlaceOf(waiting_->message->message)))) {
      arrival.swap(waiting_);
      if (!arrival->is_last) start_read_();
    }
    const bool delivers = arrival || (may_deliver_ && reader.HasBatch());
    is_held_back_ = !may_deliver_;
    if (delivers) may_deliver_ = false;
    lock.unlock();
    absl::Status fault = !delivers ? absl::OkStatus() : arrival ? Deliver(*arrival, reader) : DeliverBatch(reader);
    if (!fault.ok() || (arrival && arrival->is_last)) return fault;
    reader.PassQuestionOn();
    if (!delivers) reader.Wait(seen);
  }
}

absl::Status StreamInput::Deliver(const Arrival& arrival, RingReader& reader) {
  if (const v1::Progress& progress = arrival.message->message.progress(); progress.has_read_ring_from()) {
    RECMETER_RETURN_IF_ERROR(
        reader.ReadFrom({.sequence = progress.after_sequence(), .end = progress.read_ring_from()}));
  }
  Deliver(arrival);
  return absl::OkStatus();
}

absl::Status StreamInput::DeliverBatch(RingReader& reader) {
  RECMETER_ASSIGN_OR_RETURN(BatchPart part, reader.TakeBatch());
  stream_->OnBatchPart(std::move(part));
  return absl::OkStatus();
}

}  // namespace recmeter::server
