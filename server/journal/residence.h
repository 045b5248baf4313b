#pragma once

#include "server/journal/journal.h"
#include "server/worker/live_window.h"

namespace recmeter::server {

// Moves a run's window into the engine when it is needed and out when it is not. It comes back from the log or, without
// a data folder, from where it was parked. Used from the worker thread only.
class Residence {
 public:
  // All of these outlive it. `folder` is null without a data folder.
  Residence(const RunProgress& run, Runtime& runtime, const SnapshotCache& snapshots, LiveWindow& window,
            Journal& journal, const DataFolder* folder)
      : run_(run), runtime_(runtime), snapshots_(snapshots), window_(window), journal_(journal), folder_(folder) {}

  void NoteUse() { last_use_ = Clock::now(); }

  // Opens the window if it is closed. That is a use.
  absl::Status Wake();

  // Opens it from the log, for a caller that has marked the run as being recovered.
  absl::Status Rebuild();

  // Gives the window's memory back, and says whether it could.
  bool Sleep();

  // Does so once the window has been unused for `stay`, unless that is zero. Returns when to ask again.
  Time SleepAfter(Duration stay);

 private:
  const RunProgress& run_;
  Runtime& runtime_;
  const SnapshotCache& snapshots_;
  LiveWindow& window_;
  Journal& journal_;
  const DataFolder* const folder_;
  Time last_use_ = Clock::now();
};

}  // namespace recmeter::server
