#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "server/model/run_progress.h"
#include "server/storage/database.h"

namespace recmeter::server {

struct HistoryPoint {
  uint64_t sequence = 0;
  uint64_t attempt = 0;
  std::optional<int64_t> step;
  int64_t rows = 0;
  int64_t time_ns = 0;  // Since the Unix epoch.
  std::string snapshot;
};

// Bounds are inclusive. A point without a step is outside any bound on steps.
struct HistoryQuery {
  std::optional<int64_t> min_step;
  std::optional<int64_t> max_step;
  std::optional<int64_t> min_time_ns;
  std::optional<int64_t> max_time_ns;
  size_t max_points = 0;  // 0 means all.
};

// The recorded points of all runs, by run id. docs/history.md gives the format. A change is whole, and on disk, when
// its call returns. For one thread at a time.
class HistoryStore {
 public:
  // An empty path means memory. A file that is damaged or of a newer release is left as it is.
  static absl::StatusOr<HistoryStore> Open(const std::string& path);

  // Adds the run's newest point and thins the run to `most_points`, at least 2. The first and the newest stay.
  absl::Status Add(const std::string& run_id, const HistoryPoint& point, size_t most_points);

  // Removes the points from before `sequence`: those that lie past `checkpoint` or, without one, all.
  absl::Status Supersede(const std::string& run_id, uint64_t sequence, const std::optional<Checkpoint>& checkpoint);

  // Removes the points that cannot lie in the past of a run of this many rows.
  absl::Status KeepPast(const std::string& run_id, int64_t rows);

  absl::Status DeleteRun(const std::string& run_id);

  absl::StatusOr<std::vector<std::string>> RunIds();

  // The rows of the run's newest point, or 0.
  absl::StatusOr<int64_t> NewestRows(const std::string& run_id);

  // Oldest first.
  absl::StatusOr<std::vector<HistoryPoint>> Query(const std::string& run_id, const HistoryQuery& query);

 private:
  explicit HistoryStore(Database database) : database_(std::move(database)) {}

  absl::Status CreateSchema();
  absl::StatusOr<std::vector<int64_t>> Ordinals(const std::string& run_id, const HistoryQuery& query);

  Database database_;
};

}  // namespace recmeter::server
