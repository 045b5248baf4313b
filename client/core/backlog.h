#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <vector>

#include "absl/status/status.h"
#include "client/core/trainer/shared_state.h"
#include "recmeter/v1/batch.pb.h"

namespace recmeter::client {

// What must be known of a record to free it.
struct Held {
  explicit Held(const ring::Record& record)
      : position(record.position()),
        bytes(record.form.bytes),
        rows(record.form.rows),
        is_training(record.form.target.is_training()) {}

  ring::Position position;
  int64_t bytes;
  int64_t rows;
  bool is_training;
};

// The sender's end of the ring. What it learns goes there at once, for the sender that may replace it.
class Backlog {
 public:
  Backlog(const ring::Ring& ring, ring::Schema schema);

  const ring::Ring& ring() const { return ring_; }
  const ring::Schema& schema() const { return schema_; }
  SharedState& shared() const { return SharedState::Of(ring_); }
  ring::Position freed() const { return consumed_.freed; }
  const Claim& claim() const { return claim_; }
  const Seat& seat() const { return seat_; }

  // Whether the producer has made a newer claim.
  bool IsOutdated() const { return shared().produced.Load().generation > claim_.generation; }
  void TurnToLatestClaim();

  bool IsEmpty() const { return freed().sequence >= shared().produced.Load().last.sequence; }
  // Whether the daemon has every batch and checkpoint.
  bool IsSettled() const { return IsEmpty() && !LacksCheckpointsThrough(freed().sequence); }
  bool LacksCheckpointsThrough(uint64_t sequence) const { return !CheckpointsAfter(confirmed_step_, sequence).empty(); }
  // Those past a step that were made before the record after `sequence`.
  std::vector<Produced> CheckpointsAfter(std::optional<int64_t> step, uint64_t sequence) const;

  void NotePlace(Place place, const std::string& run_id, uint64_t attempt, uint64_t origin_attempt);
  void NoteContinuation(bool was_refused);
  void NoteLostRun();
  // Forgets what a power cut may have undone: it is sent again, and may fare differently. DATA_LOSS if the daemon lacks
  // batches that it had called durable, which then count as lost.
  absl::Status NoteJoined(const v1::Joined& joined);
  // Returns the refusals that are news.
  std::vector<absl::Status> NoteAcknowledgement(const v1::Acknowledgement& acknowledgement);
  void NoteCheckpointsConfirmed(int64_t step) { confirmed_step_ = step; }

  // The daemon's word on the claim's writer.
  uint64_t accepted_through() const { return accepted_through_; }
  uint64_t durable_through() const { return durable_through_; }
  // With those of the ring's earlier writers.
  int64_t all_refused_rows() const { return earlier_refused_rows_ + refused_rows_; }

  // Gives back the oldest record, which the daemon has made durable.
  void Free(const Held& record);
  // Gives back unsent what has landed of the records up to `sequence`. False if that is not all.
  bool Discard(uint64_t sequence);

 private:
  void ForgetAcknowledgements();
  void GiveBack(const Held& record, Tally& fate);

  const ring::Ring& ring_;
  const ring::Schema schema_;
  Claim claim_;
  Seat seat_;
  Consumed consumed_;
  uint64_t accepted_through_ = 0;
  uint64_t durable_through_ = 0;
  int64_t refused_rows_ = 0;
  int64_t earlier_refused_rows_ = 0;
  std::set<uint64_t> refused_;  // Of the records that are not free yet.
  std::optional<int64_t> confirmed_step_;
};

}  // namespace recmeter::client
