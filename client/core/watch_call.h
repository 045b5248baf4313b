#pragma once

#include <memory>

#include "client/core/connection.h"

namespace recmeter::client {

// The RPC behind a Watcher. It is asynchronous because only then can a read time out and leave the stream intact.
// Exactly one operation is outstanding until the call has ended.
class WatchCall {
 public:
  WatchCall(std::shared_ptr<const Connection> connection, const v1::WatchSnapshotsRequest& request);
  ~WatchCall();

  absl::StatusOr<v1::Snapshot> Next(absl::Duration timeout);
  // From any thread.
  void Cancel() { context_.TryCancel(); }

 private:
  enum class Stage : uint8_t { kStarting, kReading, kFinishing, kEnded };

  // Starts the operation that follows one that has completed.
  void Advance(bool succeeded);

  std::shared_ptr<const Connection> connection_;
  grpc::CompletionQueue queue_;
  grpc::ClientContext context_;
  Route::Trip trip_{connection_->route(), context_};
  std::unique_ptr<grpc::ClientAsyncReader<v1::WatchSnapshotsResponse>> reader_;
  v1::WatchSnapshotsResponse response_;
  grpc::Status status_;
  Stage stage_ = Stage::kStarting;
};

}  // namespace recmeter::client
