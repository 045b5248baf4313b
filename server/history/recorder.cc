#include "server/history/recorder.h"

#include <algorithm>
#include <utility>

#include "metrics/status_macros.h"
#include "server/base/log.h"

namespace recmeter::server {

std::optional<Grid> Recorder::Apply(const std::string& run_id, std::vector<Change> changes) {
  if (changes.empty() && !Owes(run_id)) return std::nullopt;
  std::deque<Change>& owed = owed_[run_id];
  for (Change& change : changes) owed.push_back(std::move(change));
  for (; !owed.empty(); owed.pop_front()) {
    if (!Report(Make(run_id, owed.front()))) return std::nullopt;
    if (std::holds_alternative<Additions>(owed.front())) logged_ = absl::OkStatus();
  }
  owed_.erase(run_id);
  const absl::StatusOr<Grid> grid = Store().value()->GridOf(run_id);
  return grid.ok() ? std::optional(*grid) : std::nullopt;
}

absl::StatusOr<HistoryStore*> Recorder::StoreFor(const std::string& run_id) {
  // A full disk may still let points be removed. That can be repeated, and will be once the additions are in.
  if (const auto found = owed_.find(run_id); found != owed_.end()) {
    for (const Change& change : found->second) {
      const bool removes = std::holds_alternative<Supersede>(change) || std::holds_alternative<KeepPast>(change);
      if (removes) RECMETER_RETURN_IF_ERROR(Make(run_id, change));
    }
  }
  return Store();
}

absl::Status Recorder::Make(const std::string& run_id, const Change& change) {
  RECMETER_ASSIGN_OR_RETURN(HistoryStore* const store, Store());
  if (const auto* const additions = std::get_if<Additions>(&change)) {
    std::vector<HistoryPoint> points;
    points.reserve(additions->drafts.size());
    for (const Draft& draft : additions->drafts) points.push_back(PointOf(draft));
    return store->Add(run_id, additions->grid, std::move(points), additions->spikes);
  }
  if (const auto* const anchor = std::get_if<Anchor>(&change)) {
    const Totals& totals = *anchor->snapshot.totals;
    Draft draft{anchor->place, {.rows = totals.rows}, anchor->snapshot, DetailOf(totals.depth)};
    for (size_t task = 0; task < totals.tasks.size(); ++task) {
      draft.interval.tasks.push_back(
          {.sums = {LifetimeSums(anchor->snapshot.progress().schema->plan(), totals, task)}});
    }
    return store->AddRemainder(run_id, PointOf(draft));
  }
  if (const auto* const supersede = std::get_if<Supersede>(&change)) {
    return store->Supersede(run_id, supersede->sequence, supersede->checkpoint);
  }
  return store->KeepPast(run_id, std::get<KeepPast>(change).rows);
}

HistoryPoint Recorder::PointOf(const Draft& draft) const {
  HistoryPoint point{
      .attempt = draft.place.attempt, .step = draft.place.step, .detail = draft.detail, .interval = draft.interval};
  if (!draft.snapshot.totals) return point;
  const RunProgress& progress = draft.snapshot.progress();
  point.sequence = progress.sequence;
  point.rows = progress.rows;
  point.time_ns = std::chrono::nanoseconds(progress.time.time_since_epoch()).count();
  point.snapshot = encode_(draft.snapshot, draft.detail);
  return point;
}

void Recorder::Delete(const std::string& run_id) {
  owed_.erase(run_id);
  // Points that stay behind can never be asked for, and go at the next start.
  if (store_) Report(store_->DeleteRun(run_id));
}

void Recorder::KeepOnly(const std::vector<std::string>& run_ids) {
  const absl::StatusOr<HistoryStore*> store = Store();
  if (!Report(store.status())) return;
  const absl::StatusOr<std::vector<std::string>> stored = (*store)->RunIds();
  if (!Report(stored.status())) return;
  for (const std::string& run_id : *stored) {
    if (std::ranges::find(run_ids, run_id) == run_ids.end()) Delete(run_id);
  }
}

absl::StatusOr<HistoryStore*> Recorder::Store() {
  if (!store_) {
    RECMETER_ASSIGN_OR_RETURN(store_, HistoryStore::Open(path_, options_));
  }
  return &*store_;
}

bool Recorder::Report(const absl::Status& status) {
  if (!status.ok() && status != logged_) {
    logged_ = status;
    Log(LogLevel::kError, "history is not being recorded, but runs go on: " + std::string(status.message()));
  }
  return status.ok();
}

}  // namespace recmeter::server
