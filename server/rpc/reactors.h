#pragma once

// The state of each call in flight. None holds a thread while it waits, and each deletes itself when gRPC is done.

#include <grpcpp/support/server_callback.h>

#include <algorithm>
#include <memory>
#include <mutex>
#include <optional>
#include <type_traits>
#include <utility>

#include "absl/base/thread_annotations.h"
#include "server/access/grpc_status.h"
#include "server/rpc/codec.h"
#include "server/rpc/received.h"
#include "server/rpc/snapshot_encoder.h"
#include "server/rpc/stream_input.h"
#include "server/rpc/transport_memory.h"
#include "server/run/registry.h"
#include "server/run/stream.h"

namespace recmeter::server {

// The status with which a call is finished.
inline grpc::Status Counted(const absl::Status& status, Registry& registry) {
  registry.counters().failed_calls.Add(status.code());
  return ToGrpc(status);
}

// A call with one response, which `encode` fills in from the T that is sent to reply(). It may return a status.
template <typename T>
class UnaryReactor final : public grpc::ServerUnaryReactor {
 public:
  template <typename Encoder>
  UnaryReactor(Registry& registry, Encoder encode)
      : reply_([this, &registry, encode](const absl::StatusOr<T>& result) {
          if (!result.ok()) return Finish(Counted(result.status(), registry));
          if constexpr (std::is_void_v<std::invoke_result_t<Encoder, const T&>>) {
            encode(*result);
            Finish(grpc::Status::OK);
          } else {
            Finish(Counted(encode(*result), registry));
          }
        }) {}

  const Reply<T>& reply() const { return reply_; }

  void OnCancel() override { reply_.Send(absl::CancelledError()); }
  void OnDone() override { delete this; }

 private:
  const Reply<T> reply_;
};

// A call whose response is the snapshot that is sent to reply(), with all its ranks.
class SnapshotReactor final : public grpc::ServerUnaryReactor {
 public:
  SnapshotReactor(Registry& registry, SnapshotEncoder& encoder, grpc::ByteBuffer* response)
      : reply_(encoder.OffWorker([this, &registry, &encoder, response](const absl::StatusOr<Reading>& reading) {
          if (!reading.ok()) return Finish(Counted(reading.status(), registry));
          *response = encoder.Response(*reading, {.all = true});
          Finish(grpc::Status::OK);
        })) {}

  const Reply<Reading>& reply() const { return reply_; }

  void OnCancel() override { reply_.Send(absl::CancelledError()); }
  void OnDone() override { delete this; }

