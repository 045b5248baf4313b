#pragma once

#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <set>
#include <vector>

#include "server/base/reply.h"
#include "server/model/snapshot.h"
#include "server/run/roster.h"
#include "server/run/stream.h"

namespace recmeter::server {

// A batch's place among those of its job. The ranks take turns at the updates of a step.
struct StepKey {
  int64_t step = kBeforeAnyStep;
  int64_t update = 0;
  uint32_t rank = 0;

  auto operator<=>(const StepKey&) const = default;
};

// Holds the messages of an attempt's ranks until it is their turn, so that the window does not depend on the network.
// Used from the worker thread only.
//
// Each rank's messages stay in their order. Only training rows wait: until every other rank has shown, by a batch, by
// its step or by closing, that it has none that come first. The ranks that keep a batch waiting for too long are late,
// and nobody waits for them until they have caught up. One that is late again at once, as when it sends only after the
// others' batches are in, stays late for longer each time.
class StepOrder {
 public:
  struct Admission {
    StreamMessage message;
    bool is_late = false;  // Rows that should have followed it are in already.
  };

  // It keeps Attempt::held_steps in `progress`. Both references outlive it.
  StepOrder(RunProgress& progress, Roster& roster, Duration longest_wait)
      : progress_(progress), roster_(roster), longest_wait_(longest_wait) {}

  // Says whether the current attempt's messages go through here. Once it begins, the one before must have none left.
  bool Applies();

  // The rest may be called only if that is so.

  void Add(uint32_t rank, StreamMessage message);
  // The stream of the rank's latest message, if that is still held.
  const Stream* HeldStream(uint32_t rank) const;
  // The rank's stream has lost its place, so what is held of it will be sent again.
  void NoteDismissal(uint32_t rank) { File(rank); }
  // The same, for a stream that takes its place.
  void NoteConnection(uint32_t rank, const std::shared_ptr<Stream>& stream);

  // The next message whose turn has come, which must take effect before any other call. With `waits` false, every
  // message's turn comes.
  std::optional<Admission> Next(bool waits = true);
  bool HasNext();

  // From `deadline` on, the batches of `through.rank` up to there wait for nobody.
  void Release(const StepKey& through, Time deadline);
  // A rank that waits for the others to finish an evaluation has nothing to send until it is answered.
  void NoteFinishing(uint32_t rank, const Reply<Reading>& reply) { lines_[rank].finishing = reply; }

  // Gives up on the ranks that have been waited for long enough. Returns when to call it again.
  Time Advance();

 private:
  struct Held {
    StreamMessage message;
    Duration waited_before;  // `waited_` at its arrival.
  };

  struct Line {
    std::deque<Held> messages;
    std::set<StepKey>* set = nullptr;  // The one that has `key`, if any does.
    StepKey key;
    bool is_late = false;
    std::optional<Time> caught_up_at;
    Duration least_lateness{};
    Time late_until;
    StepKey release_through;
    Time release_at = kNever;
    std::optional<Reply<Reading>> finishing;
    std::weak_ptr<Stream> stream;
    uint64_t received_through = 0;  // Of that stream.
    // The batch that it had sent last when it was first to be given up on for a key up to `excused_for`.
    uint64_t excused_through = 0;
    std::optional<StepKey> excused_for;
  };

  // Puts the rank in the set that suits its first message, or its lack of one.
  void File(uint32_t rank);
  void Move(Line& line, std::set<StepKey>* set, const StepKey& key);
  void FileLastAdmitted();
  // Nothing for a message that need not wait.
  std::optional<StepKey> KeyOf(const StreamMessage& message, const RankState& rank) const;
  // The rank has come as far as `key`, and may have caught up.
  void NotePlace(Line& line, const StepKey& key);
  bool MustWait(const StepKey& key) const;
  // Whether the rank is itself waiting for the batch of `key`.
  bool WaitsFor(uint32_t rank, const StepKey& key) const;
  // Whether batches that the rank sent in time are still on their way through the daemon. In time means before the
  // first such question about a key up to `horizon`, so a rank that is behind cannot excuse itself by sending more.
  static bool IsExcused(Line& line, const StepKey& key, const StepKey& horizon);
  // With `is_past_bound`, they have been waited for as long as any rank is. False if some are excused.
  bool GiveUpBefore(StepKey key, const StepKey& horizon, bool is_past_bound);
  void CountWait(Time now);

  RunProgress& progress_;
  Roster& roster_;
  const Duration longest_wait_;

  uint64_t attempt_ = 0;
  std::vector<Line> lines_;    // By rank. Empty if the attempt's messages need no order.
  std::set<StepKey> free_;     // The ranks whose first message need not wait.
  std::set<StepKey> held_;     // The first batches of the other ranks that have any.
  std::set<StepKey> awaited_;  // The earliest batch that may yet come, of the rest that are neither closed nor late.
  std::optional<uint32_t> last_admitted_;
  StepKey front_;  // The furthest that has been admitted.

  // Only time in which no batch could be admitted counts as waiting, so a busy daemon makes no rank late.
  Duration waited_{};
  Duration waited_at_last_giving_up_{};
  Time waiting_since_ = kNever;
  Time next_look_;

  // Where `front_` was a moment ago, and at the latest moment, `noted_at_`.
  std::optional<StepKey> earlier_front_;
  std::optional<StepKey> noted_front_;
  Time noted_at_;
};

}  // namespace recmeter::server
