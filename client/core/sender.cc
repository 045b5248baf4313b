#include "client/core/sender.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "client/core/outbox.h"
#include "client/core/record_parts.h"
#include "client/core/release.h"
#include "client/core/seating.h"
#include "proto/ring/door.h"

namespace recmeter::client {
namespace {

constexpr absl::Duration kPause = absl::Milliseconds(100);
constexpr absl::Duration kPauseAfterRefusal = absl::Seconds(2);
// From a daemon that is merely behind.
constexpr ring::Duration kLongestAnswer = std::chrono::seconds(1);

// These last until whoever runs the daemon repairs them.
bool NeedsRepair(const absl::Status& failure) {
  return absl::IsUnauthenticated(failure) || absl::IsPermissionDenied(failure) || absl::IsDataLoss(failure);
}

bool IsPermanent(const absl::Status& failure) {
  return absl::IsAborted(failure) || absl::IsFailedPrecondition(failure) || absl::IsInvalidArgument(failure) ||
         absl::IsOutOfRange(failure) || absl::IsUnimplemented(failure);
}

}  // namespace

Sender::Sender(const Connection& connection, const ring::Ring& ring, SenderSettings settings, SenderListener& listener)
    : ring_(ring),
      settings_(std::move(settings)),
      listener_(listener),
      calls_(connection, settings_.run),
      monitor_(ring, settings_.schema) {
  SharedState::Of(ring_).is_mapped = false;
  thread_ = std::thread([this] { Work(); });
}

Sender::~Sender() {
  calls_.Cancel(/*for_good=*/true);
  ring_.header().news.Ring();
  thread_.join();
}

void Sender::NameSegments(const std::string& input, const std::map<int64_t, std::string>& names) {
  monitor_.Change([&](SenderState& state) {
    for (const auto& [value, name] : names) state.names.Add(input, value, name);
  });
}

void Sender::Work() {
  while (!calls_.is_closed()) {
    Claim claim;
    monitor_.ChangeAsSender([&](SenderState& state) {
      // A refused run tries again, so that an earlier job's values do not pass for this one's.
      state.backlog.TurnToLatestClaim();
      claim = state.backlog.claim();
      if (state.backlog.seat().settled != claim.continued_in) state.continued.reset();
      if (state.gave_up) state.problem = absl::OkStatus();
      state.is_open = state.gave_up = false;
    });
    WaitFor([&](SenderState& state) { return state.backlog.Discard(claim.began.last.sequence); });
    for (bool gave_up = false; !MustTurn();) {
      if (gave_up) {
        // Nothing will ever be accepted, so keep the ring from filling and blocking the writer.
        WaitFor([&](SenderState& state) {
          const Produced produced = state.backlog.shared().produced.Load();
          if (settings_.outlasts_failures && state.Serves(produced)) state.backlog.Discard(produced.last.sequence);
          return false;
        });
        break;
      }
      const absl::Status failure = claim.generation == 0 ? StayOpen() : Connect(claim);
      if (MustTurn()) break;
      absl::Duration pause;
      monitor_.ChangeAsSender([&](SenderState& state) {
        ++state.streams;
        pause = failure.ok() ? kPause : NoteFailure(state, failure);
        gave_up = state.gave_up || state.has_ended;
      });
      if (!gave_up) Pause(pause);
    }
  }
}

bool Sender::MustTurn() const {
  return calls_.is_closed() || monitor_.Read([](const SenderState& state) { return state.backlog.IsOutdated(); });
}

void Sender::WaitFor(const std::function<bool(SenderState&)>& done, ring::Time deadline) {
  while (true) {
    const uint32_t seen = ring_.header().news.count();
    bool is_done = false;
    bool awaits_landing = false;
    monitor_.ChangeAsSender([&](SenderState& state) {
      is_done = done(state);
      awaits_landing = !state.backlog.IsEmpty() && !ring_.HasLandedAfter(state.backlog.freed());
    });
    if (is_done || MustTurn() || ring::Clock::now() >= deadline) return;
    ring_.header().news.Wait(seen, awaits_landing ? std::min(deadline, ring::Clock::now() + ring::kDoze) : deadline);
  }
}

void Sender::Pause(absl::Duration pause) {
  const ring::Time end = TimeAfter(pause);
  // A channel that has failed gets on with reconnecting only while somebody waits for it.
  if (connection().route().WaitForRecovery(kPause) && connection().route().IsConnected()) return;
  WaitFor([](const SenderState&) { return false; }, end);
}

absl::Status Sender::StayOpen() {
  CLIENT_RETURN_IF_ERROR(OpenByName(calls_, settings_.config).status());
  monitor_.ChangeAsSender([](SenderState& state) {
    state.is_open = true;
    state.problem = absl::OkStatus();
  });
  listener_.OnConnected(0, "");
  WaitFor([](const SenderState&) { return false; });
  return absl::OkStatus();
}

absl::Status Sender::Connect(const Claim& claim) {
  CLIENT_RETURN_IF_ERROR(TakeSeat(claim));
  const Seat seat = monitor_.Read([](const SenderState& state) { return state.backlog.seat(); });
  v1::StreamBatchesRequest request;
  v1::Join& join = *request.mutable_join();
  join.set_run(settings_.run);
  join.set_run_id(seat.run_id.str());
  join.set_writer_id(claim.writer_id.str());
  if (claim.member.world_size > 0) *join.mutable_membership() = MembershipOf(claim.member, seat.attempt);
  if (offers_ring_) {
    join.mutable_ring_offer()->set_host(ring::HostId());
    join.mutable_ring_offer()->set_bytes(SharedState::Of(ring_).usual_end());
  }
  return calls_.WithContext([&](grpc::ClientContext& context) {
    connection().Label(settings_.run, context);
    const Route::Trip trip(connection().route(), context);
    const std::unique_ptr<Stream> stream = trip.stub().StreamBatches(&context);
    stream->Write(request);  // If it fails, so does the read.
    absl::Status fault;
    if (v1::StreamBatchesResponse response; stream->Read(&response)) {
      fault = Begin(claim, response.joined());
      if (fault.ok()) fault = Exchange(*stream, context, response.joined());
      if (!fault.ok()) context.TryCancel();
    }
    fault.Update(connection().Translate(trip.Outcome(stream->Finish())));
    monitor_.ChangeAsSender([&](SenderState& state) {
      if (!state.session) return;
      const Produced produced = state.backlog.shared().produced.Load();
      state.has_ended = state.ending != Ending::kNotYet && state.backlog.IsEmpty() && state.Serves(produced) &&
                        state.session->HasDelivered(produced);
      if (state.has_ended) fault = absl::OkStatus();
      // A daemon that cannot map the ring gets the batches on the next stream.
      offers_ring_ = ring_.file() >= 0 && !(state.session->is_mapping_in_doubt() && absl::IsUnavailable(fault));
      state.backlog.shared().is_mapped = false;
      state.session.reset();
      state.away_since = ring::Clock::now();
    });
    return fault;
  });
}

absl::Status Sender::TakeSeat(const Claim& claim) {
  const auto seat = [&] { return monitor_.Read([](const SenderState& state) { return state.backlog.seat(); }); };
  const auto note = [&](Place place, const v1::StartRunResponse& started) {
    monitor_.ChangeAsSender([&](SenderState& state) {
      state.backlog.NotePlace(place, started.run_id(), started.attempt(), started.origin_attempt());
    });
  };
  if (claim.member.world_size == 0) {
    v1::StartRunResponse given;
    given.set_run_id(claim.own_run_id.str());
    note(Place::kTraining, given);
  }
  if (claim.continues != Continuation::kNone && seat().place == Place::kNone && seat().settled != claim.continued_in) {
    CLIENT_ASSIGN_OR_RETURN(continued, ContinueRun(calls_, settings_.config, claim));
    if (continued.place) note(Place::kTraining, *continued.place);
    if (!continued.refusal.ok()) NoteContinuation(claim, continued.refusal);
  }
  if (const Place wanted = claim.trains ? Place::kTraining : Place::kEvaluating; seat().place < wanted) {
    CLIENT_ASSIGN_OR_RETURN(started, TakePlace(calls_, settings_.config, claim, seat()));
    note(wanted, started);
  }
  return absl::OkStatus();
}

absl::Status Sender::Begin(const Claim& claim, const v1::Joined& joined) {
  absl::Status loss;
  Seat seat;
  bool has_answer = false;
  monitor_.ChangeAsSender([&](SenderState& state) {
    loss = state.backlog.NoteJoined(joined);
    Acknowledge(state, joined.acknowledgement());
    if (state.backlog.IsEmpty()) NoteShutOut(state, absl::OkStatus());
    state.problem = absl::OkStatus();
    seat = state.backlog.seat();
    has_answer = state.continued.has_value();
  });
  if (!loss.ok() && !settings_.outlasts_failures) return loss;
  if (!loss.ok()) listener_.OnTrouble("loss", absl::StrCat(loss.message(), ", so the values are incomplete"));
  if (claim.continues == Continuation::kByName && !has_answer) NoteContinuation(claim, v1::RewindRunResponse());
  // An earlier sender may have died with the answer, and the daemon repeats it for a caller who still waits.
  if (claim.continues == Continuation::kByToken && !has_answer &&
      (seat.settled != claim.continued_in || ring::Clock::now() < claim.rewind_deadline)) {
    const absl::StatusOr<v1::RewindRunResponse> rewound = Rewind(calls_, claim.token, seat.origin_attempt, joined);
    if (!IsVerdict(rewound.status())) return rewound.status();
    NoteContinuation(claim, rewound);
  }
  const v1::RingDoor& door = joined.ring_door();
  const bool is_mapped = joined.has_ring_door() && ring::LeaveAtDoor(door.socket(), door.ticket(), ring_.file());
  monitor_.ChangeAsSender([&](SenderState& state) {
    state.session.emplace(state.backlog, state.names, settings_.names_file, state.ending, joined,
                          is_mapped ? state.backlog.shared().usual_end() : 0);
  });
  listener_.OnConnected(claim.generation, claim.has_own_values() ? joined.run_id() : "");
  return absl::OkStatus();
}

void Sender::NoteContinuation(const Claim& claim, const absl::StatusOr<v1::RewindRunResponse>& outcome) {
  const std::string cause(outcome.status().message());
  if (claim.continues == Continuation::kByName) {
    // NOT_FOUND is what the first start of a job gets.
    if (absl::IsFailedPrecondition(outcome.status())) {
      listener_.OnNotice("this start begins empty, since it cannot resume: " + cause);
    }
  } else if (!outcome.ok() && ring::Clock::now() >= claim.rewind_deadline) {
    listener_.OnNotice(absl::StrFormat("the run was not rewound to step %d: %s", claim.token.step, cause));
  } else if (const std::string gaps = outcome.ok() ? GapsOf(*outcome, claim.token) : ""; !gaps.empty()) {
    listener_.OnTrouble(gaps, gaps);
  }
  monitor_.ChangeAsSender([&](SenderState& state) {
    state.backlog.NoteContinuation(/*was_refused=*/!outcome.ok());
    state.continued = outcome;
  });
}

absl::Status Sender::Exchange(Stream& stream, grpc::ClientContext& context, const v1::Joined& joined) {
  std::atomic<bool> has_ended = false;
  std::thread receiver([&] {
    for (v1::StreamBatchesResponse response; stream.Read(&response);) {
      connection().route().NoteSignOfLife();
      monitor_.Change([&](SenderState& state) { Acknowledge(state, response.acknowledgement()); });
    }
    has_ended = true;
    ring_.header().news.Ring();
  });
  const uint32_t world_size = SharedState::Of(ring_).claim.Load().member.world_size;
  connection().route().NotePeers(world_size);
  std::optional<OverflowGuard> guard;
  if (settings_.drops_when_full && world_size > 1) guard.emplace(calls_, monitor_, ring_);
  const absl::Status fault = Send(stream, joined, has_ended);
  // A daemon that reads the ring must be done with it before any record is discarded.
  if (!fault.ok() || (MustTurn() && !SharedState::Of(ring_).is_mapped)) context.TryCancel();
  stream.WritesDone();
  receiver.join();
  return fault;
}

absl::Status Sender::Send(Stream& stream, const v1::Joined& joined, const std::atomic<bool>& has_ended) {
  RecordParts parts(ring_, settings_.schema, joined);
  Outbox outbox(joined, [&](const v1::StreamBatchesRequest& request) { return stream.Write(request); });
  ring::Time busy_at = ring::Clock::now();
  for (uint32_t seen = 0;;) {
    if (const uint32_t count = ring_.header().news.count(); std::exchange(seen, count) != count) {
      busy_at = ring::Clock::now();
    }
    if (has_ended) return absl::OkStatus();
    Session::Action action;
    ring::Time heard_at;
    monitor_.ChangeAndWakeIf([&](SenderState& state) {
      const uint64_t freed = state.backlog.freed().sequence;
      if (state.session) action = state.session->Next();
      heard_at = state.heard_at;
      // A writer that waits for room would otherwise be woken for each record that goes out.
      return !std::holds_alternative<ring::Record>(action) || state.backlog.freed().sequence != freed;
    });
    if (!std::holds_alternative<ring::Record>(action) && !outbox.Flush()) return absl::OkStatus();
    if (const auto* const end = std::get_if<Session::End>(&action)) return end->fault;
    if (const auto* const wait = std::get_if<Session::Wait>(&action)) {
      const ring::Time now = ring::Clock::now();
      if (wait->for_answer && now < heard_at + kLongestAnswer) {
        // At the bell, each record that the writer adds would wake this thread for nothing.
        monitor_.WaitUntil(now + ring::kDoze, [&](const SenderState& state) { return state.heard_at != heard_at; });
      } else {
        ring_.header().news.Wait(seen, ring::NextLook(busy_at, wait->for_landing));
      }
      continue;
    }
    bool is_open = true;
    if (const auto* const record = std::get_if<ring::Record>(&action)) {
      is_open = parts.ForEach(*record, [&](const v1::StreamBatchesRequest& part) { return outbox.Add(part); });
    } else {
      v1::StreamBatchesRequest request;
      *request.mutable_progress() = std::get<v1::Progress>(std::move(action));
      is_open = stream.Write(request);
    }
    if (!is_open) return absl::OkStatus();
  }
}

void Sender::Acknowledge(SenderState& state, const v1::Acknowledgement& acknowledgement) {
  state.heard_at = ring::Clock::now();
  for (const std::string& notice : acknowledgement.notices()) listener_.OnNotice(notice);
  const uint64_t before = state.backlog.accepted_through();
  for (const absl::Status& refusal : state.backlog.NoteAcknowledgement(acknowledgement)) {
    state.first_refusal.Update(refusal);
    listener_.OnTrouble("refusal " + absl::StatusCodeToString(refusal.code()), std::string(refusal.message()));
  }
  if (!state.session) return;
  if (state.backlog.accepted_through() > before) NoteShutOut(state, absl::OkStatus());
  state.session->OnAcknowledgement(acknowledgement);
}

absl::Duration Sender::NoteFailure(SenderState& state, const absl::Status& failure) {
  const std::string message(failure.message());
  const bool is_lost = absl::IsNotFound(failure) && state.backlog.seat().place != Place::kNone;
  const bool is_refused = NeedsRepair(failure) || absl::IsResourceExhausted(failure);
  state.problem = failure;
  state.needs_repair = NeedsRepair(failure);
  state.gave_up = IsPermanent(failure) || (!settings_.outlasts_failures && (is_lost || NeedsRepair(failure)));
  if (is_lost && state.gave_up) {
    state.problem = absl::NotFoundError(
        absl::StrFormat("run %s is lost, with the rows sent to it: it was deleted, or the daemon restarted without it",
                        Quoted(settings_.run)));
  } else if (is_lost) {
    listener_.OnTrouble("lost " + state.backlog.seat().run_id.str(),
                        "recmeterd no longer has this run: it was deleted, or the daemon restarted without its data. "
                        "The run is opened again, and its values start over, marked incomplete");
    state.backlog.NoteLostRun();
  } else if (IsPermanent(failure)) {
    const std::string cause =
        absl::IsAborted(failure) ? "another start of the job has taken the run over: " : "recmeterd refused the run: ";
    state.problem = {failure.code(), cause + message};
    listener_.OnTrouble("gave up", cause + message + ". Training goes on, and this rank's batches are dropped");
  } else {
    listener_.OnTrouble(is_refused ? absl::StatusCodeToString(failure.code()) : "connection",
                        message + ". Retrying; batches wait in the ring meanwhile");
  }
  if (state.gave_up || is_refused) NoteShutOut(state, state.problem);
  return is_refused ? kPauseAfterRefusal : kPause;
}

void Sender::NoteShutOut(const SenderState& state, const absl::Status& reason) {
  if (reason.ok() && !is_shut_out_) return;
  is_shut_out_ = !reason.ok();
  listener_.OnShutOut(state.backlog.claim().generation, reason);
}

}  // namespace recmeter::client
