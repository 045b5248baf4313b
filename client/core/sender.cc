#include "client/core/sender.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_format.h"

namespace recmeter::client {
namespace {

constexpr absl::Duration kFirstPause = absl::Milliseconds(10);
constexpr absl::Duration kLongestPause = absl::Seconds(1);

// Whether a stream ended because of the way to the daemon, or its stopping, rather than by its decision.
bool IsInterruption(const absl::Status& status) {
  return status.ok() || absl::IsUnavailable(status) || absl::IsCancelled(status) || absl::IsUnknown(status) ||
         absl::IsDeadlineExceeded(status);
}

absl::Status RunLost(const std::string& run) {
  return absl::NotFoundError(absl::StrFormat(
      "run %s is lost, with the rows sent to it: it was deleted, or the daemon restarted without it", Quoted(run)));
}

}  // namespace

Sender::Sender(const Connection& connection, Outbox& outbox, v1::Join join,
               std::function<void(const std::string&)> on_notice)
    : connection_(connection),
      outbox_(outbox),
      on_notice_(std::move(on_notice)),
      join_(std::move(join)),
      thread_([this] { KeepStreaming(); }) {}

Sender::~Sender() {
  outbox_.End(absl::FailedPreconditionError("the writer is closed"));
  {
    absl::MutexLock lock(&mu_);
    stopping_ = true;
    if (context_) context_->TryCancel();
  }
  thread_.join();
}

void Sender::KeepStreaming() {
  absl::Duration pause = kFirstPause;
  while (const std::shared_ptr<grpc::ClientContext> context = NewContext()) {
    const absl::Time start = absl::Now();
    const std::unique_ptr<Stream> stream = connection_.stub().StreamBatches(context.get());
    if (Join(*stream)) Exchange(*stream);
    const absl::Status status = connection_.Translate(stream->Finish());
    // A full daemon has not settled the batch, and may have room later.
    if (!IsInterruption(status) && !absl::IsResourceExhausted(status)) {
      outbox_.End(absl::IsNotFound(status) ? RunLost(join_.run()) : status);
      return;
    }
    pause = absl::Now() - start > kLongestPause ? kFirstPause : std::min(2 * pause, kLongestPause);
    if (!outbox_.WaitToRetry(status, pause)) return;
  }
}

std::shared_ptr<grpc::ClientContext> Sender::NewContext() {
  auto context = std::make_shared<grpc::ClientContext>();
  connection_.Label(join_.run(), *context);
  context->set_wait_for_ready(true);
  absl::MutexLock lock(&mu_);
  if (stopping_) return nullptr;
  context_ = context;
  return context;
}

bool Sender::Join(Stream& stream) {
  v1::StreamBatchesRequest request;
  *request.mutable_join() = join_;
  stream.Write(request);  // If it fails, so does the read.
  v1::StreamBatchesResponse response;
  if (!stream.Read(&response)) return false;
  if (join_.has_membership()) join_.mutable_membership()->set_attempt(response.joined().attempt());
  for (const std::string& notice : response.joined().acknowledgement().notices()) on_notice_(notice);
  outbox_.OnJoined(response.joined());
  return true;
}

void Sender::Exchange(Stream& stream) {
  std::thread receiver([&] {
    v1::StreamBatchesResponse response;
    while (stream.Read(&response)) {
      for (const std::string& notice : response.acknowledgement().notices()) on_notice_(notice);
      outbox_.OnAcknowledgement(response.acknowledgement());
    }
    outbox_.OnDisconnected();
  });
  SendParcels(stream);
  stream.WritesDone();
  receiver.join();
}

void Sender::SendParcels(Stream& stream) {
  while (const std::shared_ptr<const Parcel> parcel = outbox_.WaitNext()) {
    for (const v1::StreamBatchesRequest& message : parcel->messages) {
      if (!stream.Write(message)) return;
    }
    if (parcel->messages.back().progress().closed()) return;
  }
}

}  // namespace recmeter::client
