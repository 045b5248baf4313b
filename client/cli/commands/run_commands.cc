// The subcommands that read or manage runs.

#include <algorithm>

#include "absl/strings/str_format.h"
#include "client/cli/commands/commands.h"
#include "client/cli/report/json_report.h"
#include "client/cli/report/text_report.h"
#include "client/cli/servers.h"
#include "client/core/trainer/status_macros.h"
#include "client/core/trainer/text.h"

namespace recmeter::client {

absl::StatusOr<v1::RunInfo> FindRun(const Client& client, const std::string& name,
                                    const std::vector<std::string>& tasks) {
  CLIENT_ASSIGN_OR_RETURN(run, client.DescribeRun(name));
  CLIENT_RETURN_IF_ERROR(CheckInService(run));
  const std::vector<std::string> names = TaskNames(run.config());
  for (const std::string& task : tasks) {
    if (std::ranges::count(names, task) > 0) continue;
    return absl::NotFoundError(
        absl::StrFormat("run %s has no task %s; it has %s", Quoted(name), Quoted(task), Listed(names)));
  }
  return run;
}

absl::StatusOr<std::string> Get(const Arguments& arguments) {
  CLIENT_ASSIGN_OR_RETURN(client, Client::Create(arguments.connection));
  CLIENT_ASSIGN_OR_RETURN(run, FindRun(client, arguments.run));
  if (arguments.evaluation) {
    CLIENT_ASSIGN_OR_RETURN(result, client.GetEvaluation(arguments.run, {.name = *arguments.evaluation}));
    if (arguments.json) return SnapshotJson(result, &run);
    return SnapshotText(result, EvaluationTitle(run.name(), result));
  }
  CLIENT_ASSIGN_OR_RETURN(snapshot, client.GetSnapshot(arguments.run, {.metrics = arguments.query.metrics,
                                                                       .max_age = arguments.max_age,
                                                                       .run_id = run.run_id()}));
  if (arguments.json) return SnapshotJson(snapshot, &run);
  return SnapshotText(snapshot, "run " + Quoted(run.name())) + EvaluationsText(run);
}

absl::StatusOr<std::string> Health(const Arguments& arguments) {
  CLIENT_ASSIGN_OR_RETURN(client, Client::Create(arguments.connection));
  CLIENT_RETURN_IF_ERROR(client.CheckHealth());
  return "serving\n";
}

absl::StatusOr<std::string> Reset(const Arguments& arguments) {
  CLIENT_ASSIGN_OR_RETURN(client, Client::Create(arguments.connection));
  CLIENT_RETURN_IF_ERROR(client.ResetRun(arguments.run));
  Note("reset run " + Quoted(arguments.run));
  return "";
}

}  // namespace recmeter::client
