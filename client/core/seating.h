#pragma once

// The calls by which a writer gets the place that it claims. Each may be repeated.

#include "client/core/run_calls.h"
#include "client/core/trainer/shared_state.h"

namespace recmeter::client {

v1::Membership MembershipOf(const Member& member, uint64_t attempt);

// Makes sure that a run has the name. Returns whether it has this configuration too.
absl::StatusOr<bool> OpenByName(RunCalls& calls, const v1::RunConfig& config);

// The first place of a start, or the same one for training.
absl::StatusOr<v1::StartRunResponse> TakePlace(RunCalls& calls, const v1::RunConfig& config, const Claim& claim,
                                               const Seat& seat);

struct Continued {
  std::optional<v1::StartRunResponse> place;
  absl::Status refusal;  // The run that was meant is not there. Any place is then in the writer's own.
};

// A place in the run that the claim continues. An error is about the connection or the attempt.
absl::StatusOr<Continued> ContinueRun(RunCalls& calls, const v1::RunConfig& config, const Claim& claim);

// Takes the run back to the token. `origin_attempt` is the token's, if it is known.
absl::StatusOr<v1::RewindRunResponse> Rewind(RunCalls& calls, const Token& token, uint64_t origin_attempt,
                                             const v1::Joined& joined);

// Whether that outcome is the daemon's last word on the checkpoint, rather than about the connection or the attempt.
bool IsVerdict(const absl::Status& rewound);

// What the run lacks after a rewind, in words. Empty if nothing.
std::string GapsOf(const v1::RewindRunResponse& rewound, const Token& token);

}  // namespace recmeter::client
