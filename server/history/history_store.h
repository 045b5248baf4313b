#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "server/history/options.h"
#include "server/history/placement.h"
#include "server/history/point.h"
#include "server/model/run_progress.h"
#include "server/storage/database.h"

namespace recmeter::server {

// How much of the sums a read needs.
enum class Sight : uint8_t { kNoSums, kTasks, kParts };

// The points and spikes of all runs, by run id. A change is whole, and on disk, when its call returns. For one thread
// at a time.
//
// It is a SQLite file, whose `user_version` is the format's version. Other programs may read it meanwhile. Its tables:
// - `points`. `ordinal` is a point's place in its run, with gaps after thinning, and `time_ns` the time of its last
//   batch. `snapshot` is a serialized recmeter.v1.Snapshot without ranks, slices and the values that were not read, and
//   `detail` a Detail. stored_sums.h has `sums` and `parts`, and `bytes` is the size of the three blobs.
// - `spikes`, with the rise of NE in `rise_ppm`. `sequence` and `row_count` tell whether a rewind or a crash supersedes
//   one.
// - `runs` says how often a run's Grid has widened. With `lacks_sums`, it has points of version 1, which keep their
//   steps and values and have no interval.
class HistoryStore {
 public:
  // An empty path means memory. A file that is damaged or of a newer release is left as it is.
  static absl::StatusOr<HistoryStore> Open(const std::string& path, const HistoryOptions& options);

  // Adds each point to the stored one of its cell, or else after the others, and thins the run. The cells are then at
  // least as wide as those of `grid`. A spike replaces the one that began at the same step.
  absl::Status Add(const std::string& run_id, const Grid& grid, std::vector<HistoryPoint> points,
                   std::span<const SeenSpike> spikes);

  // Adds a point whose interval is the run's whole lifetime, less what the stored intervals have.
  absl::Status AddRemainder(const std::string& run_id, HistoryPoint lifetime);

  // Removes what is from before `sequence`: what lies past `checkpoint` or, without one, all.
  absl::Status Supersede(const std::string& run_id, uint64_t sequence, const std::optional<Checkpoint>& checkpoint);

  // Removes what cannot lie in the past of a run of this many rows.
  absl::Status KeepPast(const std::string& run_id, int64_t rows);

  absl::Status DeleteRun(const std::string& run_id);

  absl::StatusOr<std::vector<std::string>> RunIds();
  // Whether anything has been added for it, if only no points.
  absl::StatusOr<bool> Knows(const std::string& run_id);
  absl::StatusOr<Grid> GridOf(const std::string& run_id);
  absl::StatusOr<std::vector<Heading>> Headings(const std::string& run_id);
  absl::StatusOr<HistoryPoint> Load(const std::string& run_id, const PointRange& range, Sight sight);

  // Oldest first.
  absl::StatusOr<std::vector<Spike>> Spikes(const std::string& run_id, Sight sight);

 private:
  HistoryStore(Database database, const HistoryOptions& options) : database_(std::move(database)), options_(options) {}

  absl::Status Migrate(int64_t version);
  absl::Status AddPoints(const std::string& run_id, Grid grid, std::vector<HistoryPoint> points);
  // Replaces the points from `first_ordinal` to `ordinal`, if there are any.
  absl::StatusOr<Heading> Write(const std::string& run_id, int64_t first_ordinal, int64_t ordinal, HistoryPoint point);
  absl::Status AddSpike(const std::string& run_id, const SeenSpike& seen);

  Database database_;
  HistoryOptions options_;
};

}  // namespace recmeter::server
