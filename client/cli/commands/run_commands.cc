// The subcommands that read or manage runs.

#include <algorithm>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "client/cli/commands/commands.h"
#include "client/cli/commands/servers.h"
#include "client/cli/console.h"
#include "client/cli/report/json_report.h"
#include "client/cli/report/text_report.h"
#include "client/core/trainer/status_macros.h"
#include "client/core/trainer/text.h"

namespace recmeter::client {

absl::Status CheckInService(const v1::RunInfo& run) {
  if (run.damage().empty()) return absl::OkStatus();
  return absl::DataLossError(run.damage() + "; its files stay on the daemon until `recmeter delete` removes it");
}

absl::Status CheckTasks(const v1::RunInfo& run, const std::vector<std::string>& tasks) {
  std::vector<std::string> names;
  for (const v1::TaskConfig& task : run.config().tasks()) names.push_back(task.name());
  for (const std::string& name : tasks) {
    if (std::ranges::count(names, name) > 0) continue;
    const auto quote = [](std::string* out, const std::string& task) { *out += Quoted(task); };
    return absl::NotFoundError(absl::StrFormat("run %s has no task %s; it has %s", Quoted(run.name()), Quoted(name),
                                               absl::StrJoin(names, ", ", quote)));
  }
  return absl::OkStatus();
}

absl::StatusOr<std::string> Get(const Arguments& arguments) {
  CLIENT_ASSIGN_OR_RETURN(client, Client::Create(arguments.connection));
  CLIENT_ASSIGN_OR_RETURN(run, client.DescribeRun(arguments.run));
  CLIENT_RETURN_IF_ERROR(CheckInService(run));
  if (arguments.evaluation) {
    CLIENT_ASSIGN_OR_RETURN(result, client.GetEvaluation(arguments.run, {.name = *arguments.evaluation}));
    if (arguments.json) return SnapshotJson(result, &run);
    const v1::EvaluationId& id = result.evaluation();
    return SnapshotText(result, absl::StrFormat("run %s, evaluation %s (attempt %d, ordinal %d)", Quoted(run.name()),
                                                Quoted(id.name()), id.attempt(), id.ordinal()));
  }
  CLIENT_ASSIGN_OR_RETURN(snapshot, client.GetSnapshot(arguments.run, {.metrics = arguments.metrics,
                                                                       .max_age = arguments.max_age,
                                                                       .run_id = run.run_id()}));
  if (arguments.json) return SnapshotJson(snapshot, &run);
  return SnapshotText(snapshot, "run " + Quoted(run.name())) + EvaluationsText(run);
}

ExitCode List(const Arguments& arguments) {
  const absl::StatusOr<std::vector<Server>> servers = ConnectToEach(arguments.connection);
  if (!servers.ok()) return Conclude(servers.status());
  const std::vector<Listing> listings = ListEach(*servers);
  std::vector<absl::Status> failures;
  bool any_run = false;
  for (const Listing& listing : listings) {
    if (!listing.status.ok()) failures.push_back(listing.status);
    any_run = any_run || !listing.runs.empty();
  }
  if (failures.size() < listings.size()) {
    if (arguments.json || any_run) {
      const absl::Status printed = Print(arguments.json ? RunsJson(listings) : RunsText(listings));
      if (!printed.ok()) return Conclude(printed);
    } else if (failures.empty()) {
      Note("no runs yet; start one with `recmeter send FILE --run NAME`");
    }
  }
  return ConcludeAll(failures);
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

absl::StatusOr<std::string> Delete(const Arguments& arguments) {
  CLIENT_ASSIGN_OR_RETURN(client, Client::Create(arguments.connection));
  CLIENT_RETURN_IF_ERROR(client.DeleteRun(arguments.run));
  Note("deleted run " + Quoted(arguments.run));
  return "";
}

}  // namespace recmeter::client
