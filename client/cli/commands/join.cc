#include "client/cli/commands/join.h"

#include <algorithm>

#include "absl/strings/str_format.h"
#include "client/core/trainer/status_macros.h"
#include "client/core/trainer/text.h"

namespace recmeter::client {

absl::StatusOr<v1::CompareEvaluationsResponse> JoinEvaluations(const Client& client, const Arguments& arguments,
                                                               const std::string& run_a, const std::string& run_b,
                                                               bool with_slices) {
  v1::CompareEvaluationsRequest request;
  request.set_run(run_a);
  request.set_other_run(run_b);
  request.mutable_evaluation()->set_name(arguments.evaluation.value_or(""));
  *request.mutable_other_evaluation() = request.evaluation();
  request.mutable_tasks()->Add(arguments.tasks.begin(), arguments.tasks.end());
  request.set_without_slices(!with_slices);
  CLIENT_ASSIGN_OR_RETURN(join, client.CompareEvaluations(request));
  const auto missing = std::ranges::find_if(arguments.tasks, [&](const std::string& name) {
    return std::ranges::count(join.tasks(), name, &v1::TaskComparison::name) == 0;
  });
  if (missing == arguments.tasks.end() && !join.tasks().empty()) return join;
  return absl::NotFoundError(absl::StrFormat(
      "the evaluations share no task%s of the kind probability, logit or score; tasks are matched by name",
      missing == arguments.tasks.end() ? "" : " " + Quoted(*missing)));
}

}  // namespace recmeter::client
