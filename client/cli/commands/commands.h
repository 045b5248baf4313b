#pragma once

// The subcommands. Each writes its notes to standard error. One that returns text leaves it to the caller to print.

#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "client/cli/commands/condition.h"
#include "client/cli/commands/task_choices.h"
#include "client/cli/console.h"
#include "recmeter/client.h"

namespace recmeter::client {

// The command line. A subcommand reads the fields that it has flags for.
struct Arguments {
  ConnectionOptions connection;
  std::string run;
  bool json = false;
  std::vector<std::string> tasks;  // Empty means all.
  HistoryQuery query;              // Its metrics are also those of `get`.
  std::optional<std::string> evaluation;

  // eval and send
  std::vector<std::string> files;
  std::string encoding;
  int64_t window_rows = 0;  // 0 if not given.
  v1::OnInvalid on_invalid = v1::ON_INVALID_UNSPECIFIED;
  TaskChoices task_choices;
  ColumnChoices columns;
  int64_t batch_rows = 65'536;
  std::string id_column;
  std::optional<int64_t> step;  // Of `evaluation`.
  std::string backend = "auto";

  // get
  absl::Duration max_age;

  // list and delete, whose `run` may be a pattern
  std::vector<v1::Tag> tags;  // Also those that `send` gives.
  std::vector<std::string> show;
  std::vector<std::string> sort;
  bool descending = false;
  bool yes = false;

  // history: a table, unless one of these or `json` is set
  bool plot = false;
  bool csv = false;
  absl::Duration since = absl::InfiniteDuration();

  // explain
  std::optional<v1::StepRange> steps;
  std::optional<v1::StepRange> baseline_steps;

  // curves
  uint32_t buckets = CurvesQuery().buckets;

  // compare, which without it takes two tasks of `run`
  std::optional<std::string> other_run;

  // check
  std::vector<Condition> conditions;
  absl::Duration max_idle = absl::Minutes(10);
  bool allow_incomplete = false;
  std::optional<std::string> baseline;

  // report, which also takes `runs`
  std::string output = "report.html";

  // watch
  std::vector<std::string> runs;  // Empty means all.
  absl::Duration interval = absl::Seconds(1);
  bool plain = false;
  bool once = false;
};

// NAME=VALUE, where a value that JSON would read as a number, a bool or a string is that, and any other is text.
v1::Tag ParseTag(const std::string& text);

// The run, if it is in service and has every one of `tasks`.
absl::StatusOr<v1::RunInfo> FindRun(const Client& client, const std::string& name,
                                    const std::vector<std::string>& tasks = {});

// Joins the two runs' latest evaluations that `arguments` names. The answer has at least one task, and all that they
// name.
absl::StatusOr<v1::CompareEvaluationsResponse> JoinEvaluations(const Client& client, const Arguments& arguments,
                                                               const std::string& run_a, const std::string& run_b,
                                                               bool with_slices);

// Prints the values, and fails if a fault of the files has left any undefined.
absl::StatusOr<ExitCode> Eval(const Arguments& given);
absl::StatusOr<std::string> Send(const Arguments& arguments);
// Without an address, it asks a private daemon.
absl::StatusOr<std::string> Metrics(const Arguments& arguments);
absl::StatusOr<std::string> Get(const Arguments& arguments);
// Shows the runs of the daemons that answer, and fails if any does not.
absl::StatusOr<ExitCode> List(const Arguments& arguments);
absl::StatusOr<std::string> Health(const Arguments& arguments);
absl::StatusOr<std::string> Reset(const Arguments& arguments);
absl::StatusOr<std::string> Delete(const Arguments& arguments);
absl::StatusOr<std::string> Report(const Arguments& arguments);
absl::StatusOr<std::string> History(const Arguments& arguments);
absl::StatusOr<std::string> Explain(const Arguments& arguments);
absl::StatusOr<std::string> Curves(const Arguments& arguments);
absl::StatusOr<std::string> Compare(const Arguments& arguments);
// The part of Compare that has an `other_run`.
absl::StatusOr<std::string> CompareRuns(const Arguments& arguments);
absl::StatusOr<ExitCode> Check(const Arguments& arguments);
// Returns only if it cannot start. Otherwise it ends the process.
absl::StatusOr<ExitCode> Watch(const Arguments& arguments);

}  // namespace recmeter::client
