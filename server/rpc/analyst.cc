#include "server/rpc/analyst.h"

#include <sys/resource.h>

#include <algorithm>
#include <type_traits>
#include <utility>

#include "absl/strings/str_cat.h"
#include "metrics/cores.h"
#include "metrics/kept/collector.h"
#include "metrics/kept/questions.h"
#include "metrics/status_macros.h"
#include "metrics/voiding.h"
#include "server/base/names.h"
#include "server/rpc/codec.h"
#include "server/rpc/join_codec.h"
#include "server/run/row_shelf.h"

namespace recmeter::server {
namespace {

// Rows times tasks, of a question that takes a fraction of a second.
constexpr int64_t kMostValuesOfSmallQuestion = 1 << 21;
constexpr int kAnalystNiceness = 10;

struct ChosenEvaluation {
  const RunSchema& schema() const { return *result.snapshot.progress().schema; }
  int64_t rows() const { return result.snapshot.progress().rows; }

  absl::StatusOr<kept::TableReader> Open() const { return kept->Open(); }

  absl::Status CheckKept(const Limits& limits) const {
    if (kept != nullptr) return absl::OkStatus();
    if (rows() == 0) return absl::FailedPreconditionError(description + " has no rows");
    return absl::FailedPreconditionError(
        absl::StrCat("the rows of ", description, " are not kept; ", RowShelf::Rule(limits)));
  }

  absl::Status LacksIds(const std::string& consequence) const {
    return absl::FailedPreconditionError(absl::StrCat(description, " has no example ids, so ", consequence,
                                                      "; give example_ids to its updates, or --id-column"));
  }

