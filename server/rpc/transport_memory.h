#pragma once

#include <grpcpp/resource_quota.h>

#include <cstdint>
#include <mutex>

#include "absl/base/thread_annotations.h"

namespace recmeter::server {

// Bounds the bytes that gRPC has received and not yet handed over. Thread-safe.
//
// gRPC takes in the whole of a message, up to 4 GiB, before it compares it with the limit, and shows no progress
// meanwhile. Only its resource quota stops that: once it is spent, gRPC ends calls with RESOURCE_EXHAUSTED, of any
// connection, until enough is free. So the quota follows what callers who keep to the limit can have under way.
class TransportMemory {
 public:
  // Room for one stream of batches, for as long as it lives.
  class StreamRoom {
   public:
    explicit StreamRoom(TransportMemory& memory) : memory_(memory) { memory_.AddStreams(1); }
    StreamRoom(const StreamRoom&) = delete;
    StreamRoom& operator=(const StreamRoom&) = delete;
    ~StreamRoom() { memory_.AddStreams(-1); }

   private:
    TransportMemory& memory_;
  };

  explicit TransportMemory(int64_t message_bytes);

  // For the server's builder.
  const grpc::ResourceQuota& quota() const { return quota_; }

  // gRPC does not tell when a connection ends, so the room for them only grows.
  void MakeRoomForConnections(int64_t connections);

 private:
  void AddStreams(int64_t more);
  void Resize() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_);

  const int64_t message_bytes_;
  grpc::ResourceQuota quota_;
  std::mutex mu_;
  int64_t streams_ ABSL_GUARDED_BY(mu_) = 0;
  int64_t streams_ever_ ABSL_GUARDED_BY(mu_) = 0;
  int64_t connections_ ABSL_GUARDED_BY(mu_) = 0;
};

}  // namespace recmeter::server
