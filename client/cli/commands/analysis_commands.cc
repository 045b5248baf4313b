// The subcommands that list the metrics, and that ask more of a window than its values.

#include "absl/strings/str_format.h"
#include "client/cli/commands/commands.h"
#include "client/cli/report/analysis_report.h"
#include "client/cli/report/json_report.h"
#include "client/cli/report/kinds.h"
#include "client/core/trainer/private_daemon.h"
#include "client/core/trainer/status_macros.h"
#include "client/core/trainer/text.h"
#include "client/files/errors.h"

namespace recmeter::client {
namespace {

// Those named, or else all that rank rows against binary labels.
absl::StatusOr<std::vector<std::string>> ChooseTasks(const Client& client, const std::string& name,
                                                     std::vector<std::string> tasks) {
  CLIENT_ASSIGN_OR_RETURN(run, FindRun(client, name, tasks));
  if (!tasks.empty()) return tasks;
  for (const v1::TaskConfig& task : run.config().tasks()) {
    if (IsRanked(task.kind())) tasks.push_back(task.name());
  }
  if (!tasks.empty()) return tasks;
  return absl::FailedPreconditionError(absl::StrFormat(
      "run %s has no task of the kind probability, logit or score; `recmeter get` shows the values of other kinds",
      Quoted(name)));
}

absl::StatusOr<std::string> CompareTasks(const Arguments& arguments) {
  if (!arguments.query.metrics.empty() || arguments.query.max_points > 0) {
    return absl::InvalidArgumentError("--metrics and --points are for two runs; leave them out, or name a second run");
  }
  CLIENT_ASSIGN_OR_RETURN(client, Client::Create(arguments.connection));
  CLIENT_ASSIGN_OR_RETURN(tasks, ChooseTasks(client, arguments.run, arguments.tasks));
  if (tasks.size() != 2) {
    return Refusal("a comparison takes two tasks, not %d (%s); give --task A --task B, or name a second run",
                   tasks.size(), Listed(tasks));
  }
  CLIENT_ASSIGN_OR_RETURN(answer, client.CompareTasks(arguments.run, tasks[0], tasks[1]));
  if (answer.differing_rows() > 0) {
    Note(
        absl::StrFormat("warning: the tasks differ in the label, weight or validity of %s of %s, so this does not say "
                        "which model is better; give both tasks the same labels and weights",
                        WithCommas(answer.differing_rows()), Counted(answer.window_rows(), "row")));
  }
  return (arguments.json ? ComparisonJson : ComparisonText)(arguments.run, tasks[0], tasks[1], answer);
}

}  // namespace

absl::StatusOr<std::string> Metrics(const Arguments& arguments) {
  ConnectionOptions connection = arguments.connection;
  std::unique_ptr<PrivateDaemon> daemon;
  if (connection.address.empty()) {
    CLIENT_ASSIGN_OR_RETURN(started, PrivateDaemon::Join({.flags = {"--backend", "cpu"}}));
    daemon = std::move(started);
    connection = {.address = daemon->address(), .timeout = connection.timeout};
  }
  CLIENT_ASSIGN_OR_RETURN(client, Client::Create(connection));
  CLIENT_ASSIGN_OR_RETURN(catalogue, client.ListMetrics());
  return arguments.json ? CatalogueJson(catalogue) : CatalogueText(catalogue);
}

absl::StatusOr<std::string> Curves(const Arguments& arguments) {
  CLIENT_ASSIGN_OR_RETURN(client, Client::Create(arguments.connection));
  CLIENT_ASSIGN_OR_RETURN(tasks, ChooseTasks(client, arguments.run, arguments.tasks));
  std::vector<v1::GetCurvesResponse> answers;
  for (const std::string& task : tasks) {
    CLIENT_ASSIGN_OR_RETURN(answer, client.GetCurves(arguments.run, {.task = task, .buckets = arguments.buckets}));
    answers.push_back(std::move(answer));
  }
  return arguments.json ? CurvesJson(arguments.run, answers)
                        : CurvesPlots(answers, OutputSize(), Appearance::OfOutput());
}

absl::StatusOr<std::string> Compare(const Arguments& arguments) {
  return arguments.other_run ? CompareRuns(arguments) : CompareTasks(arguments);
}

}  // namespace recmeter::client
