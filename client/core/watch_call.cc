#include "client/core/watch_call.h"

#include <optional>
#include <utility>

#include "absl/strings/str_cat.h"

namespace recmeter::client {

WatchCall::WatchCall(std::shared_ptr<const Connection> connection, const v1::WatchSnapshotsRequest& request)
    : connection_(std::move(connection)) {
  connection_->Label(request.run(), context_);
  reader_ = trip_.stub().AsyncWatchSnapshots(&context_, request, &queue_, this);
}

WatchCall::~WatchCall() {
  context_.TryCancel();
  void* tag = nullptr;
  bool succeeded = false;
  while (stage_ != Stage::kEnded && queue_.Next(&tag, &succeeded)) Advance(succeeded);
  queue_.Shutdown();
  queue_.Next(&tag, &succeeded);
}

absl::StatusOr<v1::Snapshot> WatchCall::Next(absl::Duration timeout) {
  const auto deadline = absl::ToChronoTime(absl::Now() + timeout);
  while (stage_ != Stage::kEnded) {
    void* tag = nullptr;
    bool succeeded = false;
    if (queue_.AsyncNext(&tag, &succeeded, deadline) != grpc::CompletionQueue::GOT_EVENT) {
      return absl::DeadlineExceededError(absl::StrCat("no new snapshot within ", absl::FormatDuration(timeout)));
    }
    std::optional<v1::Snapshot> snapshot;
    if (stage_ == Stage::kReading && succeeded) snapshot = std::move(*response_.mutable_snapshot());
    Advance(succeeded);
    if (snapshot) return *std::move(snapshot);
  }
  return status_.ok() ? absl::UnavailableError("the daemon ended the watch")
                      : connection_->Translate(trip_.Outcome(status_));
}

void WatchCall::Advance(bool succeeded) {
  if (stage_ == Stage::kFinishing) {
    stage_ = Stage::kEnded;
  } else if (succeeded) {
    stage_ = Stage::kReading;
    reader_->Read(&response_, this);
  } else {
    stage_ = Stage::kFinishing;
    reader_->Finish(&status_, this);
  }
}

Watcher::Watcher(std::unique_ptr<WatchCall> call) : call_(std::move(call)) {}
Watcher::Watcher(Watcher&& other) noexcept = default;
Watcher& Watcher::operator=(Watcher&& other) noexcept = default;
Watcher::~Watcher() = default;

absl::StatusOr<v1::Snapshot> Watcher::Next(absl::Duration timeout) { return call_->Next(timeout); }

}  // namespace recmeter::client
