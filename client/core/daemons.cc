#include "client/core/daemons.h"

#include <algorithm>
#include <set>
#include <utility>

#include "absl/strings/ascii.h"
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

// Matches the whole family of each run that a name or a pattern does. It is no longer than that, since names have a
// limit.
v1::ListRunsRequest ListingOfFamilies(const std::string& pattern, v1::ListRunsRequest request = {}) {
  const auto is_plain = [](char one) { return absl::ascii_isalnum(one) || absl::StrContains("-_./ ", one); };
  const size_t plain = std::ranges::find_if_not(pattern, is_plain) - pattern.begin();
  request.set_pattern(pattern.substr(0, std::min(plain, pattern.size() - 1)) + "*");
  request.clear_tags();  // A spill lacks its run's.
  return request;
}

bool SharesPart(const std::string& id, const std::string& other) {
  const std::set<std::string> ids = absl::StrSplit(id, kBetweenRunIds, absl::SkipEmpty());
  const std::vector<std::string> others = absl::StrSplit(other, kBetweenRunIds);
  return std::ranges::any_of(others, [&](const std::string& one) { return ids.contains(one); });
}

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

std::vector<Sighting> Daemons::Look(const std::vector<std::string>& names, const std::string& id) const {
  std::vector<v1::DescribeRunRequest> requests(names.size());
  std::vector<Sighting> sightings(names.size());
  const auto note = [&](size_t daemon, absl::StatusOr<v1::DescribeRunResponse> answer) {
    Sighting& sighting = sightings[daemon];
    sighting.server = connections_[daemon]->options().address;
    if (!answer.ok()) {
      sighting.run = absl::IsNotFound(answer.status()) ? answer.status() : Naming(sighting.server, answer.status());
    } else if (!id.empty() && !SharesPart(id, answer->run().run_id())) {
      sighting.run = absl::NotFoundError("another start has taken the name " + Quoted(names[daemon]));
    } else {
      sighting.run = std::move(*answer->mutable_run());
    }
  };
  InParallel(sightings.size(), [&](size_t daemon) {
    requests[daemon].set_run(names[daemon]);
    note(daemon, AskBriefly(daemon, &Stub::DescribeRun, names[daemon], requests[daemon]));
  });
  if (std::ranges::none_of(sightings, [](const Sighting& one) { return one.run.ok(); })) {
    // There is nothing to show meanwhile, so a slow one gets all its time.
    InParallel(sightings.size(), [&](size_t daemon) {
      const Connection& connection = *connections_[daemon];
      if (!absl::IsDeadlineExceeded(sightings[daemon].run.status()) || connection.options().timeout <= kFirstPatience)
        return;
      note(daemon, connection.Read(&Stub::DescribeRun, names[daemon], requests[daemon]));
    });
  }
  return sightings;
}

absl::StatusOr<v1::RunInfo> Daemons::Find(const std::string& name, const std::string& id) const {
  std::vector<std::string> names(connections_.size(), name);
  const std::vector<Sighting> sightings = Look(names, id);
  CLIENT_ASSIGN_OR_RETURN(run, JoinRun(sightings));
  const auto answered = std::ranges::count_if(
      sightings, [](const Sighting& one) { return one.run.ok() || absl::IsNotFound(one.run.status()); });
  if (IsWhole(run) || std::ranges::count_if(run.parts(), &v1::RunPart::has_run) == answered) return std::move(run);

  // A daemon may have its part under another name, and what was found may be a part of a run that has another.
  const std::vector<v1::RunInfo> runs = JoinLists(ListEach(ListingOfFamilies(name)));
  const auto listed = std::ranges::find_if(
      runs, [&](const v1::RunInfo& one) { return id.empty() ? one.name() == name : SharesPart(id, one.run_id()); });
  if (listed == runs.end()) {
    if (std::cmp_less(answered, sightings.size()) || runs.empty()) return std::move(run);
    return absl::NotFoundError("there is no run " + Quoted(name));
  }
  for (size_t daemon = 0; daemon < names.size(); ++daemon) {
    const auto part = std::ranges::find(listed->parts(), sightings[daemon].server, &v1::RunPart::server);
    if (part != listed->parts().end() && part->has_run()) names[daemon] = part->run().name();
  }
  CLIENT_ASSIGN_OR_RETURN(joined, JoinRun(Look(names, listed->run_id())));
  joined.set_name(listed->name());
  return std::move(joined);
}

