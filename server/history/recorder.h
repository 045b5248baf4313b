#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "server/history/history_store.h"
#include "server/model/run_progress.h"

namespace recmeter::server {

// Keeps the store true to the runs, also through the store's failures: until a change to a run's past has reached the
// store, that run is neither recorded nor read. For one thread at a time.
class Recorder {
 public:
  // The store is opened on first use, and again on each use until that works.
  Recorder(std::string path, size_t most_points) : path_(std::move(path)), most_points_(most_points) {}

  // As HistoryStore::KeepPast, for a run that has come back from its log with fewer rows than it may have had.
  void KeepPast(const std::string& run_id, int64_t rows);

  // Deletes the points of every run but these.
  void KeepOnly(const std::vector<std::string>& run_ids);

  // As HistoryStore::Supersede. A point from before `sequence` that arrives later is dropped too.
  void Supersede(const std::string& run_id, uint64_t sequence, const std::optional<Checkpoint>& checkpoint);

  void Delete(const std::string& run_id);

  // Whether a run of this many rows needs a point, and none is on its way. If so, Receive must follow.
  bool Expect(const std::string& run_id, int64_t rows);
  void Receive(const std::string& run_id, const std::optional<HistoryPoint>& point);

  absl::StatusOr<std::vector<HistoryPoint>> Query(const std::string& run_id, const HistoryQuery& query);

 private:
  struct Track {
    std::vector<std::function<absl::Status(HistoryStore&)>> owed;  // Changes that the store has yet to make.
    std::optional<int64_t> recorded_rows;                          // Unset until read from the store.
    uint64_t least_sequence = 0;
    bool expecting = false;
  };

  absl::StatusOr<HistoryStore*> Store();
  // The store, once it owes the run nothing.
  absl::StatusOr<HistoryStore*> StoreFor(const std::string& run_id);
  // Logs a failure, unless it is the one logged last. Says whether `status` is OK.
  bool Report(const absl::Status& status);

  const std::string path_;
  const size_t most_points_;
  std::optional<HistoryStore> store_;
  std::map<std::string, Track> tracks_;
  absl::Status logged_;
};

}  // namespace recmeter::server
