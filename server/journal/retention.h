#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "server/journal/holdings.h"
#include "server/journal/journal.h"
#include "server/worker/live_window.h"

namespace recmeter::server {

// Decides which files and checkpoints a stored run holds on to, and lets go of the rest. It keeps the checkpoints in
// `run` up to date. Used from the worker only.
class Retention {
 public:
  // What it needs of the run's other parts.
  struct Owner {
    std::function<uint64_t()> first_needed_segment;  // By an open evaluation.
    std::function<void()> rotate;                    // Begins the next segment, if it can.
    std::function<void(const std::string&)> notify;  // Tells the writers.
  };

  // All of these outlive it.
  Retention(RunProgress& run, Runtime& runtime, LiveWindow& window, Journal& journal, Owner owner)
      : run_(run), runtime_(runtime), window_(window), journal_(journal), owner_(std::move(owner)) {}

  // Follows a change to the timeline's checkpoints, or its loading.
  void NoteCheckpoints();

  // Follows the announcement of a new checkpoint, once that is written.
  void NoteAnnouncement();

  // Lets go of the files that hold nothing of use.
  void Trim();

  // Tidies the log, a file at a time: replaces those that hold little of use by extracts. Returns when to ask again.
  Time Advance(bool has_writers);

  // RESOURCE_EXHAUSTED if there is none. Waits for the disk if the batch would otherwise be refused, or if the
  // deletion of files has fallen far behind.
  absl::Status MakeRoomForBatch(int64_t bytes);

 private:
  // How long the run has not changed. Each lets go of more than the one before.
  enum class Phase : uint8_t {
    kBusy,       // Only what the window has left behind is tidied, and the rows of sealed evaluations.
    kQuiet,      // So is the window.
    kFinished,   // Its ranks have closed, so no announcement trails and the window will not move.
    kAbandoned,  // No other rank is expected either.
  };

  // What decides whether a file is worth replacing.
  struct Look {
    std::vector<int64_t> ends;
    bool is_newest = false;
    bool keeps_lifetime = false;

    bool operator==(const Look&) const = default;
  };

  bool healthy() const { return runtime_.fault().ok() && journal_.failure().ok(); }
  Phase phase() const { return run_.sequence == sequence_ ? phase_ : Phase::kBusy; }
  Claims CurrentClaims() const;
  Claims LeastClaims() const { return {.evaluations_from = owner_.first_needed_segment()}; }

  // Says whether there may be more to do.
  bool TidyOneFile();
  bool IsWorthALook(const Stretch& stretch, const Holding& holding, const Look& look) const;
  int64_t LeastSavedBytes(const Stretch& stretch) const;

  // Gives up as few checkpoints as leave room for `bytes`, or none. Says whether there is room.
  bool FreeDisk(int64_t bytes);
  // Makes `timeline` the journal's, less what `claims` do not need.
  void LetGo(Timeline timeline, const Claims& claims);
  // Saves what it can of the checkpoints that have a window now and none in `next`, and forgets the others of them.
  void SaveCheckpointsMissingFrom(const Timeline& next);
  void ForgetCheckpoints(const std::vector<Checkpoint>& lost);
  void ForgetForWantOfRoom(const std::vector<Checkpoint>& lost);
  void TellOfThinning();

  // The run takes no batch while a checkpoint is saved, so saves are earned by time and by bytes logged.
  static constexpr double kMostSaves = 128;

  RunProgress& run_;
  Runtime& runtime_;
  LiveWindow& window_;
  Journal& journal_;
  const Owner owner_;
  uint64_t told_attempt_ = 0;  // Of thinning.

  double saves_left_ = kMostSaves;
  Time saves_earned_at_ = Clock::now();
  int64_t saves_earned_bytes_ = 0;

  // As of the last Advance.
  uint64_t sequence_ = 0;
  Time changed_;
  Phase phase_ = Phase::kBusy;
  uint64_t evaluations_from_ = UINT64_MAX;

  Time tidy_at_ = kNever;
  bool has_failed_to_tidy_ = false;  // So the next load tries again.
  std::map<uint64_t, Look> looks_;   // The last at each file.
};

}  // namespace recmeter::server