std::vector<Holdings> Daemons::ListEach(const v1::ListRunsRequest& request) const {
  std::vector<Holdings> lists(connections_.size());
  InParallel(lists.size(), [&](size_t daemon) {
    auto listed = AskWhole(request, [&](const auto& page) { return AskBriefly(daemon, &Stub::ListRuns, "", page); });
    const std::string& server = connections_[daemon]->options().address;
    lists[daemon].absence = {server, listed.ok() ? absl::NotFoundError("") : Naming(server, listed.status())};
    if (listed.ok()) lists[daemon].runs.Swap(listed->mutable_runs());
  });
  return lists;
}

Host Daemons::AskForEvaluations(Sighting sighting) const {
  v1::ListEvaluationsRequest request;
  request.set_run(sighting.run->name());
  auto listed = AskWhole(request, [&](const auto& page) {
    return Named(sighting.server)->Read(&Stub::ListEvaluations, request.run(), page);
  });
  if (!listed.ok()) return {{sighting.server, Naming(sighting.server, listed.status())}, {}};
  return {std::move(sighting), std::move(*listed->mutable_evaluations())};
}

std::vector<Host> Daemons::FindHosts(const v1::RunInfo& run, size_t parts_to_skip) const {
  std::vector<Host> hosts;
  const auto skipped_end = run.parts().begin() + std::min(static_cast<int>(parts_to_skip), run.parts_size());
  for (const auto& [absence, runs] : ListEach(ListingOfFamilies(run.name()))) {
    if (std::ranges::count(run.parts().begin(), skipped_end, absence.server, &v1::RunPart::server) > 0) continue;
    if (!absl::IsNotFound(absence.run.status())) hosts.push_back({absence, {}});
    for (const v1::RunInfo& one : runs) {
      if (FamilyOf(one.name()) != FamilyOf(run.name()) || one.latest_evaluations().empty()) continue;
      hosts.push_back(AskForEvaluations({absence.server, one}));
    }
  }
  return hosts;
}

absl::StatusOr<v1::Snapshot> Daemons::PlaceEvaluation(const Message& request, const std::string& field,
                                                      v1::RunInfo& run) const {
  const google::protobuf::FieldDescriptor* const found = request.GetDescriptor()->FindFieldByName(field);
  if (found == nullptr || found->message_type() != v1::EvaluationChoice::descriptor()) return v1::Snapshot();
  const bool may_mean_window = request.GetDescriptor() != v1::CompareEvaluationsRequest::descriptor();
  if (may_mean_window && !request.GetReflection()->HasField(request, found)) return v1::Snapshot();
  const auto& choice = static_cast<const v1::EvaluationChoice&>(request.GetReflection()->GetMessage(request, found));
  v1::GetEvaluationRequest wanted;
  wanted.set_run(run.name());
  wanted.set_name(choice.name());
  if (choice.has_attempt()) wanted.set_attempt(choice.attempt());
  if (choice.has_ordinal()) wanted.set_ordinal(choice.ordinal());
  CLIENT_ASSIGN_OR_RETURN(result, Read(&Stub::GetEvaluation, run.name(), wanted));
  TakeTasksOf(result.snapshot(), run);
  return std::move(*result.mutable_snapshot());
}

absl::Status Daemons::Gather(const Message& request, const AskOne& ask, Message& response) const {
  CLIENT_ASSIGN_OR_RETURN(run, Find(TextField(request, "run"), TextField(request, "run_id")));
  CLIENT_ASSIGN_OR_RETURN(evaluation, PlaceEvaluation(request, "evaluation", run));
  std::optional<v1::RunInfo> other;
  v1::Snapshot other_evaluation;
  if (const std::string name = TextField(request, "other_run"); !name.empty()) {
    CLIENT_ASSIGN_OR_RETURN(found, Find(name));
    CLIENT_ASSIGN_OR_RETURN(placed, PlaceEvaluation(request, "other_evaluation", found));
    other = std::move(found);
    other_evaluation = std::move(placed);
  }
  CLIENT_ASSIGN_OR_RETURN(errands, DivideRequest(request, run, other ? &*other : nullptr));
  const auto part_of = [&](const Errand& errand) -> auto& { return run.parts(static_cast<int>(errand.part)); };
  const bool needs_all = other || !HasSnapshots(*response.GetDescriptor());
  for (const Errand& errand : errands) {
    if (needs_all && !part_of(errand).has_run()) return absl::UnavailableError(part_of(errand).fault());
    CLIENT_RETURN_IF_ERROR(AimAtEvaluation(evaluation, part_of(errand).server(), "", *errand.request));
    CLIENT_RETURN_IF_ERROR(AimAtEvaluation(other_evaluation, part_of(errand).server(), "other_", *errand.request));
  }
  const auto run_errand = [&](size_t index) {
    Errand& errand = errands[index];
    const v1::RunPart& part = part_of(errand);
    errand.response.reset(response.New());
    errand.status = part.has_run() ? ask(*Named(part.server()), *errand.request, *errand.response)
                                   : absl::UnavailableError(part.fault());
    if (errand.status.ok() && response.GetDescriptor() == v1::GetEvaluationResponse::descriptor()) {
      // One that was made beside a run keeps the name that the run had then.
      static_cast<v1::GetEvaluationResponse&>(*errand.response).mutable_snapshot()->set_run(part.run().name());
    }
  };
  InParallel(errands.size(), run_errand);
  size_t own_parts = run.parts_size();
  if (request.GetDescriptor() == v1::GetEvaluationRequest::descriptor() ||
      request.GetDescriptor() == v1::ListEvaluationsRequest::descriptor()) {
    // The evaluations of the runs that took its name may have spilled onto its other parts.
    if (const absl::Status& first = errands.front().status; run.name() != FamilyOf(run.name())) {
      if (absl::IsNotFound(first)) return first;
      if (first.ok()) own_parts = 1;
    }
    if (const auto lacking = LackingEvaluations(own_parts, errands);
        !lacking.empty() && own_parts < connections_.size()) {
      AimAtSpills(lacking, FindHosts(run, own_parts), run, errands);
      InParallel(errands.size() - own_parts, [&](size_t index) { run_errand(own_parts + index); });
    }
  }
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
    answer.is_spill = errand.part >= own_parts;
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
  CLIENT_ASSIGN_OR_RETURN(run, Find(request.run()));
  *response.mutable_run() = std::move(run);
  return absl::OkStatus();
}

