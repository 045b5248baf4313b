#pragma once

#include <optional>
#include <vector>

#include "server/run/reads.h"
#include "server/run/step_order.h"

namespace recmeter::server {

class RunState;

// Takes the messages of a run's streams to its state, and the answers back. Used from the worker thread only.
//
// Those of a job of several ranks go in order of step, and many share a revision, since each revision has a copy of
// every rank's state. Any other takes effect as it arrives.
class Intake {
 public:
  // All the references outlive it.
  Intake(RunState& state, RunProgress& progress, Roster& roster, Runtime& runtime, const Limits& limits)
      : state_(state),
        progress_(progress),
        roster_(roster),
        runtime_(runtime),
        order_(progress, roster, limits.rank_wait) {}

  // With `is_last`, nothing is queued for the run behind it.
  void Receive(StreamMessage message, bool is_last);

  // Lets one held message take effect, as StepOrder::Next picks it. False if there is none.
  bool AdmitNext(bool waits = true);

  // Shows and answers what has taken effect. It comes before any call of the state that is not for a stream's message.
  void Conclude();

  // Concludes, and returns when a held message may have its turn.
  Time EndTurn();

  // Whether held batches are waiting for the worker, rather than for a rank.
  bool is_ready() const { return is_ready_; }

  // Admits all that is held, ahead of a new attempt: a checkpoint may be among it.
  void AdmitAll();

  // Ends the streams of the ranks whose batches are held, when there is no room for the one before them.
  void DismissHeld(const absl::Status& reason);

  void NoteConnection(const Writer& writer);
  void NoteFinishing(uint64_t attempt, uint32_t rank, const Reply<Reading>& reply);
  // As recmeter.v1.RecmeterService.ReleaseBatches.
  absl::Status Release(const StepWait& wait);

  // Ends the streams of all that is held or unanswered.
  void Close(const absl::Status& reason);

 private:
  struct Outcome {
    StreamMessage message;
    std::optional<Acknowledgement> acknowledgement;
  };

  void Apply(StepOrder::Admission admission);
  // Tells the pacer whether held batches are waiting for the worker, rather than for a rank.
  void NoteReadiness(bool is_ready);

  RunState& state_;
  RunProgress& progress_;
  Roster& roster_;
  Runtime& runtime_;
  StepOrder order_;
  std::vector<Outcome> unanswered_;
  int64_t unanswered_bytes_ = 0;
  bool is_ready_ = false;
};

}  // namespace recmeter::server
