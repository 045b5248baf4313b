#pragma once

#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <string_view>

#include "absl/status/statusor.h"
#include "client/core/trainer/shared_state.h"

namespace recmeter::client {

struct Update {
  std::optional<int64_t> step;  // Unset means one more than before. A lower one than before is held at that.
  bool is_whole = true;         // False for each piece of an update but the last.
};

// The writer's end of a ring: the path of every batch. Any thread may call it, but from Reserve until Publish no other
// may reserve.
class Producer {
 public:
  // It returns to the ring's start after `usual_bytes`, and whenever the ring is empty, so a ring that keeps up touches
  // little memory. A larger record needs an empty ring, and at most `most_bytes`.
  static absl::StatusOr<std::unique_ptr<Producer>> Create(ring::Schema schema, int64_t usual_bytes, int64_t most_bytes);

  ring::Ring& ring() const { return *ring_; }
  const ring::Schema& schema() const { return schema_; }
  SharedState& state() const { return SharedState::Of(*ring_); }

  // Where to put the next record's columns, unless the ring is too full. Nothing has changed until Publish.
  std::optional<int64_t> Reserve(const ring::Form& form) const;
  // With `landed` false, a GPU has yet to write the columns and to mark them. These two return the batch's step.
  int64_t Publish(int64_t offset, const ring::Form& form, const Update& update, bool landed);
  int64_t Drop(const ring::Form& form, const Update& update);

  // Waits for the sender to free something, or for a signal. False if more waiting is in vain: the deadline has passed,
  // now or in an earlier wait since the ring last moved, so that one outage costs one timeout.
  bool WaitForRoom(const ring::Form& form, ring::Time deadline);
  // Spins, as CUDA's own waits do, since a GPU can wake nobody. False if a record up to `sequence` has yet to land.
  bool WaitUntilLanded(uint64_t sequence, ring::Time deadline);

  // The run's values once every rank has reached this one's step, from a daemon that reads the ring. Empty if they must
  // be asked for through the sender. From one thread at a time, and valid until its next call.
  std::string_view AskDaemon(int64_t reads, ring::Time deadline);

  // Counts as acknowledged too what such values have covered, since they may overtake the acknowledgements.
  Consumed consumed() const;

  // Changes what Publish and Drop change, between two of their calls.
  template <typename Change>
  void Amend(const Change& change) {
    const std::lock_guard lock(mu_);
    Produced produced = state().produced.Load();
    change(produced);
    state().produced.Store(produced);
  }

 private:
  Producer(ring::Schema schema, std::unique_ptr<ring::Ring> ring)
      : schema_(std::move(schema)), ring_(std::move(ring)) {}

  std::optional<int64_t> FindRoom(int64_t bytes) const;

  const ring::Schema schema_;
  const std::unique_ptr<ring::Ring> ring_;
  std::mutex mu_;
  int64_t unannounced_bytes_ = 0;
  ring::Position landed_;  // The records up to here are known to have landed.
  std::atomic<int64_t> stalled_at_ = -1;
  SharedValue<Tally> covered_{};
};

}  // namespace recmeter::client
