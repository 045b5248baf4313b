#pragma once

#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "absl/time/time.h"
#include "recmeter/v1/service.pb.h"
#include "recmeter/writer.h"

namespace recmeter::client {

// One batch of the wire, or a Progress.
struct Parcel {
  uint64_t sequence = 0;  // 0 for a Progress.
  int64_t rows = 0;
  int64_t bytes = 0;
  std::vector<v1::StreamBatchesRequest> messages;
};

// The batches that the daemon has not yet made its own, and all else that a writer's caller and its Sender share.
//
// Each of the caller's waits ends with the outbox's own end, when the daemon ends a stream for want of room, or after
// `timeout` without an acknowledgement.
class Outbox {
 public:
  Outbox(int64_t max_bytes, absl::Duration timeout) : max_bytes_(max_bytes), timeout_(timeout) {}

  // For the caller.

  // The daemon's latest answer to Join.
  absl::StatusOr<v1::Joined> WaitJoined();
  absl::Status WaitForRoom(int64_t bytes);
  // Sequence numbers must count up from 1.
  void Push(Parcel batch);
  // Announces a checkpoint after the batches so far.
  void PushCheckpoint(int64_t step);
  // Until every batch is durable and every checkpoint has arrived.
  absl::Status WaitEmpty();
  // The reason why it has ended, or OK. It does not wait.
  absl::Status Ended() const;
  // Has the goodbye sent once the outbox is empty.
  absl::Status WaitClosed();
  // The first refusal since the last call, or OK.
  absl::Status TakeRefusal();
  WriterCounts counts() const;

  // For the sender.

  // Starts a stream: sending goes back to the first batch that the daemon lacks.
  void OnJoined(const v1::Joined& joined);
  void OnAcknowledgement(const v1::Acknowledgement& acknowledgement);
  void OnDisconnected();
  // What to send next, or null once the stream or the outbox has ended.
  std::shared_ptr<const Parcel> WaitNext();
  // Notes why the stream ended and pauses. False if no stream should follow.
  bool WaitToRetry(const absl::Status& cause, absl::Duration pause);

  // For both. The first reason is what every later wait returns.
  void End(absl::Status reason);

 private:
  struct Checkpoint {
    uint64_t after_sequence = 0;
    int64_t step = 0;
  };

  bool HasUnsentBatch() const ABSL_SHARED_LOCKS_REQUIRED(mu_);
  bool HasUnsentCheckpoint() const ABSL_SHARED_LOCKS_REQUIRED(mu_);
  bool NeedsSync() const ABSL_SHARED_LOCKS_REQUIRED(mu_);
  std::shared_ptr<const Parcel> NextProgress() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_);
  // While it waits, the sender asks the daemon to sync.
  absl::Status WaitUntil(absl::FunctionRef<bool()> done) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_);
  void Settle(const v1::Acknowledgement& acknowledgement) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_);

  const int64_t max_bytes_;
  const absl::Duration timeout_;

  mutable absl::Mutex mu_;
  // Holds the sequence numbers from `forgotten_through_` + 1 on.
  std::deque<std::shared_ptr<const Parcel>> batches_ ABSL_GUARDED_BY(mu_);
  int64_t bytes_ ABSL_GUARDED_BY(mu_) = 0;
  uint64_t forgotten_through_ ABSL_GUARDED_BY(mu_) = 0;
  uint64_t settled_through_ ABSL_GUARDED_BY(mu_) = 0;
  uint64_t sent_through_ ABSL_GUARDED_BY(mu_) = 0;
  // The latest few. Each stream announces them again, since a power cut may have taken them.
  std::deque<Checkpoint> checkpoints_ ABSL_GUARDED_BY(mu_);
  bool caller_waits_ ABSL_GUARDED_BY(mu_) = false;

  // Of the current stream. Its Progress messages count from 1.
  struct {
    size_t checkpoints_sent = 0;
    uint64_t sync_asked_through = 0;
    uint64_t progress_sent = 0;
    uint64_t last_checkpoint_progress = 0;
    uint64_t goodbye_progress = 0;
  } stream_ ABSL_GUARDED_BY(mu_);

  bool checkpoints_arrived_ ABSL_GUARDED_BY(mu_) = true;
  WriterCounts counts_ ABSL_GUARDED_BY(mu_);
  absl::Status refusal_ ABSL_GUARDED_BY(mu_);
  std::optional<v1::Joined> joined_ ABSL_GUARDED_BY(mu_);
  bool connected_ ABSL_GUARDED_BY(mu_) = false;
  bool closing_ ABSL_GUARDED_BY(mu_) = false;
  bool goodbye_acknowledged_ ABSL_GUARDED_BY(mu_) = false;
  absl::Status disconnection_ ABSL_GUARDED_BY(mu_);
  absl::Status no_room_ ABSL_GUARDED_BY(mu_);  // Since the caller began to wait.
  absl::Status end_ ABSL_GUARDED_BY(mu_);
};

}  // namespace recmeter::client
