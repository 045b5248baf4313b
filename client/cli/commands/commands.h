#pragma once

// The subcommands that ask a daemon. Each writes its notes to standard error. One that returns text leaves it to the
// caller to print.

#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "client/cli/commands/condition.h"
#include "client/cli/console.h"
#include "recmeter/client.h"

namespace recmeter::client {

// The command line. A subcommand reads the fields that it has flags for.
struct Arguments {
  ConnectionOptions connection;
  std::string run;
  bool json = false;
  std::vector<std::string> metrics;

  std::optional<std::string> evaluation;
  absl::Duration max_age;
};

struct HistoryArguments {
  ConnectionOptions connection;
  std::string run;
  HistoryQuery query;
  absl::Duration since = absl::InfiniteDuration();
  // Empty means all.
  std::vector<std::string> tasks;
  // At most one. None means a table.
  bool plot = false;
  bool csv = false;
  bool json = false;
};

struct CurvesArguments {
  ConnectionOptions connection;
  std::string run;
  // Empty means all that have curves.
  std::vector<std::string> tasks;
  uint32_t buckets = CurvesQuery().buckets;
  bool json = false;
};

struct CompareArguments {
  ConnectionOptions connection;
  std::string run;
  // Without it, two tasks of `run` are compared.
  std::optional<std::string> other_run;
  std::vector<std::string> tasks;
  // Only its metrics and `max_points`.
  HistoryQuery query;
  bool json = false;
};

struct CheckArguments {
  ConnectionOptions connection;
  std::string run;
  std::vector<Condition> conditions;
  std::optional<std::string> evaluation;
  absl::Duration max_idle = absl::Minutes(10);
  bool allow_incomplete = false;
};

struct WatchArguments {
  ConnectionOptions connection;
  // Empty means all.
  std::vector<std::string> runs;
  absl::Duration interval = absl::Seconds(1);
  bool plain = false;
  bool once = false;
};

// DATA_LOSS, with the reason, for a damaged run.
absl::Status CheckInService(const v1::RunInfo& run);
// NOT_FOUND unless the run has every one of `tasks`.
absl::Status CheckTasks(const v1::RunInfo& run, const std::vector<std::string>& tasks);

// Without an address, it asks a private daemon.
absl::StatusOr<std::string> Metrics(const Arguments& arguments);
absl::StatusOr<std::string> Get(const Arguments& arguments);
// Shows the runs of the daemons that answer, and fails if any does not.
ExitCode List(const Arguments& arguments);
absl::StatusOr<std::string> Health(const Arguments& arguments);
absl::StatusOr<std::string> Reset(const Arguments& arguments);
absl::StatusOr<std::string> Delete(const Arguments& arguments);
absl::StatusOr<std::string> History(const HistoryArguments& arguments);
absl::StatusOr<std::string> Curves(const CurvesArguments& arguments);
absl::StatusOr<std::string> Compare(const CompareArguments& arguments);
// The part of Compare that has an `other_run`.
absl::StatusOr<std::string> CompareRuns(const CompareArguments& arguments);
ExitCode Check(const CheckArguments& arguments);
// Returns only if it cannot start. Otherwise it ends the process.
ExitCode Watch(const WatchArguments& arguments);

}  // namespace recmeter::client
