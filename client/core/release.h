#pragma once

// A daemon holds a rank's batches back while slower ranks have yet to send theirs. This is how a rank ends that.

#include <thread>

#include "client/core/run_calls.h"
#include "client/core/sender_state.h"

namespace recmeter::client {

// Whether the daemon may be holding back any of what the writer had done by then.
bool MayBeHeld(const SenderState& state, const Produced& produced);

// Has the daemon hold those batches for `patience` at most. It waits for the answer until `deadline`, and a failure
// leaves the daemon's own bound in force. `reads` is as in recmeter.v1.StepWait.
void ReleaseBatches(RunCalls& calls, const SenderMonitor& monitor, const Produced& produced, absl::Duration patience,
                    ring::Time deadline, int64_t reads = 0);

// For as long as it exists, it releases a writer's batches whenever they fill half of the ring, so that none is dropped
// for another rank's sake. It has a thread, since the sender's may be stuck in a write just then.
class OverflowGuard {
 public:
  // The references outlive it.
  OverflowGuard(const RunCalls& calls, const SenderMonitor& monitor, const ring::Ring& ring);
  ~OverflowGuard();

 private:
  void Work();

  RunCalls calls_;
  const SenderMonitor& monitor_;
  const ring::Ring& ring_;
  std::thread thread_;
};

}  // namespace recmeter::client
