#include "client/core/backlog.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_format.h"
#include "client/core/trainer/text.h"

namespace recmeter::client {

Backlog::Backlog(const ring::Ring& ring, ring::Schema schema)
    : ring_(ring), schema_(std::move(schema)), consumed_(shared().consumed.Load()) {
  if (consumed_.freed.sequence == 0) consumed_.freed = {};
  TurnToLatestClaim();
}

void Backlog::TurnToLatestClaim() {
  const Claim latest = shared().claim.Load();
  if (latest.writer_id != claim_.writer_id) ForgetAcknowledgements();
  claim_ = latest;
  seat_ = shared().SeatOf(claim_);
  confirmed_step_.reset();
}

std::vector<Produced> Backlog::CheckpointsAfter(std::optional<int64_t> step, uint64_t sequence) const {
  const Checkpoints checkpoints = shared().checkpoints.Load();
  std::vector<Produced> found;
  for (const Produced& checkpoint : checkpoints.all()) {
    const bool is_due = checkpoint.last.sequence <= sequence && checkpoint.generation <= claim_.generation;
    if (is_due && checkpoint.step > step) found.push_back(checkpoint);
  }
  return found;
}

void Backlog::NotePlace(Place place, const std::string& run_id, uint64_t attempt, uint64_t origin_attempt) {
  if (RunId(run_id) != seat_.run_id) ForgetAcknowledgements();
  seat_.place = place;
  seat_.run_id = RunId(run_id);
  seat_.attempt = attempt;
  seat_.origin_attempt = origin_attempt;
  shared().seat.Store(seat_);
}

void Backlog::NoteContinuation(bool was_refused) {
  seat_.settled = claim_.continued_in;
  seat_.was_refused = was_refused;
  shared().seat.Store(seat_);
}

void Backlog::NoteLostRun() {
  seat_.lost = consumed_.acknowledged;
  NotePlace(Place::kNone, "", 0, 0);
}

absl::Status Backlog::NoteJoined(const v1::Joined& joined) {
  const uint64_t had = std::min(durable_through_, freed().sequence);
  const uint64_t has = joined.acknowledgement().accepted_through();
  refused_.erase(refused_.upper_bound(has), refused_.end());
  refused_rows_ = std::min(refused_rows_, joined.acknowledgement().refused_rows());
  accepted_through_ = std::min(accepted_through_, has);
  durable_through_ = std::min(durable_through_, has);
  confirmed_step_.reset();
  seat_.attempt = joined.attempt();
  seat_.keeps_nothing = !joined.stored();
  // Their rows are no longer known, so they count as batches of the mean size.
  const Tally& all = consumed_.acknowledged;
  const int64_t lost = std::min(static_cast<int64_t>(had - std::min(had, has)), all.batches);
  if (lost > 0) seat_.lost = seat_.lost + Tally{.batches = lost, .rows = lost * (all.rows / all.batches)};
  shared().seat.Store(seat_);
  if (has >= had) return absl::OkStatus();
  return absl::DataLossError(
      absl::StrFormat("the daemon acknowledged %d batches, and now has only %d of them", had, has));
}

std::vector<absl::Status> Backlog::NoteAcknowledgement(const v1::Acknowledgement& acknowledgement) {
  std::vector<absl::Status> news;
  // A new stream repeats refusals that the old one may have delivered.
  for (const v1::Refusal& refusal : acknowledgement.refusals()) {
    if (refusal.sequence() <= freed().sequence || !refused_.insert(refusal.sequence()).second) continue;
    news.emplace_back(refusal.code() == 0 ? absl::StatusCode::kUnknown : static_cast<absl::StatusCode>(refusal.code()),
                      absl::StrFormat("the daemon refused batch %d (%s): %s", refusal.sequence(),
                                      Counted(refusal.rows(), "row"), refusal.message()));
  }
  if (news.empty() && acknowledgement.refused_rows() > refused_rows_ && accepted_through_ > 0) {
    news.push_back(absl::UnknownError("the daemon refused a batch, and its reason was lost with the connection"));
  }
  refused_rows_ = std::max(refused_rows_, acknowledgement.refused_rows());
  accepted_through_ = std::max(accepted_through_, acknowledgement.accepted_through());
  durable_through_ = std::max(durable_through_, acknowledgement.durable_through());
  return news;
}

void Backlog::Free(const Held& record) {
  if (refused_.erase(record.position.sequence) > 0 && record.is_training) consumed_.refused.Add(record.rows);
  GiveBack(record, consumed_.acknowledged);
}

bool Backlog::Discard(uint64_t sequence) {
  while (freed().sequence < sequence && ring_.HasLandedAfter(freed())) {
    const absl::StatusOr<ring::Record> record = ring_.ReadAfter(freed(), schema_);
    if (!record.ok()) return false;
    GiveBack(Held(*record), consumed_.discarded);
  }
  return freed().sequence >= sequence;
}

void Backlog::ForgetAcknowledgements() {
  accepted_through_ = durable_through_ = 0;
  earlier_refused_rows_ += std::exchange(refused_rows_, 0);
  refused_.clear();
}

void Backlog::GiveBack(const Held& record, Tally& fate) {
  if (record.is_training) fate.Add(record.rows);
  if (record.position.end > shared().usual_end()) ring_.ForgetFrom(shared().usual_end());
  consumed_.freed = record.position;
  shared().consumed.Store(consumed_);
  shared().room.Ring();
}

}  // namespace recmeter::client
