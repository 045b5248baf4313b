#pragma once

// What `watch` knows of its daemons, and what follows from it.

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/time/time.h"
#include "client/cli/report/evaluation_report.h"
#include "client/cli/report/reading.h"

namespace recmeter::client {

struct RunView {
  bool OnlyEvaluates() const { return reading != nullptr && reading->rows == 0 && !evaluations.empty(); }
  // `reading` or, for a run that only evaluates, its latest evaluation.
  const Reading* Shown() const;

  std::string server;
  std::string name;
  std::string id;
  // Such as "gpu:0".
  std::string backend;
  int64_t window_size = 0;
  bool damaged = false;
  // By this machine's clock. Unset before the first.
  std::optional<absl::Time> last_batch;
  // Over the last few seconds. Unset until it has been seen twice.
  std::optional<double> rows_per_second;
  double steps_per_second = 0;

  // The last values that could be read, or null.
  std::shared_ptr<const Reading> reading;
  // When the daemon last stood by them.
  absl::Time confirmed = absl::InfinitePast();
  // Why the last poll brought none.
  absl::Status error;

  // Only for the run in focus: the daemon's points, followed by the readings since.
  Readings history;
  absl::Status history_error;
  std::vector<TaskSpike> spikes;

  // Only the latest of each name, unless the run is in focus.
  EvaluationSeries evaluations;
};

struct ServerView {
  // It stands for all the daemons, and has the runs that are spread over them.
  bool is_list() const { return address.find(',') != std::string::npos; }

  std::string address;
  // The first poll has ended.
  bool polled = false;
  // Of the last poll. After a failure, the runs are those of the last success.
  absl::Status status;
  std::vector<RunView> runs;
};

using Fleet = std::vector<std::shared_ptr<const ServerView>>;

// The names in `wanted` that no daemon has. Empty until all have been polled.
std::vector<std::string> MissingRuns(const Fleet& fleet, const std::vector<std::string>& wanted);

struct Laggard {
  uint32_t rank = 0;
  // Steps behind the leading rank.
  int64_t behind = 0;
  // Such as "is 120 steps behind" or "has not joined".
  std::string complaint;
};

// The ranks that have not joined, have lost their connection without closing, or trail the leader by more than the
// delays of sending explain. The furthest behind come first.
std::vector<Laggard> Laggards(const RunView& run);

enum class RunStatus { kLive, kLagging, kIdle, kFinished, kEmpty, kStale, kDamaged };

// `interval` is the time between polls.
RunStatus StateOf(const RunView& run, absl::Time now, absl::Duration interval);

// One word, such as "live".
const char* NameOf(RunStatus state);

}  // namespace recmeter::client
