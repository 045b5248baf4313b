#include "client/core/requests.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "client/core/release.h"
#include "client/core/seating.h"

namespace recmeter::client {
namespace {

using Stub = Connection::Stub;

// A daemon that is back needs no longer to show it.
constexpr ring::Duration kMoment = std::chrono::milliseconds(100);
// Batches that are in by then need no call to release them.
constexpr ring::Duration kShortHold = std::chrono::milliseconds(20);

// After these the sender reconnects or gives up, which decides the request's fate.
bool IsWorthRepeating(const absl::Status& failure) {
  return absl::IsUnavailable(failure) || absl::IsNotFound(failure) || absl::IsCancelled(failure) ||
         absl::IsAborted(failure);
}

}  // namespace

template <typename T>
absl::StatusOr<T> Requests::Ask(const Asking& asking, const std::function<absl::StatusOr<T>(const Standing&)>& call,
                                int64_t reads) {
  SenderMonitor& monitor = sender_.monitor();
  const Produced& produced = asking.produced;
  const DaemonWatch::Waiting waiting(watch_);
  const auto has_delivered = [&](const SenderState& state) {
    return state.IsReady(produced) && (!state.session || state.session->HasDelivered(produced));
  };
  const auto is_long_gone = [&](const SenderState& state) { return watch_.IsLongGone(state); };
  monitor.Change([&](SenderState& state) { state.backlog.shared().Hurry(produced.last.sequence); });
  while (true) {
    if (!monitor.WaitUntil(ring::Clock::now() + kMoment, std::not_fn(is_long_gone))) return NoAnswer();
    LimitHold(asking, reads);
    std::optional<Standing> standing;
    uint64_t streams = 0;
    monitor.WaitUntil(asking.deadline, [&](const SenderState& state) {
      streams = state.streams;
      standing.reset();
      if (is_long_gone(state)) return true;
      if (!state.IsReady(produced)) return state.IsShutOut(produced);
      standing = {.has_own_values = state.backlog.claim().has_own_values(),
                  .rank = state.backlog.claim().member.rank,
                  .seat = state.backlog.seat(),
                  .has_delivered = has_delivered(state)};
      return standing->has_delivered;
    });
    if (!standing) return NoAnswer();
    absl::StatusOr<T> answer = call(*standing);
    if (!IsWorthRepeating(answer.status())) return answer;
    if (ring::Clock::now() >= asking.deadline) return absl::IsCancelled(answer.status()) ? NoAnswer() : answer.status();
    // A call may also fail by itself, with the stream unharmed.
    monitor.WaitUntil(ring::Clock::now() + kMoment, [&](const SenderState& state) { return state.streams != streams; });
  }
}

absl::StatusOr<Computed> Requests::Compute(const Asking& asking, const std::vector<std::string>& metrics,
                                           int64_t reads) {
  const auto read_values = [&](const Standing& standing) -> absl::StatusOr<Computed> {
    v1::GetSnapshotRequest request;
    request.mutable_metrics()->Add(metrics.begin(), metrics.end());
    if (standing.has_own_values) return ReadOwn(asking, standing, std::move(request), reads);
    CLIENT_ASSIGN_OR_RETURN(fits, OpenByName(calls_, sender_.settings().config));
    if (!fits) request.clear_metrics();  // It is read all the same, in case it is damaged.
    CLIENT_ASSIGN_OR_RETURN(read, calls_.Call(&Stub::GetSnapshot, request, TimeUntil(asking.deadline) + asking.grace));
    if (!fits) return Computed();
    return Computed{.snapshot = std::move(*read.mutable_snapshot()), .is_whole = metrics.empty()};
  };
  return Ask<Computed>(asking, read_values, reads);
}

absl::StatusOr<Computed> Requests::ReadOwn(const Asking& asking, const Standing& standing,
                                           v1::GetSnapshotRequest request, int64_t reads) {
  const absl::Duration left = TimeUntil(asking.deadline);
  request.set_run_id(standing.seat.run_id.str());
  if (asking.produced.has_step) {
    v1::StepWait& wait = *request.mutable_wait();
    wait.set_step(asking.produced.step);
    wait.set_updates(asking.produced.step_updates);
    wait.set_reads(reads);
    wait.set_attempt(standing.seat.attempt);
    *wait.mutable_timeout() = ToProto(left);
    if (standing.has_delivered) wait.set_rank(standing.rank);
  }
  CLIENT_ASSIGN_OR_RETURN(read, calls_.Call(&Stub::GetSnapshot, request, left + asking.grace));
  v1::Snapshot& snapshot = *read.mutable_snapshot();
  auto& missing = *snapshot.mutable_missing_ranks();
  if (!standing.has_delivered && std::ranges::count(missing, standing.rank) == 0) {
    missing.Add(standing.rank);
    std::sort(missing.begin(), missing.end());
    snapshot.set_incomplete(true);
  }
  const bool is_whole = request.metrics().empty() && missing.empty();
  return Computed{.snapshot = std::move(snapshot), .is_own = true, .is_whole = is_whole};
}

absl::StatusOr<Computed> Requests::Reset(const Asking& asking) {
  return Ask<Computed>(asking, [&](const Standing& standing) -> absl::StatusOr<Computed> {
    CLIENT_ASSIGN_OR_RETURN(before, ReadOwn(asking, standing, {}, /*reads=*/0));
    if (before.snapshot && !before.is_whole) {
      return absl::DeadlineExceededError(absl::StrFormat("ranks [%s] have not reached step %d",
                                                         absl::StrJoin(before.snapshot->missing_ranks(), ", "),
                                                         asking.produced.step));
    }
    v1::ResetRunRequest reset;
    reset.set_run_id(standing.seat.run_id.str());
    CLIENT_RETURN_IF_ERROR(calls_.Call(&Stub::ResetRun, reset, TimeUntil(asking.deadline) + asking.grace / 2).status());
    return ReadOwn({.deadline = ring::Clock::now(), .grace = asking.grace / 2}, standing, {}, 0).value_or(Computed());
  });
}

absl::StatusOr<v1::Snapshot> Requests::FinishEvaluation(const Asking& asking, const ring::Target& target,
                                                        int64_t submitted_rows, std::optional<int64_t> step) {
  return Ask<v1::Snapshot>(asking, [&](const Standing& standing) -> absl::StatusOr<v1::Snapshot> {
    const absl::Duration left = TimeUntil(asking.deadline);
    v1::FinishEvaluationRequest request;
    request.set_run_id(standing.seat.run_id.str());
    request.mutable_evaluation()->set_attempt(standing.seat.attempt);
    request.mutable_evaluation()->set_name(target.name);
    request.mutable_evaluation()->set_ordinal(target.ordinal);
    request.set_rank(standing.rank);
    request.set_submitted_rows(submitted_rows);
    if (step) request.set_step(*step);
    *request.mutable_timeout() = ToProto(left);
    CLIENT_ASSIGN_OR_RETURN(sealed, calls_.Call(&Stub::FinishEvaluation, std::move(request), left + asking.grace));
    return std::move(*sealed.mutable_snapshot());
  });
}

std::optional<absl::StatusOr<v1::RewindRunResponse>> Requests::WaitForRewind(const Asking& asking) {
  std::optional<absl::StatusOr<v1::RewindRunResponse>> outcome;
  sender_.monitor().WaitUntil(asking.deadline, [&](const SenderState& state) {
    if (state.Serves(asking.produced)) outcome = state.continued;
    if (!outcome && state.HasGivenUp(asking.produced)) outcome = state.problem;
    return outcome || state.IsShutOut(asking.produced);
  });
  return outcome;
}

absl::Status Requests::Close(const Asking& asking, Ending ending) {
  sender_.monitor().Change([&](SenderState& state) {
    state.backlog.shared().Hurry(asking.produced.last.sequence);
    state.ending = ending;
  });
  LimitHold(asking);
  const bool is_done = sender_.monitor().WaitUntil(asking.deadline, [&](const SenderState& state) {
    if (!state.Serves(asking.produced) || state.session) return false;
    if (state.gave_up) return state.backlog.IsEmpty();
    return state.is_open || state.has_ended || (!state.problem.ok() && state.backlog.IsSettled());
  });
  return is_done ? absl::OkStatus() : NoAnswer();
}

void Requests::LimitHold(const Asking& asking, int64_t reads) {
  const SenderMonitor& monitor = sender_.monitor();
  const Produced& produced = asking.produced;
  const auto is_pointless = [&](const SenderState& state) {
    return !MayBeHeld(state, produced) || state.IsShutOut(produced) || watch_.IsLongGone(state);
  };
  monitor.WaitUntil(asking.deadline,
                    [&](const SenderState& state) { return is_pointless(state) || state.IsReady(produced); });
  const ring::Time now = ring::Clock::now();
  if (monitor.WaitUntil(now + std::min(kShortHold, (asking.deadline - now) / 4), is_pointless)) return;
  ReleaseBatches(calls_, monitor, produced, TimeUntil(asking.deadline) / 2, asking.deadline, reads);
}

absl::Status Requests::NoAnswer() const {
  absl::Status problem = sender_.monitor().Read([](const SenderState& state) { return state.problem; });
  problem.Update(absl::DeadlineExceededError(
      absl::StrFormat("recmeterd at %s did not answer in time", Printable(calls_.connection().options().address))));
  // It is the run that was refused, and not the request.
  return absl::IsInvalidArgument(problem) ? absl::FailedPreconditionError(problem.message()) : problem;
}

}  // namespace recmeter::client
