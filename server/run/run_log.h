#pragma once

#include <cstdint>
#include <functional>
#include <span>

#include "absl/status/status.h"
#include "server/journal/journal.h"
#include "server/journal/residence.h"
#include "server/journal/retention.h"
#include "server/run/evaluations.h"
#include "server/run/roster.h"
#include "server/worker/live_window.h"

namespace recmeter::server {

// Begins the segments of a run's journal, each with the whole state of the run's parts, and gives the parts that state
// back after a restart. Used from the worker thread only.
class RunLog {
 public:
  // All of these outlive it.
  struct Parts {
    RunProgress& progress;
    Runtime& runtime;
    Journal& journal;
    Roster& roster;
    LiveWindow& window;
    Evaluations& evaluations;
    Residence& residence;
  };

  // `show_changes` makes all that is logged the run's latest revision.
  RunLog(const Parts& parts, std::function<void()> show_changes);

  // A stored run starts with one of these. Load follows SegmentLog::Recover, and leaves the window closed.
  absl::Status Begin() { return BeginSegment(parts_.journal.timeline()); }
  absl::Status Load(uint64_t oldest_segment);

  // These go on in the next segment, if the run is stored and they can.
  void Rotate() { Rotate(/*can_wait=*/false); }
  void RotateIfFull();

  // Says whether any of these checkpoints is news. Then the journal's checkpoints have to be logged.
  bool Keep(uint64_t attempt, std::span<const int64_t> steps);

  // As RewindRun.
  absl::Status Rewind(const RewindRequest& request);

  Retention& retention() { return retention_; }

 private:
  Record WholeState() const;
  absl::Status Restore(const Record& record);
  absl::Status BeginSegment(Timeline timeline, bool can_wait = false);
  void Rotate(bool can_wait);

  const Parts parts_;
  const std::function<void()> show_changes_;
  Retention retention_;
};

}  // namespace recmeter::server
