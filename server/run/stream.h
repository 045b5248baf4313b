#pragma once

#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/status/status.h"
#include "server/base/counters.h"
#include "server/base/counting.h"
#include "server/model/batch.h"
#include "server/model/messages.h"

namespace recmeter::server {

class Registry;
class Run;
class Runtime;
class Stream;

// What follows a Join, on its way to the worker: a batch, a report or, with neither, the end of the stream.
struct StreamMessage {
  bool is_end() const { return !batch && !report; }
  int64_t bytes() const { return batch ? batch->storage_bytes() : 0; }

  std::shared_ptr<Stream> stream;
  std::shared_ptr<const Batch> batch;
  std::shared_ptr<const ProgressReport> report;
  absl::Status end;
};

// One writer's stream, between a transport and the run's worker. It gathers batches from their parts, delays its reads
// while the worker is behind, and merges acknowledgements while the writer is.
class Stream : public std::enable_shared_from_this<Stream> {
 public:
  // Each call starts an operation and returns without calling back. At most one read and one write are in flight, and
  // nothing follows Close.
  class Transport {
   public:
    // Ends in OnJoin, OnBatchPart, OnBatchParts, OnProgress or OnLastMessage.
    virtual void Read() = 0;
    // These end in OnWritten.
    virtual void Write(const Joined& joined) = 0;
    virtual void Write(const Acknowledgement& acknowledgement) = 0;
    // Ends in OnClosed, once the transport has made all its other calls.
    virtual void Close(const absl::Status& status) = 0;
    // The number of the writer's latest batch, if the transport can see that it has one to deliver. Otherwise 0.
    virtual uint64_t UnreadThrough() = 0;

   protected:
    ~Transport() = default;
  };

  // `transport` lives until OnClosed returns.
  Stream(Registry& registry, Transport& transport);

  void Start();

  void OnJoin(Join join);
  void OnBatchPart(BatchPart part) { OnBatchParts({&part, 1}); }
  // Those of one message. It moves from them.
  void OnBatchParts(std::span<BatchPart> parts);
  void OnProgress(const ProgressReport& report);
  // The stream ends with `status` once what came before is acknowledged.
  void OnLastMessage(const absl::Status& status);
  void OnWritten();
  void OnClosed();

  // These five are for the worker. A batch or a report gets one of the first two.
  void Answer(StreamMessage message, std::optional<Acknowledgement> acknowledgement);
  void Abandon(const StreamMessage& message, const absl::Status& reason);
  // An acknowledgement that answers no message.
  void Tell(Acknowledgement acknowledgement);
  // The next answer may be a while, so none should wait to be merged with it.
  void SendPostponed();
  // The number of the latest batch that the writer is known to have sent, if any is yet to be answered. Otherwise 0.
  uint64_t UnansweredThrough();

  // From any thread: finishes after the responses so far. The first status counts.
  void End(const absl::Status& status);

 private:
  absl::Status Gather(BatchPart part, std::vector<StreamMessage>& finished);
  void Queue(std::vector<StreamMessage> messages);
  void CountQueued(const StreamMessage& message, int64_t sign) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_);
  void ReadNext();
  void Answer(const Joined& joined);
  void Merge(Acknowledgement acknowledgement) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_);
  // Starts whatever the transport can do now.
  void Pump() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_);
  bool HasRoom() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_);

  Registry& registry_;
  const Limits& limits_;
  DaemonCounters& counters_;

  // Used by the transport's reads, which do not overlap, and then by OnClosed.
  Quota::Lease place_;
  std::shared_ptr<Run> run_;
  std::shared_ptr<Batch> gathering_;
  uint32_t source_ = 0;
  uint32_t world_size_ = 1;
  Runtime* runtime_ = nullptr;  // From the Join on.

  std::mutex mu_;
  Transport* transport_ ABSL_GUARDED_BY(mu_);  // Null once closed.
  bool may_read_ ABSL_GUARDED_BY(mu_) = false;
  bool writing_ ABSL_GUARDED_BY(mu_) = false;
  int64_t queued_messages_ ABSL_GUARDED_BY(mu_) = 0;
  uint64_t queued_through_ ABSL_GUARDED_BY(mu_) = 0;
  int64_t queued_bytes_ ABSL_GUARDED_BY(mu_) = 0;
  int64_t most_queued_bytes_ ABSL_GUARDED_BY(mu_) = limits_.stream_queue_bytes;
  // Small batches that the worker has left for the next read to free, since their memory is of the reading threads.
  std::vector<std::shared_ptr<const Batch>> spent_ ABSL_GUARDED_BY(mu_);
  int postponed_ ABSL_GUARDED_BY(mu_) = 0;  // Answers in a row that have left `unsent_` to the next.
  uint64_t progress_count_ ABSL_GUARDED_BY(mu_) = 0;
  std::optional<Acknowledgement> unsent_ ABSL_GUARDED_BY(mu_);
  std::optional<absl::Status> end_ ABSL_GUARDED_BY(mu_);
};

}  // namespace recmeter::server