 private:
  const Reply<Reading> reply_;
};

class BatchReactor final
    : public grpc::ServerBidiReactor<Received<v1::StreamBatchesRequest>, v1::StreamBatchesResponse>,
      private Stream::Transport {
 public:
  BatchReactor(Registry& registry, TransportMemory& memory, Rings& rings)
      : room_(memory),
        limits_(registry.limits()),
        stream_(std::make_shared<Stream>(registry, static_cast<Transport&>(*this))),
        input_(std::make_shared<StreamInput>(registry, rings, stream_, [this] {
          request_ = std::make_shared<StreamInput::Message>();
          StartRead(request_.get());
        })) {
    stream_->Start();
  }

  void OnReadDone(bool ok) override {
    const bool is_last = !ok || !request_->status.ok();
    input_->OnMessage(std::move(request_), is_last);
  }

  void OnWriteDone(bool ok) override {
    if (!ok) stream_->End(absl::CancelledError());
    stream_->OnWritten();
  }

  void OnCancel() override { stream_->End(absl::CancelledError()); }

  void OnDone() override {
    input_->OnClosed();
    delete this;
  }

 private:
  void Read() override { input_->Read(); }
  uint64_t UnreadThrough() override { return input_->UnreadThrough(); }

  void Write(const Joined& joined) override {
    Encode(joined, limits_, *response_.mutable_joined());
    input_->OnJoined(joined, *response_.mutable_joined());
    StartWrite(&response_);
  }

  void Write(const Acknowledgement& acknowledgement) override {
    response_.mutable_acknowledgement()->Clear();
    Encode(acknowledgement, *response_.mutable_acknowledgement());
    StartWrite(&response_);
  }

  void Close(const absl::Status& status) override {
    input_->OnClosing();
    Finish(ToGrpc(status));
  }

  const TransportMemory::StreamRoom room_;
  const Limits& limits_;
  std::shared_ptr<StreamInput::Message> request_;
  v1::StreamBatchesResponse response_;
  const std::shared_ptr<Stream> stream_;
  const std::shared_ptr<StreamInput> input_;
};

// Asks for the next snapshot only once the last is written, so a slow reader skips snapshots.
class WatchReactor final : public grpc::ServerWriteReactor<grpc::ByteBuffer> {
 public:
  WatchReactor(Registry& registry, SnapshotEncoder& encoder, const v1::WatchSnapshotsRequest& request)
      : registry_(registry),
        encoder_(encoder),
        followed_name_(request.run_id().empty() ? request.run() : ""),
        ranks_{.all = request.list_ranks(), .own = request.has_rank() ? std::optional(request.rank()) : std::nullopt} {
    const absl::StatusOr<Duration> interval = DecodeInterval(request);
    absl::StatusOr<std::shared_ptr<Run>> run = registry.Find(request.run(), request.run_id());
    if (!run.ok() || !interval.ok()) {
      Finish(Counted(run.ok() ? interval.status() : run.status(), registry));
      return;
    }
    run_ = *std::move(run);
    interval_ = *interval;
    next_.wanted.assign(request.metrics().begin(), request.metrics().end());
    ReadNext();
  }

  void OnWriteDone(bool ok) override {
    if (!ok) return Finish(grpc::Status::CANCELLED);
    ReadNext();
  }

  void OnCancel() override {
    std::unique_lock lock(mu_);
    cancelled_ = true;
    const std::optional<Reply<Reading>> reply = reply_;
    lock.unlock();
    if (reply) reply->Send(absl::CancelledError());
  }

  void OnDone() override { delete this; }

 private:
  static constexpr Duration kOldestSnapshot = std::chrono::seconds(1);

  void ReadNext() {
    const Reply<Reading> reply = encoder_.OffWorker([this](const absl::StatusOr<Reading>& reading) { Send(reading); });
    std::unique_lock lock(mu_);
    reply_ = reply;
    const bool cancelled = cancelled_;
    lock.unlock();
    if (cancelled) return reply.Send(absl::CancelledError());
    run_->Read(next_, reply);
  }

  void Send(const absl::StatusOr<Reading>& reading) {
    if (!followed_name_.empty() && (reading.ok() || absl::IsNotFound(reading.status()))) {
      absl::StatusOr<std::shared_ptr<Run>> holder = registry_.Find(followed_name_);
      if (!holder.ok()) return Finish(Counted(reading.ok() ? holder.status() : reading.status(), registry_));
      if (*holder != run_) {
        run_ = *std::move(holder);
        next_ = {.wanted = std::move(next_.wanted)};
        return ReadNext();
      }
    }
    if (!reading.ok()) return Finish(Counted(reading.status(), registry_));
    next_.max_age = std::min(interval_, kOldestSnapshot);
    next_.change_wait = {.after_sequence = reading->snapshot.progress().sequence,
                         .not_before = Clock::now() + interval_};
    response_ = encoder_.Response(*reading, ranks_);
    StartWrite(&response_);
  }

  Registry& registry_;
  SnapshotEncoder& encoder_;
  const std::string followed_name_;  // Empty if the watch stays with one run.
  const WantedRanks ranks_;
  std::shared_ptr<Run> run_;
  Duration interval_{};
  ReadRequest next_;
  grpc::ByteBuffer response_;

  std::mutex mu_;
  std::optional<Reply<Reading>> reply_ ABSL_GUARDED_BY(mu_);
  bool cancelled_ ABSL_GUARDED_BY(mu_) = false;
};

}  // namespace recmeter::server
