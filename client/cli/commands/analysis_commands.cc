// The subcommands that list the metrics, and that ask more of a run than its values.

#include <algorithm>
#include <set>

#include "absl/strings/str_format.h"
#include "client/cli/commands/commands.h"
#include "client/cli/report/analysis_report.h"
#include "client/cli/report/comparison_report.h"
#include "client/cli/report/explanation_report.h"
#include "client/cli/report/reading.h"
#include "client/core/kinds.h"
#include "client/core/trainer/private_daemon.h"
#include "client/core/trainer/status_macros.h"
#include "client/core/trainer/text.h"
#include "client/files/errors.h"

namespace recmeter::client {
namespace {

// What a question about one run is over.
struct Ground {
  std::string Scope() const { return evaluation ? " in evaluation " + Quoted(evaluation->name) : " in the window"; }

  std::optional<EvaluationQuery> evaluation;
  std::vector<std::string> tasks;  // Those named, or else all that rank rows against binary labels.
};

absl::StatusOr<Ground> ChooseGround(const Client& client, const Arguments& arguments) {
  const std::string& name = arguments.run;
  Ground ground{.tasks = arguments.tasks};
  // An evaluation beside the run may have other tasks.
  CLIENT_ASSIGN_OR_RETURN(run, FindRun(client, name, arguments.evaluation ? std::vector<std::string>() : ground.tasks));
  std::vector<std::string> all = TaskNames(run.config());
  if (arguments.evaluation) {
    CLIENT_ASSIGN_OR_RETURN(result, client.GetEvaluation(name, {.name = *arguments.evaluation}));
    ground.evaluation = {result.evaluation().name(), result.evaluation().attempt(), result.evaluation().ordinal()};
    if (const std::string gaps = Gaps(FromProto(result), kWindow); !gaps.empty()) Note("warning: incomplete: " + gaps);
    all.clear();
    for (const v1::TaskSnapshot& task : result.tasks()) all.push_back(task.name());
  } else if (run.rows() == 0 && !run.evaluations().empty()) {
    Note("the run has only evaluations; add --evaluation NAME");
  }
  if (!ground.tasks.empty()) return ground;
  for (const v1::TaskConfig& task : run.config().tasks()) {
    if (!IsRanked(task.kind())) std::erase(all, task.name());
  }
  ground.tasks = std::move(all);
  if (!ground.tasks.empty()) return ground;
  return absl::FailedPreconditionError(absl::StrFormat(
      "run %s has no task of the kind probability, logit or score; `recmeter get` shows the values of other kinds",
      Quoted(name)));
}

absl::StatusOr<std::string> CompareTasks(const Arguments& arguments) {
  CLIENT_ASSIGN_OR_RETURN(client, Client::Create(arguments.connection));
  CLIENT_ASSIGN_OR_RETURN(ground, ChooseGround(client, arguments));
  const std::vector<std::string>& tasks = ground.tasks;
  if (tasks.size() != 2) {
    return Refusal("a comparison takes two tasks, not %d (%s); give --task A --task B, or name a second run",
                   tasks.size(), Listed(tasks));
  }
  CLIENT_ASSIGN_OR_RETURN(answer, client.CompareTasks(arguments.run, tasks[0], tasks[1], ground.evaluation));
  if (answer.differing_rows() > 0) {
    Note(
        absl::StrFormat("warning: the tasks differ in the label, weight or validity of %s of %s, so this does not say "
                        "which model is better; give both tasks the same labels and weights",
                        WithCommas(answer.differing_rows()), Counted(answer.window_rows(), "row")));
  }
  return arguments.json ? ComparisonJson(arguments.run, tasks[0], tasks[1], answer)
                        : ComparisonText("run " + Quoted(arguments.run), ground.Scope(), tasks[0], tasks[1], answer);
}

absl::StatusOr<std::string> CompareEvaluations(const Arguments& arguments, const std::string& other_run) {
  CLIENT_ASSIGN_OR_RETURN(client, Client::Create(arguments.connection));
  CLIENT_ASSIGN_OR_RETURN(join, JoinEvaluations(client, arguments, arguments.run, other_run, /*with_slices=*/true));
  if (join.shared_ids() == 0) {
    return absl::FailedPreconditionError(
        "the evaluations share no example id; give an example the same id in both jobs");
  }
  if (!arguments.json) return JoinText(arguments.run, other_run, join);
  for (const std::string& note : JoinNotes(join)) Note(note);
  return JoinJson(arguments.run, other_run, join);
}

}  // namespace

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
  std::string problem = absl::StrFormat(
      "the evaluations share no task%s of the kind probability, logit or score; tasks are matched by name",
      missing == arguments.tasks.end() ? "" : " " + Quoted(*missing));
  for (const std::string& tasks : UnmatchedTasks(join)) problem += "; " + tasks;
  return absl::NotFoundError(problem);
}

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

absl::StatusOr<std::string> Curves(const Arguments& arguments) {
  CLIENT_ASSIGN_OR_RETURN(client, Client::Create(arguments.connection));
  CLIENT_ASSIGN_OR_RETURN(ground, ChooseGround(client, arguments));
  std::vector<v1::GetCurvesResponse> answers;
  for (const std::string& task : ground.tasks) {
    CLIENT_ASSIGN_OR_RETURN(
        answer,
        client.GetCurves(arguments.run, {.task = task, .buckets = arguments.buckets, .evaluation = ground.evaluation}));
    answers.push_back(std::move(answer));
  }
  return arguments.json ? CurvesJson(arguments.run, answers)
                        : CurvesPlots(answers, ground.Scope(), OutputSize(), Appearance::OfOutput());
}

absl::StatusOr<std::string> Compare(const Arguments& arguments) {
  if (arguments.other_run && !arguments.evaluation) return CompareRuns(arguments);
  if (!arguments.query.metrics.empty() || arguments.query.max_points > 0) {
    return absl::InvalidArgumentError(
        "--metrics and --points are for two runs' histories; leave them out, or name a second run and no evaluation");
  }
  return arguments.other_run ? CompareEvaluations(arguments, *arguments.other_run) : CompareTasks(arguments);
}

}  // namespace recmeter::client
