#pragma once

#include <memory>

#include "server/model/run_progress.h"
#include "server/model/step_observer.h"

namespace recmeter::server {

// Told when a run's past stops being true, before the caller is answered. All calls but the last come on the run's
// worker and should be brief. Every snapshot from before the change has a lower sequence number than `after`.
class RunObserver {
 public:
  // The run has been created, or loaded from its log. Gives what is to follow its rows from here on, or null.
  virtual std::shared_ptr<StepObserver> OnOpen(const RunProgress& run) = 0;
  virtual void OnReset(const RunProgress& after) = 0;
  // What came after `checkpoint` in the attempts before `after`'s is gone.
  virtual void OnRewind(const RunProgress& after, const Checkpoint& checkpoint) = 0;
  virtual void OnDelete(const RunIdentity& run) = 0;

 protected:
  ~RunObserver() = default;
};

}  // namespace recmeter::server
