#pragma once

// What clients choose when they open a run.

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "metrics/families/selection.h"
#include "server/base/limits.h"

namespace recmeter::server {

// The rest of a run that a client has spread over several daemons, as in recmeter.v1.Spread.
struct Spread {
  std::vector<uint32_t> parts;
  uint32_t part = 0;
  std::vector<TaskConfig> other_tasks;
};

struct RunConfig {
  std::vector<TaskConfig> tasks;
  int64_t window_rows = 0;
  std::optional<bool> grouping_keys;  // Unset until a batch decides.
  bool reject_invalid = false;
  std::string segment_by;
  bool void_invalid = false;
  // False only in a run that release 0.1.0 stored. That keeps the defaults of its time, and rounds scores to float32.
  bool current_defaults = false;
  // Inputs and crosses, instead of `segment_by`. A complete configuration has a single input there.
  std::vector<std::string> segment_columns;
  std::optional<Spread> spread;
};

// From whichever of `segment_by` and `segment_columns` is set.
std::vector<SliceColumn> SliceColumnsOf(const RunConfig& config);

// With those on other daemons, which come last. Each part of a run accepts and refuses what the whole would.
std::vector<TaskConfig> AllTasks(const RunConfig& config);

// The same run, with the metrics' arguments spelled out wherever their defaults have changed since it was made.
RunConfig SpellOutOldDefaults(RunConfig config);

// Checks a client's configuration and fills in what it leaves to the daemon.
absl::StatusOr<RunConfig> CompleteConfig(RunConfig config, const Limits& limits);

// FAILED_PRECONDITION, naming the field, unless one who asks for `wanted` may have the run. Both are complete.
absl::Status CheckSameConfig(const std::string& run, const RunConfig& existing, const RunConfig& wanted);

}  // namespace recmeter::server
