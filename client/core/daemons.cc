#include "client/core/daemons.h"

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "client/core/in_parallel.h"
#include "client/core/spread_merge.h"
#include "client/core/spread_request.h"
#include "client/core/trainer/placement.h"

namespace recmeter::client {
namespace {

using Stub = Connection::Stub;

// How long a daemon gets to say what it has: at first, once it has been found away, and for a moment after that.
constexpr absl::Duration kFirstPatience = absl::Seconds(5);
constexpr absl::Duration kLaterPatience = absl::Milliseconds(1500);  // Longer than kMaxReconnectDelay.
constexpr absl::Duration kMomentsPatience = absl::Milliseconds(200);

bool IsAway(const absl::Status& status) { return absl::IsUnavailable(status) || absl::IsDeadlineExceeded(status); }

bool IsNoRun(const Sighting& one) { return !one.run.ok() || MayBeSpill(*one.run); }

}  // namespace

absl::Status Naming(const std::string& address, const absl::Status& error) {
  if (error.ok() || absl::StrContains(error.message(), address)) return error;
  return {error.code(), absl::StrCat(address, ": ", error.message())};
}

absl::StatusOr<std::shared_ptr<const Daemons>> Daemons::Create(const ConnectionOptions& options,
                                                               const Credentials& credentials) {
  std::vector<std::string> addresses = SplitAddresses(options.address);
  if (addresses.empty()) addresses.emplace_back();  // Which is refused.
  std::vector<std::shared_ptr<const Connection>> connections;
  ConnectionOptions one = options;
  for (const std::string& address : addresses) {
    one.address = address;
    CLIENT_ASSIGN_OR_RETURN(connection, Connection::Create(one, credentials));
    connections.push_back(std::move(connection));
  }
  return std::make_shared<const Daemons>(std::move(connections));
}

std::shared_ptr<const Connection> Daemons::Named(const std::string& server) const {
  const auto found = std::ranges::find(connections_, server, [](const auto& one) { return one->options().address; });
  return found == connections_.end() ? nullptr : *found;
}

absl::Status Daemons::CheckHealth() const {
  std::vector<absl::Status> each(connections_.size());
  InParallel(each.size(), [&](size_t daemon) { each[daemon] = connections_[daemon]->CheckHealth(); });
  for (const absl::Status& health : each) CLIENT_RETURN_IF_ERROR(health);
  return absl::OkStatus();
}

template <typename Request, typename Response>
absl::StatusOr<Response> Daemons::AskBriefly(size_t daemon, Connection::Method<Request, Response> method,
                                             std::string_view run, const Request& request) const {
  const Connection& connection = *connections_[daemon];
  std::unique_lock lock(mu_);
  const std::optional<absl::Time> away_at = away_at_[daemon];
  lock.unlock();
  const absl::Duration patience =
      std::min(connection.options().timeout, !away_at                                    ? kFirstPatience
                                             : absl::Now() - *away_at > kMomentsPatience ? kLaterPatience
                                                                                         : kMomentsPatience);
  const auto call = [&] {
    grpc::ClientContext context;
    context.set_deadline(absl::ToChronoTime(absl::Now() + patience));
    connection.route().WaitForRecovery(std::min(patience, kLaterPatience) * 3 / 4);
    return connection.Call(method, run, request, context, patience);
  };
  // As in Connection::Read.
  const bool was_connected = connection.route().IsConnected();
  absl::StatusOr<Response> response = call();
  if (was_connected && absl::IsUnavailable(response.status())) response = call();
  lock.lock();
  away_at_[daemon] = IsAway(response.status()) ? std::optional(absl::Now()) : std::nullopt;
  return response;
}

std::vector<Sighting> Daemons::Look(const std::string& name, const std::string& id) const {
  v1::DescribeRunRequest request;
  request.set_run(name);
  const std::set<std::string> ids = absl::StrSplit(id, kBetweenRunIds, absl::SkipEmpty());
  std::vector<Sighting> sightings(connections_.size());
  const auto note = [&](size_t daemon, absl::StatusOr<v1::DescribeRunResponse> answer) {
    Sighting& sighting = sightings[daemon];
    sighting.server = connections_[daemon]->options().address;
    if (!answer.ok()) {
      sighting.run = absl::IsNotFound(answer.status()) ? answer.status() : Naming(sighting.server, answer.status());
    } else if (!ids.empty() && !ids.contains(answer->run().run_id())) {
      sighting.run = absl::NotFoundError("another start has taken the name " + Quoted(name));
    } else {
      sighting.run = std::move(*answer->mutable_run());
    }
  };
  InParallel(sightings.size(),
             [&](size_t daemon) { note(daemon, AskBriefly(daemon, &Stub::DescribeRun, name, request)); });
  if (std::ranges::none_of(sightings, [](const Sighting& one) { return one.run.ok(); })) {
    // There is nothing to show meanwhile, so a slow one gets all its time.
    InParallel(sightings.size(), [&](size_t daemon) {
      const Connection& connection = *connections_[daemon];
      if (!absl::IsDeadlineExceeded(sightings[daemon].run.status()) || connection.options().timeout <= kFirstPatience)
        return;
      note(daemon, connection.Read(&Stub::DescribeRun, name, request));
    });
  }
  return sightings;
}

absl::Status Daemons::PlaceEvaluation(const Message& request, const std::string& field, v1::RunInfo& run,
                                      std::map<std::string, std::string>& faults) const {
  const google::protobuf::FieldDescriptor* const found = request.GetDescriptor()->FindFieldByName(field);
  if (found == nullptr || found->message_type() != v1::EvaluationChoice::descriptor()) {
    return absl::OkStatus();
  }
  const bool may_mean_window = request.GetDescriptor() != v1::CompareEvaluationsRequest::descriptor();
  if (may_mean_window && !request.GetReflection()->HasField(request, found)) return absl::OkStatus();
  const auto& choice = static_cast<const v1::EvaluationChoice&>(request.GetReflection()->GetMessage(request, found));
  v1::GetEvaluationRequest wanted;
  wanted.set_run(run.name());
  wanted.set_name(choice.name());
  if (choice.has_attempt()) wanted.set_attempt(choice.attempt());
  if (choice.has_ordinal()) wanted.set_ordinal(choice.ordinal());
  CLIENT_ASSIGN_OR_RETURN(result, Read(&Stub::GetEvaluation, run.name(), wanted));
  for (const v1::SnapshotPart& part : result.snapshot().parts()) {
    if (!part.fault().empty()) faults.emplace(part.server(), "run " + Quoted(run.name()) + ": " + part.fault());
  }
  TakeTasksOf(result.snapshot(), run);
  return absl::OkStatus();
}

absl::Status Daemons::Gather(const Message& request, const AskOne& ask, Message& response) const {
  const bool reads_evaluations = request.GetDescriptor() == v1::GetEvaluationRequest::descriptor() ||
                                 request.GetDescriptor() == v1::ListEvaluationsRequest::descriptor();
  const std::vector<Sighting> sightings = Look(TextField(request, "run"), TextField(request, "run_id"));
  CLIENT_ASSIGN_OR_RETURN(run, JoinRun(sightings));
  if (reads_evaluations) AddOtherDaemons(sightings, run);
  std::optional<v1::RunInfo> other;
  std::map<std::string, std::string> faults;  // By server.
  CLIENT_RETURN_IF_ERROR(PlaceEvaluation(request, "evaluation", run, faults));
  if (const std::string name = TextField(request, "other_run"); !name.empty()) {
    CLIENT_ASSIGN_OR_RETURN(found, JoinRun(Look(name)));
    CLIENT_RETURN_IF_ERROR(PlaceEvaluation(request, "other_evaluation", found, faults));
    other = std::move(found);
  }
  CLIENT_ASSIGN_OR_RETURN(errands, DivideRequest(request, run, other ? &*other : nullptr));
  const auto part_of = [&](const Errand& errand) -> auto& { return run.parts(static_cast<int>(errand.part)); };
  const bool needs_all = other || !HasSnapshots(*response.GetDescriptor());
  for (const Errand& errand : errands) {
    if (needs_all && !part_of(errand).has_run()) return absl::UnavailableError(part_of(errand).fault());
    if (faults.contains(part_of(errand).server()))
      return absl::FailedPreconditionError(faults[part_of(errand).server()]);
  }
  const auto run_errand = [&](size_t index) {
    Errand& errand = errands[index];
    const v1::RunPart& part = part_of(errand);
    errand.response.reset(response.New());
    errand.status = part.has_run() ? ask(*Named(part.server()), *errand.request, *errand.response)
                                   : absl::UnavailableError(part.fault());
  };
  InParallel(errands.size(), run_errand);
  if (AlignHistories(errands, run)) InParallel(errands.size(), run_errand);
  if (run.parts_size() == 1) {
    response.GetReflection()->Swap(&response, errands.front().response.get());
    return errands.front().status;
  }

  std::vector<PartAnswer> answers;
  absl::Status failure;
  for (const Errand& errand : errands) {
    const v1::RunPart& part = part_of(errand);
    PartAnswer& answer =
        answers.emplace_back(PartAnswer{.part = errand.part, .server = part.server(), .run_id = part.run().run_id()});
    answer.is_spill = reads_evaluations && errand.part >= PartCount(run.config());
    if (errand.status.ok()) {
      answer.message = errand.response.get();
      // What a part lacks by now is nothing to its evaluations and its history.
      if (response.GetDescriptor() == v1::GetSnapshotResponse::descriptor()) answer.fault = part.fault();
      continue;
    }
    if (needs_all || absl::IsAborted(errand.status)) return errand.status;
    if (!answer.is_spill && (failure.ok() || IsAway(failure))) failure = errand.status;
    answer.fault = std::string(Naming(part.server(), errand.status).message());
  }
  if (std::ranges::none_of(answers, &PartAnswer::IsOfRun)) return failure;
  MergeAnswers(run.config(), std::move(answers), response);
  return absl::OkStatus();
}

absl::Status Daemons::Gather(const v1::DescribeRunRequest& request, const AskOne& /*ask*/,
                             v1::DescribeRunResponse& response) const {
  CLIENT_ASSIGN_OR_RETURN(run, JoinRun(Look(request.run())));
  *response.mutable_run() = std::move(run);
  return absl::OkStatus();
}

Sighting Daemons::List(size_t daemon, const v1::ListRunsRequest& request, v1::ListRunsResponse& out) const {
  auto listed = AskWhole(request, [&](const auto& page) { return AskBriefly(daemon, &Stub::ListRuns, "", page); });
  const std::string& server = connections_[daemon]->options().address;
  if (!listed.ok()) return {server, Naming(server, listed.status())};
  out = *std::move(listed);
  return {server, absl::NotFoundError("")};
}

std::vector<Sighting> Daemons::LookInLists(const std::string& name) const {
  v1::ListRunsRequest request;
  request.set_pattern(name);
  std::vector<Sighting> sightings(connections_.size());
  InParallel(sightings.size(), [&](size_t daemon) {
    v1::ListRunsResponse list;
    sightings[daemon] = List(daemon, request, list);
    const auto run = std::ranges::find(list.runs(), name, &v1::RunInfo::name);
    if (run != list.runs().end()) sightings[daemon].run = *run;
  });
  return sightings;
}

absl::StatusOr<v1::ListRunsResponse> Daemons::JoinLists(const v1::ListRunsRequest& request) const {
  v1::ListRunsResponse response;
  std::vector<v1::ListRunsResponse> lists(connections_.size());
  std::vector<Sighting> unseen(lists.size());
  InParallel(lists.size(), [&](size_t daemon) { unseen[daemon] = List(daemon, request, lists[daemon]); });
  std::map<std::string, std::vector<Sighting>> spread;
  std::vector<std::pair<size_t, v1::RunInfo>> unspread;  // With their daemons.
  for (size_t daemon = 0; daemon < lists.size(); ++daemon) {
    const absl::Status& status = unseen[daemon].run.status();
    if (!absl::IsNotFound(status)) response.add_failures(std::string(status.message()));
    for (v1::RunInfo& run : *lists[daemon].mutable_runs()) {
      if (run.config().has_spread()) {
        Sighting& sighting = spread.try_emplace(run.name(), unseen).first->second[daemon];
        sighting.run = std::move(run);
      } else {
        unspread.emplace_back(daemon, std::move(run));
      }
    }
  }
  if (response.failures_size() == std::ssize(lists)) return unseen.front().run.status();
  std::vector<std::vector<Sighting>> runs;
  for (auto& [daemon, run] : unspread) {
    const auto others = spread.find(run.name());
    const bool has_spilled = others != spread.end() && std::ranges::all_of(others->second, IsNoRun);
    (has_spilled ? others->second[daemon] : runs.emplace_back(1, unseen[daemon]).front()).run = std::move(run);
  }
  for (auto& [name, sightings] : spread) runs.push_back(std::move(sightings));
  std::multimap<std::string, v1::RunInfo> by_name;
  for (const std::vector<Sighting>& sightings : runs) {
    CLIENT_ASSIGN_OR_RETURN(run, JoinRun(sightings));
    by_name.emplace(run.name(), run);
  }
  for (auto& [name, run] : by_name) *response.add_runs() = std::move(run);
  return response;
}

absl::Status Daemons::Gather(const v1::ListRunsRequest& request, const AskOne& /*ask*/,
                             v1::ListRunsResponse& response) const {
  CLIENT_ASSIGN_OR_RETURN(picked, JoinLists(request));
  response = std::move(picked);
  if (request.tags().empty() || std::ranges::none_of(response.runs(), HasSpilled)) return absl::OkStatus();
  v1::ListRunsRequest untagged = request;  // A spill lacks its run's tags.
  untagged.clear_tags();
  CLIENT_ASSIGN_OR_RETURN(all, JoinLists(untagged));
  for (v1::RunInfo& run : *response.mutable_runs()) {
    const auto whole = std::ranges::find(all.runs(), run.run_id(), &v1::RunInfo::run_id);
    if (whole != all.runs().end()) run = *whole;
  }
  return absl::OkStatus();
}

absl::Status Daemons::Gather(const v1::ListMetricsRequest& request, const AskOne& ask,
                             v1::ListMetricsResponse& response) const {
  absl::Status status;
  for (const auto& connection : connections_) {
    if (status = ask(*connection, request, response); !IsAway(status)) break;
  }
  return status;
}

absl::Status Daemons::Gather(const v1::OpenRunRequest& request, const AskOne& ask,
                             v1::OpenRunResponse& response) const {
  v1::RunConfig whole = Placed(request.config(), connections_.size());
  std::vector<std::shared_ptr<const Connection>> homes = connections_;
  // A configuration that was read from a run means that run, wherever it lies.
  if (request.config().has_spread()) {
    CLIENT_ASSIGN_OR_RETURN(run, JoinRun(Look(request.run())));
    if (run.config().tasks_size() == whole.tasks_size()) {
      *whole.mutable_spread() = run.config().spread();
      homes.clear();
      for (const v1::RunPart& part : run.parts()) {
        if (!homes.emplace_back(Named(part.server()))) return absl::FailedPreconditionError(part.fault());
      }
    }
  }
  std::vector<v1::RunPart> parts(PartCount(whole));
  std::vector<absl::Status> outcomes(parts.size());
  InParallel(parts.size(), [&](size_t part) {
    v1::OpenRunRequest own = request;
    *own.mutable_config() = PartOf(whole, part);
    v1::OpenRunResponse opened;
    outcomes[part] = ask(*homes[part], own, opened);
    if (outcomes[part].ok() && own.config().has_spread() && !opened.run().config().has_spread()) {
      outcomes[part] =
          Naming(homes[part]->options().address, absl::UnimplementedError("it is too old to have a part of a run"));
    }
    parts[part].set_server(homes[part]->options().address);
    parts[part].mutable_run()->Swap(opened.mutable_run());
  });
  for (const absl::Status& outcome : outcomes) CLIENT_RETURN_IF_ERROR(outcome);
  *response.mutable_run() = AssembleRun(std::move(parts));
  return absl::OkStatus();
}

// What can be deleted is, so that a run whose daemon is gone for good does not stay for good.
absl::Status Daemons::Gather(const v1::DeleteRunRequest& request, const AskOne& ask,
                             v1::DeleteRunResponse& response) const {
  CLIENT_ASSIGN_OR_RETURN(run, JoinRun(Look(request.run(), request.run_id())));
  const std::vector<Sighting> spills = SpillsOf(run, LookInLists(run.name()));
  absl::Status outcome;
  const auto remove = [&](const std::string& server, const v1::RunInfo& there) {
    v1::DeleteRunRequest own = request;
    own.set_run_id(there.run_id());
    outcome.Update(ask(*Named(server), own, response));
  };
  for (const v1::RunPart& part : run.parts()) {
    if (part.has_run()) {
      remove(part.server(), part.run());
    } else if (const auto home = Named(part.server()); !home || !home->CheckHealth().ok()) {
      outcome.Update(absl::UnavailableError("a part of the run is not deleted: " + part.fault()));
    }
  }
  for (const Sighting& spill : spills) {
    if (spill.run.ok()) {
      remove(spill.server, *spill.run);
    } else {
      outcome.Update(absl::UnavailableError(
          absl::StrCat("a part of an evaluation is not deleted: ", spill.run.status().message())));
    }
  }
  return outcome;
}

}  // namespace recmeter::client
