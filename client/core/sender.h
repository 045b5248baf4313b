#pragma once

#include <functional>
#include <memory>
#include <string>
#include <thread>

#include "absl/base/thread_annotations.h"
#include "absl/synchronization/mutex.h"
#include "client/core/connection.h"
#include "client/core/outbox.h"

namespace recmeter::client {

// Carries an outbox to the daemon on threads of its own, over one stream after another, until the outbox ends.
class Sender {
 public:
  // Both must outlive the sender.
  Sender(const Connection& connection, Outbox& outbox, v1::Join join,
         std::function<void(const std::string&)> on_notice);
  // Ends the outbox and breaks off the stream.
  ~Sender();

 private:
  using Stream = grpc::ClientReaderWriter<v1::StreamBatchesRequest, v1::StreamBatchesResponse>;

  void KeepStreaming();
  // The context of the next stream, or null once the sender is being destroyed.
  std::shared_ptr<grpc::ClientContext> NewContext();
  bool Join(Stream& stream);
  void Exchange(Stream& stream);
  void SendParcels(Stream& stream);

  const Connection& connection_;
  Outbox& outbox_;
  const std::function<void(const std::string&)> on_notice_;
  v1::Join join_;  // Used by `thread_` only.

  absl::Mutex mu_;
  std::shared_ptr<grpc::ClientContext> context_ ABSL_GUARDED_BY(mu_);
  bool stopping_ ABSL_GUARDED_BY(mu_) = false;

  std::thread thread_;
};

}  // namespace recmeter::client
