#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "server/journal/journal.h"
#include "server/worker/live_window.h"

namespace recmeter::server {

// Decides which segments and checkpoints a stored run holds on to, and lets go of the rest. It keeps the checkpoints in
// `run` up to date. Used from the worker thread only.
class Retention {
 public:
  // What it needs of the run's other parts.
  struct Owner {
    std::function<uint64_t()> first_needed_segment;  // By anything but the window and the checkpoints.
    std::function<void()> rotate;                    // Begins the next segment, if it can.
    std::function<void(const std::string&)> notify;  // Tells the writers.
  };

  // All of these outlive it.
  Retention(RunProgress& run, Runtime& runtime, LiveWindow& window, Journal& journal, Owner owner)
      : run_(run), runtime_(runtime), window_(window), journal_(journal), owner_(std::move(owner)) {}

  // Follows the loading of the journal.
  void NoteLoad();
  // Follows the end of a segment that had entries.
  void NoteBorder() { slowest_at_previous_border_ = std::exchange(slowest_at_border_, run_.Slowest()); }
  // Follows a change to the timeline's checkpoints.
  void NoteCheckpoints();

  // Follows the announcement of a new checkpoint, once that is written.
  void NoteAnnouncement();

  void Trim();

  // RESOURCE_EXHAUSTED if there is none. Waits for the disk only if the batch would otherwise be refused.
  absl::Status MakeRoomForBatch(int64_t bytes);

 private:
  bool healthy() const { return runtime_.fault().ok() && journal_.failure().ok(); }

  // Lets go of as few segments and checkpoints as leave room for `bytes`, or of none. Says whether there is room.
  bool FreeDisk(int64_t bytes);
  // Saves what it can of the checkpoints that need the segments before `segment`, and lets go of those.
  void DropBefore(uint64_t segment);
  void ForgetCheckpoints(const std::vector<Checkpoint>& lost);
  void ForgetForWantOfRoom(const std::vector<Checkpoint>& lost);
  void TellOfThinning();

  RunProgress& run_;
  Runtime& runtime_;
  LiveWindow& window_;
  Journal& journal_;
  const Owner owner_;
  Checkpoint slowest_at_border_;
  Checkpoint slowest_at_previous_border_;
  uint64_t told_attempt_ = 0;  // Of thinning.
};

}  // namespace recmeter::server
