#include "server/history/history_store.h"

#include <algorithm>
#include <iterator>

#include "absl/strings/str_cat.h"
#include "metrics/status_macros.h"
#include "server/base/names.h"

namespace recmeter::server {
namespace {

constexpr int64_t kVersion = 1;
constexpr Database::Wording kWording{.name = "the history database",
                                     .remedy = "; to start a new one, move it away and restart the daemon"};

using Row = Database::Row;

int64_t Signed(uint64_t count) { return static_cast<int64_t>(count); }

// At most `count` of them, evenly spaced, with the last and, given two, the first.
std::vector<int64_t> Evenly(const std::vector<int64_t>& all, size_t count) {
  if (count == 0 || all.size() <= count) return all;
  if (count == 1) return {all.back()};
  std::vector<int64_t> chosen(count);
  for (size_t i = 0; i < count; ++i) chosen[i] = all[i * (all.size() - 1) / (count - 1)];
  return chosen;
}

// The ordinals that must go. Removing the point that leaves the narrowest gap keeps the rest evenly spread.
std::vector<int64_t> Surplus(const std::vector<int64_t>& all, size_t most_points) {
  if (all.size() == most_points + 1) {
    size_t best = 1;
    for (size_t i = 2; i + 1 < all.size(); ++i) {
      if (all[i + 1] - all[i - 1] < all[best + 1] - all[best - 1]) best = i;
    }
    return {all[best]};
  }
  std::vector<int64_t> surplus;
  std::ranges::set_difference(all, Evenly(all, most_points), std::back_inserter(surplus));
  return surplus;
}

}  // namespace

absl::StatusOr<HistoryStore> HistoryStore::Open(const std::string& path) {
  RECMETER_ASSIGN_OR_RETURN(Database database, Database::Open(path, kWording));
  // A file may be in WAL mode, whose shared memory a network file system lacks. Under an exclusive lock it needs none.
  RECMETER_RETURN_IF_ERROR(database.Execute("PRAGMA locking_mode = EXCLUSIVE"));
  RECMETER_RETURN_IF_ERROR(database.Execute("PRAGMA busy_timeout = 1000"));  // Somebody may be looking at it.
  RECMETER_ASSIGN_OR_RETURN(const int64_t version, database.Integer("PRAGMA user_version"));
  if (version != 0 && version != kVersion) {
    return absl::FailedPreconditionError(absl::StrCat("the history database ", Quote(path), " has version ", version,
                                                      ", and this release reads version ", kVersion));
  }
  RECMETER_RETURN_IF_ERROR(database.Execute("PRAGMA synchronous = FULL"));
  // This merges a WAL into the file. A journal that stays keeps its blocks, so points can be removed from a full disk.
  RECMETER_RETURN_IF_ERROR(database.Execute("PRAGMA journal_mode = PERSIST"));
  // The next read gives the lock up.
  RECMETER_RETURN_IF_ERROR(database.Execute("PRAGMA locking_mode = NORMAL"));
  RECMETER_RETURN_IF_ERROR(database.Execute("PRAGMA user_version"));
  HistoryStore store(std::move(database));
  if (version == 0) RECMETER_RETURN_IF_ERROR(store.CreateSchema());
  return store;
}

absl::Status HistoryStore::CreateSchema() {
  return database_.Transact([&] {
    RECMETER_RETURN_IF_ERROR(database_.Execute(
        "CREATE TABLE points (run_id BLOB NOT NULL, ordinal INTEGER NOT NULL, sequence INTEGER NOT NULL, "
        "attempt INTEGER NOT NULL, step INTEGER, row_count INTEGER NOT NULL, time_ns INTEGER NOT NULL, "
        "snapshot BLOB NOT NULL)"));
    // It covers the search, so that thinning reads no snapshot.
    RECMETER_RETURN_IF_ERROR(
        database_.Execute("CREATE INDEX points_of_run ON points (run_id, ordinal, step, time_ns)"));
    return database_.Execute("PRAGMA user_version = 1");
  });
}

absl::Status HistoryStore::Add(const std::string& run_id, const HistoryPoint& point, size_t most_points) {
  return database_.Transact([&]() -> absl::Status {
    RECMETER_ASSIGN_OR_RETURN(std::vector<int64_t> ordinals, Ordinals(run_id, {}));
    ordinals.push_back(ordinals.empty() ? 1 : ordinals.back() + 1);
    for (const int64_t ordinal : Surplus(ordinals, most_points)) {
      RECMETER_RETURN_IF_ERROR(
          database_.Execute("DELETE FROM points WHERE run_id = ? AND ordinal = ?", {run_id, ordinal}));
    }
    return database_.Execute("INSERT INTO points VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
                             {run_id, ordinals.back(), Signed(point.sequence), Signed(point.attempt), point.step,
                              point.rows, point.time_ns, point.snapshot});
  });
}

absl::Status HistoryStore::Supersede(const std::string& run_id, uint64_t sequence,
                                     const std::optional<Checkpoint>& checkpoint) {
  if (!checkpoint) {
    return database_.Execute("DELETE FROM points WHERE run_id = ? AND sequence < ?", {run_id, Signed(sequence)});
  }
  return database_.Execute("DELETE FROM points WHERE run_id = ? AND sequence < ? AND (attempt, step) > (?, ?)",
                           {run_id, Signed(sequence), Signed(checkpoint->attempt), checkpoint->step});
}

absl::Status HistoryStore::KeepPast(const std::string& run_id, int64_t rows) {
  return database_.Execute("DELETE FROM points WHERE run_id = ? AND row_count > ?", {run_id, rows});
}

absl::Status HistoryStore::DeleteRun(const std::string& run_id) {
  return database_.Execute("DELETE FROM points WHERE run_id = ?", {run_id});
}

absl::StatusOr<std::vector<std::string>> HistoryStore::RunIds() {
  std::vector<std::string> ids;
  RECMETER_RETURN_IF_ERROR(database_.Execute("SELECT DISTINCT run_id FROM points", {},
                                             [&](const Row& row) { ids.push_back(row.Bytes(0)); }));
  return ids;
}

absl::StatusOr<int64_t> HistoryStore::NewestRows(const std::string& run_id) {
  return database_.Integer("SELECT row_count FROM points WHERE run_id = ? ORDER BY ordinal DESC LIMIT 1", {run_id});
}

absl::StatusOr<std::vector<HistoryPoint>> HistoryStore::Query(const std::string& run_id, const HistoryQuery& query) {
  RECMETER_ASSIGN_OR_RETURN(const std::vector<int64_t> ordinals, Ordinals(run_id, query));
  std::vector<HistoryPoint> points;
  const auto add = [&](const Row& row) {
    points.push_back({.sequence = static_cast<uint64_t>(row.Integer(0).value_or(0)),
                      .attempt = static_cast<uint64_t>(row.Integer(1).value_or(0)),
                      .step = row.Integer(2),
                      .rows = row.Integer(3).value_or(0),
                      .time_ns = row.Integer(4).value_or(0),
                      .snapshot = row.Bytes(5)});
  };
  for (const int64_t ordinal : Evenly(ordinals, query.max_points)) {
    RECMETER_RETURN_IF_ERROR(database_.Execute(
        "SELECT sequence, attempt, step, row_count, time_ns, snapshot FROM points WHERE run_id = ? AND ordinal = ?",
        {run_id, ordinal}, add));
  }
  return points;
}

absl::StatusOr<std::vector<int64_t>> HistoryStore::Ordinals(const std::string& run_id, const HistoryQuery& query) {
  std::vector<int64_t> ordinals;
  RECMETER_RETURN_IF_ERROR(database_.Execute(
      "SELECT ordinal FROM points WHERE run_id = ?1 AND (?2 IS NULL OR step >= ?2) AND (?3 IS NULL OR step <= ?3) "
      "AND (?4 IS NULL OR time_ns >= ?4) AND (?5 IS NULL OR time_ns <= ?5) ORDER BY ordinal",
      {run_id, query.min_step, query.max_step, query.min_time_ns, query.max_time_ns},
      [&](const Row& row) { ordinals.push_back(row.Integer(0).value_or(0)); }));
  return ordinals;
}

}  // namespace recmeter::server
