#pragma once

#include <deque>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "server/history/changes.h"
#include "server/history/history_store.h"

namespace recmeter::server {

// Keeps the store true to the runs, also through the store's failures: changes wait until it takes them, and a run is
// not read while it has points that should be gone. For one thread at a time.
class Recorder {
 public:
  // Gives a point's `snapshot`, with the values of that detail.
  using Encoder = std::function<std::string(const Snapshot&, Detail)>;

  // The store is opened on first use, and again on each use until that works.
  Recorder(std::string path, const HistoryOptions& options, Encoder encode)
      : path_(std::move(path)), options_(options), encode_(std::move(encode)) {}

  // Makes the run's changes that have been waiting, and then these. Gives the run's grid if it has made any and none is
  // left.
  std::optional<Grid> Apply(const std::string& run_id, std::vector<Change> changes);

  bool Owes(const std::string& run_id) const { return owed_.contains(run_id); }

  // The store, if it has nothing of the run that should be gone.
  absl::StatusOr<HistoryStore*> StoreFor(const std::string& run_id);

  void Delete(const std::string& run_id);

  // Deletes all of every run but these.
  void KeepOnly(const std::vector<std::string>& run_ids);

 private:
  absl::StatusOr<HistoryStore*> Store();
  absl::Status Make(const std::string& run_id, const Change& change);
  HistoryPoint PointOf(const Draft& draft) const;
  // Logs a failure, unless it is the one logged last. Says whether `status` is OK.
  bool Report(const absl::Status& status);

  const std::string path_;
  const HistoryOptions options_;
  const Encoder encode_;
  std::optional<HistoryStore> store_;
  std::map<std::string, std::deque<Change>> owed_;  // None is empty.
  absl::Status logged_;
};

}  // namespace recmeter::server
