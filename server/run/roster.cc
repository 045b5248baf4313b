#include "server/run/roster.h"

#include <algorithm>
#include <tuple>
#include <utility>

#include "absl/strings/str_cat.h"
#include "metrics/status_macros.h"
#include "server/base/log.h"
#include "server/base/names.h"
#include "server/run/stream.h"

namespace recmeter::server {
namespace {

constexpr size_t kMostWriterIdBytes = 128;

StoredWriter StoreWriter(const Writer& writer, std::vector<Refusal> new_refusals) {
  return {writer.id,      writer.membership, writer.settled_through,
          writer.dropped, writer.refused,    std::move(new_refusals)};
}

bool HasJoined(const RunProgress& progress, uint32_t rank) { return progress.FindRank(rank) != nullptr; }

}  // namespace

absl::Status CheckWriter(const std::string& id, const std::optional<Membership>& membership, const Limits& limits) {
  if (id.empty() || id.size() > kMostWriterIdBytes) {
    return absl::InvalidArgumentError(
        absl::StrCat("writer_id has ", id.size(), " bytes; it needs 1 to ", kMostWriterIdBytes));
  }
  if (!membership) return absl::OkStatus();
  if (membership->rank >= membership->world_size) {
    return absl::InvalidArgumentError(
        absl::StrCat("rank ", membership->rank, " is not below world_size ", membership->world_size));
  }
  if (membership->world_size > limits.world_size) {
    return LimitError(absl::StrCat("the job has ", membership->world_size, " ranks"), "world_size", limits.world_size);
  }
  return membership->launch_id.empty() ? absl::OkStatus() : CheckName("launch_id", membership->launch_id, limits);
}

absl::StatusOr<Writer*> Roster::Seat(const SeatRequest& request) {
  Membership membership = request.membership;
  // This keeps a writer fenced out even once it is forgotten.
  if (membership.attempt != 0 && membership.attempt < progress_.attempt->number) {
    return progress_.CheckAttempt(membership.attempt);
  }
  if (Writer* const known = Find(request.writer_id)) {
    RECMETER_RETURN_IF_ERROR(CheckReturn(*known, membership));
    known->undecided = known->undecided && !request.trains;
    return known;
  }
  const bool has_place = HasPlaceFor(request);
  if (!has_place && request.next_attempt == 0) return nullptr;
  RECMETER_RETURN_IF_ERROR(MakeRoom());
  if (!has_place) StartAttempt(membership, std::max(progress_.attempt->number + 1, request.next_attempt));
  membership.attempt = progress_.attempt->number;
  if (!HasJoined(progress_, membership.rank)) {
    progress_.ranks.insert(PlaceOf(membership.rank), {.rank = membership.rank});
  } else if (Writer* const predecessor = PredecessorOf(request)) {
    Dismiss(*predecessor, absl::AbortedError("another writer has taken the rank's place"));
    predecessor->undecided = false;
  }
  if (membership.start_stamp > 0) PlaceOf(membership.rank)->start_stamp = membership.start_stamp;
  progress_.attempt->last_message[membership.rank] = Clock::now();
  when_empty_ = Attendance::kAwaited;
  return &(writers_[request.writer_id] = {
               .id = request.writer_id, .membership = std::move(membership), .undecided = !request.trains});
}

absl::StatusOr<Writer*> Roster::Connect(const Join& join, const std::shared_ptr<Stream>& stream) {
  RECMETER_RETURN_IF_ERROR(CheckWriter(join.writer_id, join.membership, limits_));
  if (join.membership) {
    const bool trains = join.membership->attempt == 0;  // Otherwise its start has said what it does.
    RECMETER_RETURN_IF_ERROR(
        Seat({.writer_id = join.writer_id, .membership = *join.membership, .trains = trains, .next_attempt = 1})
            .status());
  } else if (const Writer* const known = Find(join.writer_id)) {
    RECMETER_RETURN_IF_ERROR(CheckReturn(*known, std::nullopt));
  } else {
    RECMETER_RETURN_IF_ERROR(MakeRoom());
    writers_[join.writer_id].id = join.writer_id;
  }
  Writer& writer = writers_.at(join.writer_id);
  Dismiss(writer, absl::CancelledError("the same writer has opened a newer stream"));
  writer.stream = stream;
  connected_[stream.get()] = &writer;
  if (RankState* rank = RankOf(writer)) rank->connected = true;
  return HearFrom(*stream);
}

Writer* Roster::WriterOf(const Stream& stream) {
  const auto found = connected_.find(&stream);
  return found == connected_.end() ? nullptr : found->second;
}

Writer* Roster::HearFrom(const Stream& stream) {
  Writer* const writer = WriterOf(stream);
  if (writer != nullptr && writer->membership) progress_.attempt->last_message[writer->membership->rank] = Clock::now();
  return writer;
}

Writer* Roster::Find(const std::string& id) {
  const auto found = writers_.find(id);
  return found == writers_.end() ? nullptr : &found->second;
}

void Roster::NoteLeaving(const Writer& writer) {
  if (RankState* rank = RankOf(writer)) rank->connected = false;
}

void Roster::Disconnect(Writer& writer) {
  connected_.erase(writer.stream.get());
  writer.stream.reset();
  writer.left = Clock::now();
  when_empty_ = writer.closed ? Attendance::kFinished : Attendance::kDeserted;
  NoteLeaving(writer);
}

std::vector<Refusal> Roster::Settle(Writer& writer, const Batch& batch, const absl::Status& fate, bool is_late) {
  writer.settled_through = batch.sequence();
  RankState* const rank = RankOf(writer);
  Checkpoint place = NextStep(rank);
  if (rank != nullptr) {
    if (!batch.evaluation()) {
      place.step = batch.step().value_or(place.step);
      rank->Reach(place.step, batch.step_updates());
      if (fate.ok()) rank->rows += batch.rows();
      if (fate.ok() && is_late) {
        rank->late_rows += batch.rows();
        progress_.late_rows += batch.rows();
      }
    }
    NoteBacklog(writer, *rank);
  }
  if (fate.ok()) return {};
  if (!batch.evaluation() && batch.rows() > 0) progress_.AddGap(place);

  // A writer that makes a mistake tends to make it in every batch.
  Log(writer.refused.batches == 0 ? LogLevel::kWarning : LogLevel::kDebug,
      absl::StrCat("run ", Quote(progress_.run->name->Get()), " refused batch ", batch.sequence(), ": ",
                   fate.message()));
  const Tally refused{.batches = 1, .rows = batch.rows()};
  writer.refused.Add(refused);
  progress_.refused.Add(refused);
  Remember(writer, {.sequence = batch.sequence(), .reason = fate, .rows = batch.rows()});
  return {writer.latest_refusals.back()};
}

bool Roster::PutOff(Writer& writer, const Batch& batch) {
  RankState* const rank = RankOf(writer);
  if (rank == nullptr || batch.evaluation() || batch.rows() == 0) return false;
  writer.queued_through = std::max(writer.queued_through, batch.sequence());
  return NoteBacklog(writer, *rank);
}

void Roster::Remember(Writer& writer, Refusal refusal) const {
  std::vector<Refusal>& latest = writer.latest_refusals;
  if (std::ssize(latest) == limits_.remembered_refusals) latest.erase(latest.begin());
  latest.push_back(std::move(refusal));
}

bool Roster::Apply(Writer& writer, const ProgressReport& report) {
  // The writer reports totals, so a repeat adds nothing.
  const Tally more{.batches = std::max(report.dropped.batches, writer.dropped.batches) - writer.dropped.batches,
                   .rows = std::max(report.dropped.rows, writer.dropped.rows) - writer.dropped.rows};
  writer.dropped.Add(more);
  progress_.dropped.Add(more);
  writer.closed = writer.closed || report.closed;
  writer.dropped_after = std::max(writer.dropped_after, report.dropped_after);
  writer.queued_through = std::max(writer.queued_through, report.queued_through);
  RankState* const rank = RankOf(writer);
  if (more.rows > 0 && (rank == nullptr || writer.dropped_after <= writer.settled_through)) {
    progress_.AddGap(NextStep(rank));
  }
  const bool has_dropped = more.batches > 0 || more.rows > 0;
  if (rank == nullptr) return has_dropped;
  const auto place = [&] { return std::tuple(rank->step, rank->step_updates, rank->closed); };
  const auto before = place();
  rank->dropped_rows += more.rows;
  rank->reported_dropped_rows = writer.dropped.rows;
  if (report.step && report.step >= rank->step) rank->Reach(*report.step, report.step_updates);
  rank->closed = rank->closed || report.closed;
  return NoteBacklog(writer, *rank) || has_dropped || place() != before;
}

Checkpoint Roster::NextStep(const RankState* rank) const {
  if (rank == nullptr) return progress_.Slowest();
  return {progress_.attempt->number, rank->NextStep()};
}

bool Roster::NoteBacklog(const Writer& writer, RankState& rank) {
  const bool gap_ahead = writer.dropped_after > writer.settled_through;
  const bool has_backlog = writer.queued_through > writer.settled_through;
  const bool changed = gap_ahead != rank.gap_ahead || has_backlog != rank.has_backlog;
  if (rank.gap_ahead && !gap_ahead) progress_.AddGap(NextStep(&rank));
  rank.gap_ahead = gap_ahead;
  rank.has_backlog = has_backlog;
  return changed;
}

void Roster::Notify(const std::string& notice) {
  for (auto& [id, writer] : writers_) {
    if (writer.stream) {
      Acknowledgement acknowledgement = writer.Acknowledge();
      acknowledgement.notices = {notice};
      writer.stream->Tell(std::move(acknowledgement));
    } else if (const RankState* rank = RankOf(writer); rank != nullptr && !rank->closed) {
      writer.notices.push_back(notice);
      KeepLatestNotices(writer.notices);
    }
  }
}

Attendance Roster::attendance() const {
  if (connected_.empty()) return when_empty_;
  const bool all_closed = std::ranges::all_of(connected_, [](const auto& one) { return one.second->closed; });
  return all_closed ? Attendance::kFinished : Attendance::kPresent;
}

void Roster::ResetCounts() {
  progress_.dropped = progress_.refused = {};
  progress_.gaps = {};
  progress_.late_rows = 0;
  for (RankState& rank : progress_.ranks) rank.rows = rank.dropped_rows = rank.late_rows = 0;
}

void Roster::EndStreams(const absl::Status& reason) {
  for (auto& [id, writer] : writers_) Dismiss(writer, reason);
}

Record Roster::Store(const Writer& writer, std::vector<Refusal> new_refusals) {
  Record record{.writers = {StoreWriter(writer, std::move(new_refusals))}};
  if (const RankState* rank = RankOf(writer)) record.ranks.push_back(*rank);
  return record;
}

Record Roster::StoreAll() const {
  Record record{.attempt = StoreAttempt(*progress_.attempt), .ranks = progress_.ranks};
  // In the order in which they would be forgotten.
  std::vector<const Writer*> writers;
  for (const auto& [id, writer] : writers_) writers.push_back(&writer);
  std::ranges::sort(writers, {}, [](const Writer* writer) { return writer->stream ? kNever : writer->left; });
  for (const Writer* writer : writers) record.writers.push_back(StoreWriter(*writer, writer->latest_refusals));
  return record;
}

absl::Status Roster::Restore(const Record& record) {
  RECMETER_RETURN_IF_ERROR(RestoreRanks(record.attempt, record.ranks, limits_, progress_));
  for (const StoredWriter& stored : record.writers) {
    Writer& writer = writers_[stored.id];
    writer.id = stored.id;
    writer.membership = stored.membership;
    writer.settled_through = writer.durable_through = stored.settled_through;
    writer.dropped = stored.dropped;
    writer.refused = stored.refused;
    writer.left = Clock::now();
    for (const Refusal& refusal : stored.new_refusals) Remember(writer, refusal);
    if (const std::optional<Membership>& member = stored.membership;
        member && member->attempt >= progress_.attempt->number) {
      if (!HasJoined(progress_, member->rank)) return MalformedRecord("a writer has no rank");
    }
  }
  const bool finished = !progress_.ranks.empty() && std::ranges::all_of(progress_.ranks, &RankState::closed);
  when_empty_ = finished ? Attendance::kFinished : Attendance::kAwaited;
  return absl::OkStatus();
}

absl::Status Roster::CheckReturn(const Writer& writer, const std::optional<Membership>& membership) const {
  const std::optional<Membership>& had = writer.membership;
  if (!had && !membership) return absl::OkStatus();
  if (had && membership && had->rank == membership->rank && had->world_size == membership->world_size &&
      had->launch_id == membership->launch_id) {
    return progress_.CheckAttempt(had->attempt);
  }
  return absl::InvalidArgumentError("writer " + Quote(writer.id) +
                                    " joined before with another membership; a new writer needs a new writer_id");
}

absl::Status Roster::MakeRoom() {
  // A run that was loaded may have more than the limit.
  while (std::ssize(writers_) >= limits_.writers) {
    auto oldest = writers_.end();
    for (auto it = writers_.begin(); it != writers_.end(); ++it) {
      if (it->second.stream || RankOf(it->second) != nullptr) continue;
      if (oldest == writers_.end() || it->second.left < oldest->second.left) oldest = it;
    }
    if (oldest == writers_.end()) return LimitError("the run has too many active writers", "writers", limits_.writers);
    writers_.erase(oldest);
  }
  return absl::OkStatus();
}

Writer* Roster::PredecessorOf(const SeatRequest& request) {
  Writer* predecessor = nullptr;
  bool others_train = false;
  for (auto& [id, writer] : writers_) {
    const RankState* const rank = RankOf(writer);
    if (rank == nullptr) continue;
    if (rank->rank != request.membership.rank) {
      others_train = others_train || !writer.undecided;
    } else if (writer.undecided && !rank->closed && !rank->step) {
      predecessor = &writer;
    }
  }
  return request.trains && others_train ? predecessor : nullptr;
}

bool Roster::HasPlaceFor(const SeatRequest& request) {
  const Membership& membership = request.membership;
  const Attempt& attempt = *progress_.attempt;
  if (attempt.number <= request.after_attempt || attempt.world_size != membership.world_size ||
      attempt.launch_id != membership.launch_id) {
    return false;
  }
  if (HasJoined(progress_, membership.rank)) return PredecessorOf(request) != nullptr;
  // A job starts its ranks together, so one that came after all had left is of the next.
  return std::ranges::any_of(progress_.ranks, [&](const RankState& rank) {
    return rank.connected || attempt.last_message[rank.rank].load() >= request.process_start;
  });
}

void Roster::StartAttempt(const Membership& membership, uint64_t number) {
  end_attempt_();
  const uint64_t previous = progress_.attempt->number;
  for (const RankState& rank : progress_.ranks) {
    if (rank.gap_ahead || rank.has_backlog) progress_.AddGap(NextStep(&rank));
  }
  progress_.attempt = std::make_shared<Attempt>(Attempt{
      .number = number,
      .world_size = membership.world_size,
      .launch_id = membership.launch_id,
      .last_message = std::vector<std::atomic<Time>>(membership.world_size),
      .began = Clock::now(),
  });
  progress_.ranks.clear();
  const absl::Status fenced = progress_.CheckAttempt(previous);
  for (auto& [id, writer] : writers_) {
    if (writer.membership) Dismiss(writer, fenced);
  }
  Log(LogLevel::kInfo, absl::StrCat("run ", Quote(progress_.run->name->Get()), " began attempt ", number,
                                    " with world size ", membership.world_size));
}

void Roster::Dismiss(Writer& writer, const absl::Status& reason) {
  if (!writer.stream) return;
  writer.stream->End(reason);
  Disconnect(writer);
}

std::vector<RankState>::iterator Roster::PlaceOf(uint32_t rank) {
  return std::ranges::lower_bound(progress_.ranks, rank, {}, &RankState::rank);
}

RankState* Roster::RankOf(const Writer& writer) {
  if (!writer.membership || writer.membership->attempt != progress_.attempt->number) return nullptr;
  return &progress_.ranks[progress_.FindRank(writer.membership->rank) - progress_.ranks.data()];
}

}  // namespace recmeter::server
