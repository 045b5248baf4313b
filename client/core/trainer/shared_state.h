#pragma once

// What a writer's Producer and its Sender tell each other. It lies in the ring, so a sender may be replaced at any
// time.

#include <array>
#include <atomic>
#include <cstdint>
#include <span>

#include "absl/time/clock.h"
#include "client/core/trainer/shared_value.h"
#include "client/core/trainer/token.h"
#include "proto/ring/ring.h"

namespace recmeter::client {

using WriterId = ShortText<32>;
using LaunchId = ShortText<1024>;

// Of training batches. Evaluations count their own rows.
struct Tally {
  void Add(int64_t batch_rows) {
    ++batches;
    rows += batch_rows;
  }
  Tally operator+(const Tally& other) const { return {batches + other.batches, rows + other.rows}; }
  Tally operator-(const Tally& other) const { return {batches - other.batches, rows - other.rows}; }

  int64_t batches = 0;
  int64_t rows = 0;
};

// How far the writer has come.
struct Produced {
  Tally submitted() const { return queued + dropped; }

  uint64_t generation = 0;  // That of the claim under which it came so far.
  ring::Position last;
  bool has_step = false;
  int64_t step = 0;
  int64_t step_updates = 0;
  Tally queued;
  Tally dropped;
  uint64_t dropped_after = 0;  // The record that the latest drop followed.
  bool has_news = false;       // Since the last record, there has been something that the sender must tell first.
};

// How far the writer had come at each of its latest checkpoints, oldest first.
struct Checkpoints {
  std::span<const Produced> all() const { return std::span(kept).first(count); }

  size_t count = 0;
  std::array<Produced, 16> kept;
};

// A writer's part in its job.
struct Member {
  static absl::StatusOr<Member> Create(uint32_t rank, uint32_t world_size, const std::string& launch_id,
                                       ring::Time process_start, absl::Time opened = absl::Now());

  uint32_t rank = 0;
  uint32_t world_size = 0;  // 0 for a writer that only adds rows.
  LaunchId launch_id;
  ring::Time process_start;  // Zero if no other start can have this launch id.
  uint64_t start_stamp = 0;  // As in recmeter.v1.Membership.
};

enum class Continuation : uint8_t { kNone, kByName, kByToken };

// The place that the writer wants. It claims one only once it has a use for it, since that use decides whether its
// start takes the run's name.
struct Claim {
  // A lone process that only evaluates reads the run that has the name instead.
  bool has_own_values() const { return trains || continues != Continuation::kNone || member.world_size > 1; }

  uint64_t generation = 0;  // Counts the claims. 0 means none yet.
  WriterId writer_id;
  Produced began;  // Records and drops up to here are an earlier writer's.
  Member member;
  bool trains = false;
  Continuation continues = Continuation::kNone;
  uint64_t continued_in = 0;  // The generation that asked for it.
  Token token;
  ring::Time rewind_deadline;  // When the caller stops waiting for the rewind.
  // The run to go on with if the token's is not there, or the run of a writer that only adds rows.
  RunId own_run_id;
};

// What has become of the records. Those up to `freed` may be overwritten.
struct Consumed {
  ring::Position freed;
  Tally acknowledged;
  Tally refused;  // A part of those.
  Tally discarded;
};

enum class Place : uint8_t { kNone, kEvaluating, kTraining };

// What the daemon has given the writer.
struct Seat {
  WriterId writer_id;
  Place place = Place::kNone;
  RunId run_id;
  uint64_t attempt = 0;
  uint64_t origin_attempt = 0;  // That of the claim's token, if the daemon knew it.
  bool keeps_nothing = false;   // The daemon is known to have no data folder.
  Tally lost;                   // What the daemon had acknowledged and no longer has.
  uint64_t settled = 0;         // The latest Claim::continued_in that has had its answer.
  bool was_refused = false;     // That answer.
};

// The batches and rows of the claim's writer that its run will never have.
inline Tally Missing(const Produced& produced, const Claim& claim, const Seat& seat) {
  return produced.dropped - claim.began.dropped + seat.lost;
}

struct SharedState {
  static SharedState& Of(const ring::Ring& ring) { return *reinterpret_cast<SharedState*>(ring.header().writers_part); }

  // An empty one until the sender has turned to this claim's writer.
  Seat SeatOf(const Claim& wanted) const {
    const Seat given = seat.Load();
    return given.writer_id == wanted.writer_id ? given : Seat{.writer_id = wanted.writer_id};
  }

  int64_t usual_end() const { return ring::kFirstOffset + ring::InPages(usual_bytes); }

  // Somebody waits for the records up to this one, so their sync should not wait for its interval.
  void Hurry(uint64_t sequence) {
    uint64_t asked = hurry_through;
    while (asked < sequence && !hurry_through.compare_exchange_weak(asked, sequence)) {
    }
  }

  // The producer stores these. A claim comes before the `produced` of its generation.
  SharedValue<Claim> claim;
  SharedValue<Produced> produced;
  SharedValue<Checkpoints> checkpoints;
  std::atomic<int64_t> usual_bytes;  // The part of the ring that is used unless one record is larger.

  // The sender stores these.
  SharedValue<Consumed> consumed;
  SharedValue<Seat> seat;
  ring::Bell room;
  std::atomic<bool> is_mapped;  // The daemon reads the ring by itself.

  std::atomic<uint64_t> hurry_through;
};

static_assert(sizeof(SharedState) <= ring::kWritersBytes);

}  // namespace recmeter::client