absl::Status Daemons::Gather(const v1::ListRunsRequest& request, const AskOne& /*ask*/,
                             v1::ListRunsResponse& response) const {
  std::vector<Holdings> lists = ListEach(request);
  std::set<std::pair<std::string, std::string>> picked;  // Names and ids.
  for (const auto& [absence, runs] : lists) {
    if (!absl::IsNotFound(absence.run.status())) response.add_failures(std::string(absence.run.status().message()));
    for (const v1::RunInfo& run : runs) picked.emplace(run.name(), run.run_id());
  }
  if (response.failures_size() == std::ssize(lists)) return lists.front().absence.run.status();
  std::vector<v1::RunInfo> runs = JoinLists(std::move(lists));
  const bool may_lack_parts = !std::ranges::all_of(runs, IsWhole) || std::ranges::any_of(runs, HasSpilled);
  if (may_lack_parts && !(request.pattern().empty() && request.tags().empty())) {
    runs = JoinLists(ListEach(ListingOfFamilies(request.pattern(), request)));
    std::erase_if(runs, [&](const v1::RunInfo& run) {
      return std::ranges::none_of(
          run.parts(), [&](const v1::RunPart& part) { return picked.contains({run.name(), part.run().run_id()}); });
    });
  }
  for (v1::RunInfo& run : runs) *response.add_runs() = std::move(run);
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
  std::vector<std::string> names(homes.size(), request.run());
  // A configuration that was read from a run means that run, wherever it lies.
  if (request.config().has_spread()) {
    CLIENT_ASSIGN_OR_RETURN(run, Find(request.run()));
    if (run.config().tasks_size() == whole.tasks_size()) {
      *whole.mutable_spread() = run.config().spread();
      homes.clear();
      names.clear();
      for (const v1::RunPart& part : run.parts()) {
        if (!homes.emplace_back(Named(part.server()))) return absl::FailedPreconditionError(part.fault());
        names.push_back(part.has_run() ? part.run().name() : request.run());
      }
    }
  }
  std::vector<v1::RunPart> parts(PartCount(whole));
  std::vector<absl::Status> outcomes(parts.size());
  InParallel(parts.size(), [&](size_t part) {
    v1::OpenRunRequest own = request;
    own.set_run(names[part]);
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
  CLIENT_ASSIGN_OR_RETURN(run, Find(request.run(), request.run_id()));
  const auto has_spread_evaluation = [&](const v1::RunPart& part) {
    return IsThere(part) && std::ranges::any_of(AskForEvaluations({part.server(), part.run()}).evaluations,
                                                &v1::Snapshot::tasks_elsewhere);
  };
  const bool needs_family = std::ranges::any_of(run.parts(), has_spread_evaluation);
  CLIENT_ASSIGN_OR_RETURN(spills, SpillsOf(run, needs_family ? FindHosts(run, 0) : std::vector<Host>()));
  absl::Status outcome;
  const auto remove = [&](const std::string& server, const v1::RunInfo& there) {
    v1::DeleteRunRequest own = request;
    own.set_run(there.name());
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
