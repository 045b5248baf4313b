#include "client/core/seating.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

namespace recmeter::client {
namespace {

using Stub = Connection::Stub;

constexpr absl::Duration kOpenTimeout = absl::Seconds(60);

absl::StatusOr<v1::StartRunResponse> StartRun(RunCalls& calls, const v1::RunConfig& config, const Claim& claim,
                                              v1::StartRunRequest request) {
  *request.mutable_config() = config;
  request.set_writer_id(claim.writer_id.str());
  *request.mutable_membership() = MembershipOf(claim.member, /*attempt=*/0);
  if (claim.member.process_start != ring::Time()) {
    *request.mutable_process_age() = ToProto(absl::FromChrono(ring::Clock::now() - claim.member.process_start));
  }
  return calls.Call(&Stub::StartRun, std::move(request), kOpenTimeout);
}

bool IsAbsence(const absl::Status& status) { return absl::IsNotFound(status) || absl::IsFailedPrecondition(status); }

// A token of release 0.1.0 from before the daemon's first answer means the newest checkpoint of its step.
absl::StatusOr<uint64_t> FindAttempt(RunCalls& calls, int64_t step, uint64_t own_attempt) {
  CLIENT_ASSIGN_OR_RETURN(described, calls.Call(&Stub::DescribeRun, v1::DescribeRunRequest(), kOpenTimeout));
  uint64_t newest = 0;
  for (const auto* checkpoints : {&described.run().checkpoints(), &described.run().older_checkpoints()}) {
    for (const v1::Checkpoint& one : *checkpoints) {
      if (one.step() == step && one.attempt() != own_attempt) newest = std::max(newest, one.attempt());
    }
  }
  if (newest > 0) return newest;
  return absl::FailedPreconditionError(
      absl::StrCat("recmeterd has no checkpoint at step ", step, ": it has expired, or never arrived"));
}

}  // namespace

v1::Membership MembershipOf(const Member& member, uint64_t attempt) {
  v1::Membership membership;
  membership.set_rank(member.rank);
  membership.set_world_size(member.world_size);
  membership.set_launch_id(member.launch_id.str());
  membership.set_attempt(attempt);
  membership.set_start_stamp(member.start_stamp);
  return membership;
}

absl::StatusOr<bool> OpenByName(RunCalls& calls, const v1::RunConfig& config) {
  v1::OpenRunRequest request;
  *request.mutable_config() = config;
  request.set_for_start(true);
  CLIENT_ASSIGN_OR_RETURN(opened, calls.Call(&Stub::OpenRun, std::move(request), kOpenTimeout));
  return opened.run().conflict().empty();
}

absl::StatusOr<v1::StartRunResponse> TakePlace(RunCalls& calls, const v1::RunConfig& config, const Claim& claim,
                                               const Seat& seat) {
  v1::StartRunRequest request;
  request.set_purpose(claim.trains ? v1::PURPOSE_TRAIN : v1::PURPOSE_EVALUATE);
  request.set_run_id(seat.run_id.str());
  return StartRun(calls, config, claim, std::move(request));
}

absl::StatusOr<Continued> ContinueRun(RunCalls& calls, const v1::RunConfig& config, const Claim& claim) {
  v1::StartRunRequest request;
  request.set_purpose(v1::PURPOSE_RESUME);
  v1::CheckpointOrigin& origin = *request.mutable_origin();
  if (claim.continues == Continuation::kByToken) {
    origin.set_writer_id(claim.token.writer_id());
    if (origin.writer_id().empty()) origin.set_run_id(claim.token.run_id.str());
    origin.set_attempt(claim.token.attempt);
  }
  absl::StatusOr<v1::StartRunResponse> started = StartRun(calls, config, claim, request);
  Continued continued{.refusal = started.status()};
  if (IsAbsence(started.status()) && !claim.own_run_id.empty()) {
    origin.Clear();
    origin.set_run_id(claim.own_run_id.str());
    started = StartRun(calls, config, claim, request);
  }
  if (!started.ok() && !IsAbsence(started.status())) return started.status();
  if (!continued.refusal.ok() && config.has_spread()) {
    continued.refusal = {continued.refusal.code(),
                         absl::StrCat(continued.refusal.message(),
                                      ". A spread run resumes on the daemons that it had, listed in the same order")};
  }
  if (started.ok()) continued.place = *std::move(started);
  return continued;
}

absl::StatusOr<v1::RewindRunResponse> Rewind(RunCalls& calls, const Token& token, uint64_t origin_attempt,
                                             const v1::Joined& joined) {
  if (!joined.stored()) {
    return absl::FailedPreconditionError("recmeterd keeps no checkpoints, since it runs without --data-dir");
  }
  if (token.writer_id().empty() && !token.run_id.empty() && token.run_id.str() != joined.run_id()) {
    return absl::NotFoundError("the run that the token belongs to is lost");
  }
  CLIENT_ASSIGN_OR_RETURN(attempt,
                          origin_attempt > 0 ? origin_attempt : FindAttempt(calls, token.step, joined.attempt()));
  v1::RewindRunRequest request;
  request.set_attempt(joined.attempt());
  request.set_run_id(joined.run_id());
  request.mutable_checkpoint()->set_attempt(attempt);
  request.mutable_checkpoint()->set_step(token.step);
  request.set_rank(token.rank);
  request.set_submitted_rows(token.submitted_rows);
  return calls.Call(&Stub::RewindRun, std::move(request), absl::InfiniteDuration());
}

bool IsVerdict(const absl::Status& rewound) {
  return !(absl::IsUnavailable(rewound) || absl::IsCancelled(rewound) || absl::IsDeadlineExceeded(rewound) ||
           absl::IsResourceExhausted(rewound) || absl::IsAborted(rewound) || absl::IsUnauthenticated(rewound));
}

std::string GapsOf(const v1::RewindRunResponse& rewound, const Token& token) {
  std::vector<std::string> gaps;
  if (rewound.window_lost()) {
    gaps.emplace_back(
        "it is too old to have its window kept: the lifetime values are back, and the window begins empty");
  }
  if (rewound.missing_rows() > 0) {
    gaps.push_back(absl::StrCat(rewound.missing_rows(), " of rank ", token.rank,
                                "'s rows from before it never arrived or were refused"));
  }
  if (!rewound.short_ranks().empty()) {
    gaps.push_back("the batches of ranks [" + absl::StrJoin(rewound.short_ranks(), ", ") + "] end before it");
  }
  if (gaps.empty()) return "";
  return absl::StrCat("resumed from the checkpoint at step ", token.step, ", but ", absl::StrJoin(gaps, ", and "));
}

}  // namespace recmeter::client
