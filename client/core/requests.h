#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "client/core/daemon_watch.h"
#include "client/core/sender.h"

namespace recmeter::client {

// What every request has.
struct Asking {
  Produced produced;     // The daemon should have caught up with it first.
  ring::Time deadline;   // When to stop waiting for batches and for other ranks.
  absl::Duration grace;  // How much longer the daemon may take to work out its answer.
};

struct Computed {
  std::optional<v1::Snapshot> snapshot;  // Unset if the run that has the name is of another configuration.
  bool is_own = false;                   // It is of this rank's start, rather than of whichever run has the name.
  bool is_whole = false;                 // It has every metric, and no rank was waited for in vain.
};

// What a rank asks of the daemon besides taking its batches. Each call blocks its thread until its deadline and grace
// at most, may be repeated, and may run beside others.
class Requests {
 public:
  // No call waits for a daemon that has been unreachable or frozen for `longest_absence`. Both references outlive it.
  Requests(Sender& sender, SenderListener& listener, absl::Duration longest_absence)
      : sender_(sender),
        calls_(sender.connection(), sender.settings().run),
        watch_(sender, listener, calls_, longest_absence) {}

  // `reads` counts the rank's reads in this step, with this one.
  absl::StatusOr<Computed> Compute(const Asking& asking, const std::vector<std::string>& metrics, int64_t reads);
  // Returns the values afterwards, if they could be read.
  absl::StatusOr<Computed> Reset(const Asking& asking);
  absl::StatusOr<v1::Snapshot> FinishEvaluation(const Asking& asking, const ring::Target& target,
                                                int64_t submitted_rows, std::optional<int64_t> step);

  // Has no value if there is no answer yet. The rewind then happens once the daemon is back.
  std::optional<absl::StatusOr<v1::RewindRunResponse>> WaitForRewind(const Asking& asking);
  // Ends the stream once all is delivered. It waits for a daemon that is away only with something to give it.
  absl::Status Close(const Asking& asking, Ending ending);

  // Returns once the rank's batches are in, or the daemon knows to hold them for only half of the time that is left.
  void LimitHold(const Asking& asking, int64_t reads = 0);

  // Why a wait has been in vain.
  absl::Status NoAnswer() const;

 private:
  // The writer's place, at the moment of a call.
  struct Standing {
    bool has_own_values = false;
    uint32_t rank = 0;
    Seat seat;
    bool has_delivered = false;
  };

  // Waits for the rank's own batches, and then tries `call` until it has an answer.
  template <typename T>
  absl::StatusOr<T> Ask(const Asking& asking, const std::function<absl::StatusOr<T>(const Standing&)>& call,
                        int64_t reads = 0);
  absl::StatusOr<Computed> ReadOwn(const Asking& asking, const Standing& standing, v1::GetSnapshotRequest request,
                                   int64_t reads);

  Sender& sender_;
  RunCalls calls_;
  DaemonWatch watch_;
};

}  // namespace recmeter::client
