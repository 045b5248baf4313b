#include "server/history/history_store.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/str_cat.h"
#include "metrics/status_macros.h"
#include "server/base/names.h"
#include "server/history/stored_sums.h"

namespace recmeter::server {
namespace {

constexpr int64_t kVersion = 2;
constexpr Database::Wording kWording{.name = "the history database",
                                     .remedy = "; to start a new one, move it away and restart the daemon"};

// Of each task.
constexpr int64_t kNewestSpikes = 4;
constexpr int64_t kWorstSpikes = 16;
// Of all tasks of a point. Only the slices and ranks of several starts together can be more.
constexpr size_t kMostParts = 65'536;

int64_t Signed(uint64_t count) { return static_cast<int64_t>(count); }

void KeepLargestParts(Interval& interval) {
  const size_t most = kMostParts / std::max<size_t>(interval.tasks.size(), 1);
  for (TaskInterval& task : interval.tasks) {
    std::vector<PartSums>& parts = task.sums.parts;
    if (parts.size() <= most) continue;
    std::ranges::stable_sort(parts, {}, [](const PartSums& one) { return -one.sums.cell.rows; });
    parts.resize(most);
    std::ranges::sort(parts, {}, &PartSums::part);
  }
}

// Without the squares, which `whole` lacks.
RowSums Remainder(RowSums whole, const RowSums& known) {
  for (int i = 0; i < kTermCount; ++i) {
    double& term = whole.cell.sums.term[i];
    const double rest = term - known.cell.sums.term[i];
    term = rest > 1e-12 * std::abs(term) ? rest : 0.0;  // Less is rounding.
  }
  const auto lessen = [](int64_t& count, int64_t by) { count = std::max<int64_t>(count - by, 0); };
  for (int i = 0; i < Census::kStandings; ++i) lessen(whole.census.rows[i], known.census.rows[i]);
  lessen(whole.invalid_rows.weight, known.invalid_rows.weight);
  lessen(whole.invalid_rows.prediction, known.invalid_rows.prediction);
  lessen(whole.invalid_rows.label, known.invalid_rows.label);
  whole.cell.rows = static_cast<double>(whole.census[Standing::kCounts]);
  return whole;
}

}  // namespace

absl::StatusOr<HistoryStore> HistoryStore::Open(const std::string& path, const HistoryOptions& options) {
  RECMETER_ASSIGN_OR_RETURN(Database database, Database::Open(path, kWording));
  // A file may be in WAL mode, whose shared memory a network file system lacks. Under an exclusive lock it needs none.
  RECMETER_RETURN_IF_ERROR(database.Execute("PRAGMA locking_mode = EXCLUSIVE"));
  RECMETER_RETURN_IF_ERROR(database.Execute("PRAGMA busy_timeout = 1000"));  // Somebody may be looking at it.
  RECMETER_ASSIGN_OR_RETURN(const int64_t version, database.Integer("PRAGMA user_version"));
  if (version < 0 || version > kVersion) {
    return absl::FailedPreconditionError(absl::StrCat("the history database ", Quote(path), " has version ", version,
                                                      ", and this release reads up to version ", kVersion));
  }
  RECMETER_RETURN_IF_ERROR(database.Execute("PRAGMA synchronous = FULL"));
  // This merges a WAL into the file. A journal that stays keeps its blocks, so points can be removed from a full disk.
  RECMETER_RETURN_IF_ERROR(database.Execute("PRAGMA journal_mode = PERSIST"));
  // The next read gives the lock up.
  RECMETER_RETURN_IF_ERROR(database.Execute("PRAGMA locking_mode = NORMAL"));
  RECMETER_RETURN_IF_ERROR(database.Execute("PRAGMA user_version"));
  HistoryStore store(std::move(database), options);
  if (version < kVersion) RECMETER_RETURN_IF_ERROR(store.database_.Transact([&] { return store.Migrate(version); }));
  return store;
}

absl::Status HistoryStore::Migrate(int64_t version) {
  if (version == 0) {
    RECMETER_RETURN_IF_ERROR(database_.Execute(
        "CREATE TABLE points (run_id BLOB NOT NULL, ordinal INTEGER NOT NULL, sequence INTEGER NOT NULL, "
        "attempt INTEGER NOT NULL, step INTEGER, row_count INTEGER NOT NULL, time_ns INTEGER NOT NULL, "
        "snapshot BLOB NOT NULL)"));
  }
  constexpr const char* kFromVersion1[] = {
      "ALTER TABLE points ADD COLUMN detail INTEGER NOT NULL DEFAULT 2",
      "ALTER TABLE points ADD COLUMN bytes INTEGER NOT NULL DEFAULT 0", "ALTER TABLE points ADD COLUMN sums BLOB",
      "ALTER TABLE points ADD COLUMN parts BLOB", "DROP INDEX IF EXISTS points_of_run",
      // It covers the headings, so that thinning and searching read no values.
      "CREATE INDEX headings ON points (run_id, ordinal, sequence, attempt, step, row_count, time_ns, detail, bytes)",
      ("CREATE TABLE runs (run_id BLOB PRIMARY KEY, step_level INTEGER NOT NULL DEFAULT 0, "
       "row_level INTEGER NOT NULL DEFAULT 0, lacks_sums INTEGER NOT NULL DEFAULT 0)"),
      "INSERT INTO runs (run_id, lacks_sums) SELECT DISTINCT run_id, 1 FROM points",
      ("CREATE TABLE spikes (run_id BLOB NOT NULL, task INTEGER NOT NULL, attempt INTEGER NOT NULL, "
       "first_step INTEGER NOT NULL, step INTEGER NOT NULL, sequence INTEGER NOT NULL, row_count INTEGER NOT NULL, "
       "rise_ppm INTEGER NOT NULL, sums BLOB NOT NULL, parts BLOB NOT NULL, "
       "PRIMARY KEY (run_id, task, attempt, first_step))"),
      "PRAGMA user_version = 2"};
  for (const char* statement : kFromVersion1) RECMETER_RETURN_IF_ERROR(database_.Execute(statement));
  return absl::OkStatus();
}

absl::Status HistoryStore::Add(const std::string& run_id, const Grid& grid, std::vector<HistoryPoint> points,
                               std::span<const SeenSpike> spikes) {
  return database_.Transact([&]() -> absl::Status {
    for (const SeenSpike& seen : spikes) RECMETER_RETURN_IF_ERROR(AddSpike(run_id, seen));
    return AddPoints(run_id, grid, std::move(points));
  });
}

absl::Status HistoryStore::AddPoints(const std::string& run_id, Grid grid, std::vector<HistoryPoint> points) {
  RECMETER_ASSIGN_OR_RETURN(const Grid stored, GridOf(run_id));
  RECMETER_ASSIGN_OR_RETURN(std::vector<Heading> headings, Headings(run_id));
  grid = grid.WiderOf(stored);
  // The others may belong to one of these.
  std::stable_partition(points.begin(), points.end(),
                        [](const HistoryPoint& point) { return !point.snapshot.empty(); });
  for (HistoryPoint& added : points) {
    const std::optional<size_t> home = FindHome(headings, grid, added);
    if (!home) {
      if (added.snapshot.empty()) continue;
      const int64_t ordinal = headings.empty() ? 1 : headings.back().ordinal + 1;
      RECMETER_ASSIGN_OR_RETURN(headings.emplace_back(), Write(run_id, ordinal, ordinal, std::move(added)));
      continue;
    }
    Heading& heading = headings[*home];
    const bool is_newer = std::pair(added.rows, added.detail) > std::pair(heading.rows, heading.detail);
    if (!is_newer && added.interval.tasks.empty()) continue;
    RECMETER_ASSIGN_OR_RETURN(HistoryPoint point, Load(run_id, {heading.ordinal, heading}, Sight::kParts));
    point.interval.Add(added.interval);
    if (is_newer) {
      if (added.rows == point.rows) added.attempt = point.attempt;
      added.step = added.rows == point.rows ? point.step : std::max(added.step, point.step);
      added.interval = std::move(point.interval);
      point = std::move(added);
    }
    RECMETER_ASSIGN_OR_RETURN(heading, Write(run_id, heading.ordinal, heading.ordinal, std::move(point)));
  }
  const bool has_widened = grid.step_level > stored.step_level || grid.row_level > stored.row_level;
  for (const PointRange& range : Thin(headings, options_, has_widened, grid)) {
    if (range.first_ordinal == range.last.ordinal) continue;
    RECMETER_ASSIGN_OR_RETURN(HistoryPoint point, Load(run_id, range, Sight::kParts));
    RECMETER_RETURN_IF_ERROR(Write(run_id, range.first_ordinal, range.last.ordinal, std::move(point)).status());
  }
  return database_.Execute(
      "INSERT INTO runs (run_id, step_level, row_level) VALUES (?1, ?2, ?3) "
      "ON CONFLICT (run_id) DO UPDATE SET step_level = ?2, row_level = ?3 WHERE (step_level, row_level) != (?2, ?3)",
      {run_id, grid.step_level, grid.row_level});
}

absl::StatusOr<Heading> HistoryStore::Write(const std::string& run_id, int64_t first_ordinal, int64_t ordinal,
                                            HistoryPoint point) {
  KeepLargestParts(point.interval);
  const StoredSums stored = EncodeSums(point.interval);
  const int64_t bytes = std::ssize(point.snapshot) + std::ssize(stored.sums) + std::ssize(stored.parts);
  RECMETER_RETURN_IF_ERROR(database_.Execute("DELETE FROM points WHERE run_id = ? AND ordinal BETWEEN ? AND ?",
                                             {run_id, first_ordinal, ordinal}));
  RECMETER_RETURN_IF_ERROR(database_.Execute(
      "INSERT INTO points VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
      {run_id, ordinal, Signed(point.sequence), Signed(point.attempt), point.step, point.rows, point.time_ns,
       point.snapshot, static_cast<int64_t>(point.detail), bytes, stored.sums, stored.parts}));
  return Heading{ordinal, point.sequence, point.attempt, point.step, point.rows, point.time_ns, point.detail, bytes};
}

absl::Status HistoryStore::AddSpike(const std::string& run_id, const SeenSpike& seen) {
  const Spike& spike = seen.spike;
  const StoredSums stored = EncodeSums(spike);
  const int64_t task = spike.task;
  const auto rise_ppm = static_cast<int64_t>(std::min(spike.Rise(), 1e12) * 1e6);
  RECMETER_RETURN_IF_ERROR(database_.Execute("INSERT OR REPLACE INTO spikes VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
                                             {run_id, task, Signed(spike.attempt), spike.steps.first, spike.steps.last,
                                              Signed(seen.sequence), seen.rows, rise_ppm, stored.sums, stored.parts}));
  return database_.Execute(
      "DELETE FROM spikes WHERE rowid IN (SELECT id FROM (SELECT rowid AS id, rise_ppm FROM spikes "
      "WHERE run_id = ? AND task = ? ORDER BY attempt DESC, first_step DESC LIMIT -1 OFFSET ?) "
      "ORDER BY rise_ppm DESC LIMIT -1 OFFSET ?)",
      {run_id, task, kNewestSpikes, kWorstSpikes});
}

absl::Status HistoryStore::AddRemainder(const std::string& run_id, HistoryPoint lifetime) {
  RECMETER_ASSIGN_OR_RETURN(const std::vector<Heading> headings, Headings(run_id));
  RECMETER_ASSIGN_OR_RETURN(const int64_t lacks_sums,
                            database_.Integer("SELECT lacks_sums FROM runs WHERE run_id = ?", {run_id}));
  const Heading last = headings.empty() ? Heading() : headings.back();
  Interval known;
  if (!headings.empty()) {
    RECMETER_ASSIGN_OR_RETURN(HistoryPoint all, Load(run_id, {0, last}, Sight::kTasks));
    known = std::move(all.interval);
  }
  if (!lifetime.step) lifetime.step = last.step;
  Interval& rest = lifetime.interval;
  rest.rows -= known.rows;
  for (size_t task = 0; task < std::min(rest.tasks.size(), known.tasks.size()); ++task) {
    rest.tasks[task].sums.all = Remainder(rest.tasks[task].sums.all, known.tasks[task].sums.all);
  }
  if (const std::optional<int64_t> step = lifetime.step) {
    const int64_t before = last.step.value_or(0);
    rest.steps = {before < *step ? before + 1 : *step, *step};
  }
  if (lacks_sums != 0 || rest.rows <= 0) rest = {};
  return Add(run_id, {}, {std::move(lifetime)}, {});
}

absl::Status HistoryStore::Supersede(const std::string& run_id, uint64_t sequence,
                                     const std::optional<Checkpoint>& checkpoint) {
  const int64_t attempt = checkpoint ? Signed(checkpoint->attempt) : -1;  // Every attempt is past -1.
  const int64_t step = checkpoint ? checkpoint->step : 0;
  return database_.Transact([&]() -> absl::Status {
    for (const char* statement :
         {"DELETE FROM points WHERE run_id = ? AND sequence < ? AND (attempt, step) > (?, ?)",
          "DELETE FROM spikes WHERE run_id = ? AND sequence < ? AND (attempt, step) > (?, ?)"}) {
      RECMETER_RETURN_IF_ERROR(database_.Execute(statement, {run_id, Signed(sequence), attempt, step}));
    }
    return checkpoint ? absl::OkStatus() : database_.Execute("DELETE FROM runs WHERE run_id = ?", {run_id});
  });
}

absl::Status HistoryStore::KeepPast(const std::string& run_id, int64_t rows) {
  RECMETER_RETURN_IF_ERROR(database_.Execute("DELETE FROM spikes WHERE run_id = ? AND row_count > ?", {run_id, rows}));
  return database_.Execute("DELETE FROM points WHERE run_id = ? AND row_count > ?", {run_id, rows});
}

absl::Status HistoryStore::DeleteRun(const std::string& run_id) { return Supersede(run_id, INT64_MAX, std::nullopt); }

absl::StatusOr<std::vector<std::string>> HistoryStore::RunIds() {
  std::vector<std::string> ids;
  RECMETER_RETURN_IF_ERROR(
      database_.Execute("SELECT run_id FROM runs", {}, [&](const Database::Row& row) { ids.push_back(row.Bytes(0)); }));
  return ids;
}

absl::StatusOr<bool> HistoryStore::Knows(const std::string& run_id) {
  RECMETER_ASSIGN_OR_RETURN(const int64_t count,
                            database_.Integer("SELECT count(*) FROM runs WHERE run_id = ?", {run_id}));
  return count > 0;
}

absl::StatusOr<Grid> HistoryStore::GridOf(const std::string& run_id) {
  Grid grid;
  const auto read = [&](const Database::Row& row) {
    const auto level = [&](int column) {
      return static_cast<int>(std::clamp<int64_t>(row.Integer(column).value_or(0), 0, kTopLevel));
    };
    grid = {level(0), level(1)};
  };
  RECMETER_RETURN_IF_ERROR(
      database_.Execute("SELECT step_level, row_level FROM runs WHERE run_id = ?", {run_id}, read));
  return grid;
}

absl::StatusOr<std::vector<Heading>> HistoryStore::Headings(const std::string& run_id) {
  std::vector<Heading> headings;
  const auto add = [&](const Database::Row& row) {
    const auto number = [&](int column) { return row.Integer(column).value_or(0); };
    headings.push_back({.ordinal = number(0),
                        .sequence = static_cast<uint64_t>(number(1)),
                        .attempt = static_cast<uint64_t>(number(2)),
                        .step = row.Integer(3),
                        .rows = number(4),
                        .time_ns = number(5),
                        .detail = static_cast<Detail>(number(6)),
                        .bytes = number(7)});
  };
  RECMETER_RETURN_IF_ERROR(
      database_.Execute("SELECT ordinal, sequence, attempt, step, row_count, time_ns, detail, bytes FROM points "
                        "WHERE run_id = ? ORDER BY ordinal",
                        {run_id}, add));
  return headings;
}

absl::StatusOr<HistoryPoint> HistoryStore::Load(const std::string& run_id, const PointRange& range, Sight sight) {
  const Heading& last = range.last;
  HistoryPoint point{.sequence = last.sequence,
                     .attempt = last.attempt,
                     .step = last.step,
                     .rows = last.rows,
                     .time_ns = last.time_ns,
                     .detail = last.detail};
  absl::Status decoded;
  const auto add = [&](const Database::Row& row) {
    point.snapshot = row.Bytes(0);
    const absl::StatusOr<Interval> interval = DecodeInterval({row.Bytes(1), row.Bytes(2)});
    decoded.Update(interval.status());
    if (interval.ok()) point.interval.Add(*interval);
  };
  RECMETER_RETURN_IF_ERROR(database_.Execute(
      "SELECT iif(ordinal = ?3, snapshot, NULL), iif(?4 > 0, sums, NULL), iif(?4 > 1, parts, NULL) FROM points "
      "WHERE run_id = ?1 AND ordinal BETWEEN ?2 AND ?3 ORDER BY ordinal",
      {run_id, sight == Sight::kNoSums ? last.ordinal : range.first_ordinal, last.ordinal, static_cast<int64_t>(sight)},
      add));
  RECMETER_RETURN_IF_ERROR(decoded);
  return point;
}

absl::StatusOr<std::vector<Spike>> HistoryStore::Spikes(const std::string& run_id, Sight sight) {
  std::vector<Spike> spikes;
  absl::Status decoded;
  const auto add = [&](const Database::Row& row) {
    absl::StatusOr<Spike> spike = DecodeSpike({row.Bytes(2), row.Bytes(3)});
    decoded.Update(spike.status());
    if (!spike.ok()) return;
    spike->task = static_cast<uint32_t>(row.Integer(0).value_or(0));
    spike->attempt = static_cast<uint64_t>(row.Integer(1).value_or(0));
    spikes.push_back(*std::move(spike));
  };
  RECMETER_RETURN_IF_ERROR(
      database_.Execute("SELECT task, attempt, sums, iif(?2 > 1, parts, NULL) FROM spikes WHERE run_id = ?1 ORDER BY "
                        "attempt, first_step, task",
                        {run_id, static_cast<int64_t>(sight)}, add));
  RECMETER_RETURN_IF_ERROR(decoded);
  return spikes;
}

}  // namespace recmeter::server
