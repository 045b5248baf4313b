#pragma once

#include <condition_variable>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "proto/ring/door.h"
#include "recmeter/v1/service.pb.h"
#include "server/rpc/received.h"
#include "server/rpc/ring_reader.h"
#include "server/run/registry.h"
#include "server/run/stream.h"

namespace recmeter::server {

// What the rings of all streams share. Its destructor waits for their threads, which end with their streams.
class Rings {
 public:
  Rings(const Limits& limits, SnapshotEncoder& encoder) : bytes_(limits.ring_bytes), encoder_(encoder) {}
  ~Rings();

  Quota& bytes() { return bytes_; }
  SnapshotEncoder& encoder() { return encoder_; }
  void StartThread(std::function<void()> work);

 private:
  Quota bytes_;
  SnapshotEncoder& encoder_;
  std::mutex mu_;
  std::condition_variable ended_;
  int threads_ ABSL_GUARDED_BY(mu_) = 0;
};

// Feeds a Stream. At first that is with the writer's messages, as they arrive. Once the writer has handed its ring
// over, a thread feeds it the ring's batches, with each message in its place among them.
class StreamInput : public std::enable_shared_from_this<StreamInput> {
 public:
  using Message = Received<v1::StreamBatchesRequest>;

  // `start_read` asks the transport for a message. It is not called after OnClosing.
  StreamInput(Registry& registry, Rings& rings, std::shared_ptr<Stream> stream, std::function<void()> start_read)
      : registry_(registry), rings_(rings), stream_(std::move(stream)), start_read_(std::move(start_read)) {}

  // These four are for the Stream::Transport, and do not call the stream.
  void Read();
  uint64_t UnreadThrough();
  // Opens a door if the writer has offered a ring that there is room for.
  void OnJoined(const Joined& joined, v1::Joined& out);
  void OnClosing();

  // With `is_last`, the writer has no more, or the message's status says what was wrong with it.
  void OnMessage(std::shared_ptr<Message> message, bool is_last);
  // Once the transport has made all its other calls.
  void OnClosed();

 private:
  struct Arrival {
    std::shared_ptr<Message> message;
    bool is_last = false;
  };

  void Deliver(const Arrival& arrival);
  void DeliverParts(const std::shared_ptr<Message>& received, const std::vector<const v1::Batch*>& batches);
  void WakeThread() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_);
  // These are for the thread.
  void Work();
  absl::Status ReadRing();
  absl::Status Feed(RingReader& reader);
  absl::Status Deliver(const Arrival& arrival, RingReader& reader);
  absl::Status DeliverBatch(RingReader& reader);

  Registry& registry_;
  Rings& rings_;
  const std::shared_ptr<Stream> stream_;
  const std::function<void()> start_read_;

  std::mutex mu_;
  std::condition_variable closed_;
  v1::Join join_ ABSL_GUARDED_BY(mu_);
  Joined joined_ ABSL_GUARDED_BY(mu_);
  std::unique_ptr<Quota::Lease> lease_ ABSL_GUARDED_BY(mu_);
  std::unique_ptr<ring::Door> door_ ABSL_GUARDED_BY(mu_);
  std::shared_ptr<MappedRing> mapped_ ABSL_GUARDED_BY(mu_);
  std::optional<ring::Position> position_ ABSL_GUARDED_BY(mu_);  // The reader's, at its last look.
  bool has_thread_ ABSL_GUARDED_BY(mu_) = false;
  std::optional<Arrival> waiting_ ABSL_GUARDED_BY(mu_);
  bool may_deliver_ ABSL_GUARDED_BY(mu_) = true;
  bool is_held_back_ ABSL_GUARDED_BY(mu_) = false;  // The thread waits for that.
  bool is_closing_ ABSL_GUARDED_BY(mu_) = false;
  bool is_closed_ ABSL_GUARDED_BY(mu_) = false;
};

}  // namespace recmeter::server
