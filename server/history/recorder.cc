#include "server/history/recorder.h"

#include <algorithm>

#include "metrics/status_macros.h"
#include "server/base/log.h"

namespace recmeter::server {

void Recorder::KeepPast(const std::string& run_id, int64_t rows) {
  Track& track = tracks_[run_id];
  track.recorded_rows.reset();
  track.owed.emplace_back([=](HistoryStore& store) { return store.KeepPast(run_id, rows); });
  Report(StoreFor(run_id).status());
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

void Recorder::Supersede(const std::string& run_id, uint64_t sequence, const std::optional<Checkpoint>& checkpoint) {
  Track& track = tracks_[run_id];
  track.least_sequence = std::max(track.least_sequence, sequence);
  track.recorded_rows.reset();
  track.owed.emplace_back([=](HistoryStore& store) { return store.Supersede(run_id, sequence, checkpoint); });
  Report(StoreFor(run_id).status());
}

void Recorder::Delete(const std::string& run_id) {
  tracks_.erase(run_id);
  // Points that stay behind can never be asked for, and go at the next start.
  if (store_) Report(store_->DeleteRun(run_id));
}

bool Recorder::Expect(const std::string& run_id, int64_t rows) {
  if (rows == 0 || !Report(StoreFor(run_id).status())) return false;
  Track& track = tracks_[run_id];
  if (track.recorded_rows > rows) KeepPast(run_id, rows);
  if (track.expecting || track.recorded_rows == rows) return false;
  track.expecting = true;
  return true;
}

void Recorder::Receive(const std::string& run_id, const std::optional<HistoryPoint>& point) {
  const auto found = tracks_.find(run_id);
  if (found == tracks_.end()) return;
  Track& track = found->second;
  track.expecting = false;
  if (!point || point->rows == 0 || point->sequence < track.least_sequence) return;
  const absl::StatusOr<HistoryStore*> store = StoreFor(run_id);
  if (!Report(store.status()) || track.recorded_rows == point->rows) return;
  if (!Report((*store)->Add(run_id, *point, most_points_))) return;
  track.recorded_rows = point->rows;
  logged_ = absl::OkStatus();
}

absl::StatusOr<std::vector<HistoryPoint>> Recorder::Query(const std::string& run_id, const HistoryQuery& query) {
  RECMETER_ASSIGN_OR_RETURN(HistoryStore* const store, tracks_.contains(run_id) ? StoreFor(run_id) : Store());
  return store->Query(run_id, query);
}

absl::StatusOr<HistoryStore*> Recorder::Store() {
  if (!store_) {
    RECMETER_ASSIGN_OR_RETURN(store_, HistoryStore::Open(path_));
  }
  return &*store_;
}

absl::StatusOr<HistoryStore*> Recorder::StoreFor(const std::string& run_id) {
  RECMETER_ASSIGN_OR_RETURN(HistoryStore* const store, Store());
  Track& track = tracks_[run_id];
  // Each of them may be repeated.
  for (const auto& change : track.owed) RECMETER_RETURN_IF_ERROR(change(*store));
  track.owed.clear();
  if (!track.recorded_rows) {
    RECMETER_ASSIGN_OR_RETURN(track.recorded_rows, store->NewestRows(run_id));
  }
  return store;
}

bool Recorder::Report(const absl::Status& status) {
  if (!status.ok() && status != logged_) {
    logged_ = status;
    Log(LogLevel::kError, "history is not being recorded, but runs go on: " + std::string(status.message()));
  }
  return status.ok();
}

}  // namespace recmeter::server
