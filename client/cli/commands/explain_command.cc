#include <set>

#include "client/cli/commands/commands.h"
#include "client/cli/report/explanation_report.h"
#include "client/core/trainer/status_macros.h"

namespace recmeter::client {

absl::StatusOr<std::string> Explain(const Arguments& arguments) {
  CLIENT_ASSIGN_OR_RETURN(client, Client::Create(arguments.connection));
  CLIENT_RETURN_IF_ERROR(FindRun(client, arguments.run, arguments.tasks).status());
  v1::ExplainChangeRequest request;
  request.set_run(arguments.run);
  if (arguments.steps) *request.mutable_steps() = *arguments.steps;
  if (arguments.baseline_steps) *request.mutable_baseline() = *arguments.baseline_steps;
  std::set<std::string> asked;
  v1::ExplainChangeResponse all;
  for (const std::string& task : arguments.tasks.empty() ? std::vector<std::string>(1) : arguments.tasks) {
    if (!asked.insert(task).second) continue;
    request.set_task(task);
    CLIENT_ASSIGN_OR_RETURN(answer, client.Explain(request));
    all.MergeFrom(answer);
  }
  return arguments.json ? ExplanationJson(arguments.run, all) : ExplanationText(all);
}

}  // namespace recmeter::client