  Reading result;
  std::shared_ptr<const KeptRows> kept;
  std::string description;
};

absl::StatusOr<ChosenEvaluation> ChooseEvaluation(const Registry& registry, const std::string& name,
                                                  const v1::EvaluationChoice& choice) {
  RECMETER_ASSIGN_OR_RETURN(const auto run, registry.Find(name));
  EvaluationQuery query{.name = choice.name()};
  if (choice.has_attempt()) query.attempt = choice.attempt();
  if (choice.has_ordinal()) query.ordinal = choice.ordinal();
  RECMETER_ASSIGN_OR_RETURN(const Reading result, run->GetEvaluation(query));
  return ChosenEvaluation{result, result.kept_rows.lock(),
                          absl::StrCat("evaluation ", Quote(result.EvaluationName()), " of run ", Quote(name))};
}

}  // namespace

Analyst::Analyst(const Registry& registry) : registry_(registry), cores_(UsableCores()) {
  for (size_t lane = 0; lane < threads_.size(); ++lane) {
    threads_[lane] = std::jthread([this, lane](const std::stop_token& stop) { Serve(lane, stop); });
  }
}

absl::Status Analyst::Ask(const v1::GetCurvesRequest& request, const Reply<v1::GetCurvesResponse>& reply) {
  return AskOfOne(request, reply);
}

absl::Status Analyst::Ask(const v1::CompareTasksRequest& request, const Reply<v1::CompareTasksResponse>& reply) {
  return AskOfOne(request, reply);
}

template <typename Request, typename Response>
absl::Status Analyst::AskOfOne(const Request& request, const Reply<Response>& reply) {
  constexpr bool kTakesSample = std::is_same_v<Response, v1::GetCurvesResponse>;
  RECMETER_ASSIGN_OR_RETURN(const ChosenEvaluation chosen,
                            ChooseEvaluation(registry_, request.run(), request.evaluation()));
  RECMETER_ASSIGN_OR_RETURN(const Question question, Decode(request, chosen.schema()));
  const Plan& plan = chosen.schema().plan();
  RECMETER_RETURN_IF_ERROR(CheckNotVoid(plan, question, *chosen.result.snapshot.totals));
  RECMETER_RETURN_IF_ERROR(chosen.CheckKept(registry_.limits()));
  const int64_t most_rows = chosen.result.repeats ? INT64_MAX : kept::Collector::MostUnsampledRows(plan);
  const bool is_sample = chosen.rows() > most_rows;
  if (is_sample && !kTakesSample) {
    return chosen.LacksIds(absl::StrCat("with more than ", most_rows, " rows only a sample of them is kept"));
  }
  const auto work = [=](const kept::Effort& effort, Response& response) -> absl::Status {
    RECMETER_ASSIGN_OR_RETURN(const kept::TableReader table, chosen.Open());
    RECMETER_ASSIGN_OR_RETURN(std::vector<Sums> sums, kept::Answer(chosen.schema().plan(), table, question, effort));
    Encode(Answer{question, chosen.result.snapshot.revision, std::move(sums)}, response);
    response.set_window_rows(chosen.rows());
    if constexpr (kTakesSample) response.set_sampled_rows(is_sample ? table.rows : 0);
    return absl::OkStatus();
  };
  return Queue(std::min(chosen.rows(), most_rows), reply, work);
}

absl::Status Analyst::Ask(const v1::CompareEvaluationsRequest& request,
                          const Reply<v1::CompareEvaluationsResponse>& reply) {
  RECMETER_ASSIGN_OR_RETURN(const ChosenEvaluation a, ChooseEvaluation(registry_, request.run(), request.evaluation()));
  RECMETER_ASSIGN_OR_RETURN(const ChosenEvaluation b,
                            ChooseEvaluation(registry_, request.other_run(), request.other_evaluation()));
  for (const ChosenEvaluation* side : {&a, &b}) {
    if (side->rows() > 0 && !side->result.repeats) return side->LacksIds("its rows cannot be paired with others");
    RECMETER_RETURN_IF_ERROR(side->CheckKept(registry_.limits()));
  }
  const std::vector<TaskPair> tasks = SharedTasks(a.schema(), b.schema(), request);
  const auto work = [a, b, tasks, with_slices = !request.without_slices()](
                        const kept::Effort& effort, v1::CompareEvaluationsResponse& response) -> absl::Status {
    RECMETER_ASSIGN_OR_RETURN(const kept::TableReader table_a, a.Open());
    RECMETER_ASSIGN_OR_RETURN(const kept::TableReader table_b, b.Open());
    RECMETER_ASSIGN_OR_RETURN(const std::unique_ptr<kept::Join> join,
                              kept::Join::Create({a.schema().plan(), table_a}, {b.schema().plan(), table_b}, effort));
    return EncodeJoin(*join, a.result, b.result, tasks, with_slices, response);
  };
  return Queue(std::max(a.rows(), b.rows()) * std::max<int64_t>(std::ssize(tasks), 1), reply, work);
}

template <typename Response, typename Work>
absl::Status Analyst::Queue(int64_t values, const Reply<Response>& reply, Work work) {
  const int64_t limit = registry_.limits().waiting_calls;
  const std::lock_guard lock(mu_);
  std::deque<Job>& jobs = jobs_[values > kMostValuesOfSmallQuestion ? 1 : 0];
  if (std::ssize(jobs) >= limit) {
    return LimitError("too many questions about evaluations are waiting", "waiting_calls", limit);
  }
  jobs.emplace_back([this, reply, work = std::move(work)](const std::stop_token& stop) {
    const auto proceed = [&] {
      return reply.Sent() || stop.stop_requested() ? absl::UnavailableError("the daemon is stopping")
                                                   : absl::OkStatus();
    };
    Response response;
    absl::Status status = proceed();
    if (status.ok()) status = work({cores_, proceed}, response);
    reply.SendUnless(status, std::move(response));
  });
  wake_.notify_all();
  return absl::OkStatus();
}

void Analyst::Serve(size_t lane, const std::stop_token& stop) {
  // On Linux that is of this thread and those that it starts.
  setpriority(PRIO_PROCESS, 0, std::max(getpriority(PRIO_PROCESS, 0), kAnalystNiceness));
  std::unique_lock lock(mu_);
  while (wake_.wait(lock, stop, [&] { return !jobs_[lane].empty(); })) {
    Job job = std::move(jobs_[lane].front());
    jobs_[lane].pop_front();
    lock.unlock();
    std::exchange(job, nullptr)(stop);
    lock.lock();
  }
}

}  // namespace recmeter::server
