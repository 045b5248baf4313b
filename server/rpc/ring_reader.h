#pragma once

#include <future>
#include <memory>

#include "metrics/engine.h"
#include "server/rpc/mapped_ring.h"
#include "server/rpc/snapshot_encoder.h"
#include "server/run/run.h"
#include "server/run/stream.h"

namespace recmeter::server {

// Takes a writer's batches and questions from its ring, for a stream of that writer. Used from one thread, which is not
// the run's worker.
class RingReader {
 public:
  // `asker` has the writer's attempt and rank.
  RingReader(std::shared_ptr<MappedRing> mapped, std::shared_ptr<Run> run, const StepWait& asker,
             SnapshotEncoder& encoder);
  RingReader(const RingReader&) = delete;
  RingReader& operator=(const RingReader&) = delete;
  ~RingReader();

  // Reads on from there, up to the next record that waits for news.
  absl::Status ReadFrom(ring::Position position);

  ring::Bell& bell() const { return ring_.header().news; }

  // Finds out what follows. The next two say what it found.
  void LookAhead();
  // Whether it is the turn of a message that the writer sent after that record.
  bool HasPassed(uint64_t sequence) const { return !is_reading_ || position_.sequence >= sequence; }
  bool HasBatch() const { return next_ == Next::kLanded; }
  // What it reads on from, unless it waits for news.
  std::optional<ring::Position> position() const { return is_reading_ ? std::optional(position_) : std::nullopt; }

  absl::StatusOr<BatchPart> TakeBatch();

  // Has the run answer the writer's question, once the batches before it have been passed on, and hands the
  // answer over.
  void PassQuestionOn();

  // Returns when the bell has rung since `seen`, or it is time to look again.
  void Wait(uint32_t seen);

 private:
  enum class Next : uint8_t { kNone, kLanding, kLanded };

  void NameGpuOnce();
  void PinOnce(const BatchPart& part);

  const std::shared_ptr<MappedRing> mapped_;
  const ring::Ring& ring_;
  const std::shared_ptr<Run> run_;
  const StepWait asker_;
  SnapshotEncoder& encoder_;
  ring::Position position_;
  bool is_reading_ = false;  // Otherwise it waits for news.
  Next next_ = Next::kNone;
  uint64_t let_through_ = 0;
  Time last_work_ = Clock::now();
  Time spin_until_;
  uint64_t question_seen_ = 0;
  uint64_t question_passed_on_ = 0;
  std::future<std::optional<Reading>> reading_;  // For that one, unless the worker has answered it by itself.
  bool has_named_gpu_ = false;
  bool has_tried_to_pin_ = false;
  std::unique_ptr<Pin> pin_;  // The worker's.
};

}  // namespace recmeter::server
