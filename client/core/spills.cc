#include "client/core/spills.h"

#include <algorithm>
#include <map>

#include "absl/strings/str_format.h"
#include "client/core/spread_list.h"
#include "client/core/trainer/status_macros.h"
#include "client/core/trainer/text.h"
#include "recmeter/v1/service.pb.h"

namespace recmeter::client {
namespace {

// Counts the tasks that the parts of evaluations have between them.
class TaskCounts {
 public:
  void Add(const v1::Snapshot& part) { tasks_[IdentityOf(part)] += part.tasks_size(); }
  bool Lacks(const v1::Snapshot& part) {
    return tasks_[IdentityOf(part)] < part.tasks_size() + int64_t{part.tasks_elsewhere()};
  }

 private:
  std::map<Identity, int64_t> tasks_;
};

std::vector<v1::Snapshot*> EvaluationsIn(const Errand& errand) {
  if (!errand.status.ok()) return {};
  if (errand.response->GetDescriptor() == v1::GetEvaluationResponse::descriptor()) {
    return {static_cast<v1::GetEvaluationResponse&>(*errand.response).mutable_snapshot()};
  }
  auto& list = *static_cast<v1::ListEvaluationsResponse&>(*errand.response).mutable_evaluations();
  return {list.pointer_begin(), list.pointer_end()};
}

// A daemon deletes all the evaluations that it lists with a part. `others` has the names of other runs by the starts
// of their evaluations.
absl::Status CheckHasNoSpills(const v1::RunInfo& run, const Host& part, const std::map<uint64_t, std::string>& others,
                              const absl::Status& first_daemon) {
  for (const v1::Snapshot& one : part.evaluations) {
    if (one.run_id() == part.run->run_id()) continue;
    const std::string start =
        absl::StrFormat("run %s is not deleted, since its part on %s has tasks of evaluation %s", Quoted(run.name()),
                        Printable(part.server), Quoted(one.evaluation().name()));
    if (const auto owner = others.find(one.start_stamp()); owner != others.end()) {
      return absl::FailedPreconditionError(
          absl::StrFormat("%s of run %s; delete that run first", start, Quoted(owner->second)));
    }
    if (first_daemon.ok()) continue;
    return absl::UnavailableError(absl::StrFormat("%s, which may be another run's: %s", start, first_daemon.message()));
  }
  return absl::OkStatus();
}

}  // namespace

std::set<Identity> LackingEvaluations(size_t own_parts, std::span<const Errand> errands) {
  TaskCounts counts;
  for (const Errand& errand : errands) {
    for (const v1::Snapshot* part : EvaluationsIn(errand)) counts.Add(*part);
  }
  std::set<Identity> lacking;
  for (const Errand& errand : errands.first(own_parts)) {
    for (const v1::Snapshot* part : EvaluationsIn(errand)) {
      if (counts.Lacks(*part)) lacking.insert(IdentityOf(*part));
    }
  }
  return lacking;
}

void AimAtSpills(const std::set<Identity>& lacking, std::span<const Host> hosts, v1::RunInfo& run,
                 std::vector<Errand>& errands) {
  const google::protobuf::Message& asked = *errands.front().request;
  const bool is_list = asked.GetDescriptor() == v1::ListEvaluationsRequest::descriptor();
  for (const Host& host : hosts) {
    const auto found = std::ranges::find_if(host.evaluations, [&](const v1::Snapshot& one) {
      return is_list ? lacking.contains(IdentityOf(one)) : IdentityOf(one) == *lacking.rbegin();
    });
    if (host.run.ok() && found == host.evaluations.end()) continue;
    const auto is_host = [&](const v1::RunPart& part) {
      return part.server() == host.server && (!host.run.ok() || part.run().run_id() == host.run->run_id());
    };
    const size_t index = std::ranges::find_if(run.parts(), is_host) - run.parts().begin();
    if (index == errands.size()) {
      errands.push_back({.part = index, .request = std::unique_ptr<google::protobuf::Message>(asked.New())});
      errands.back().request->CopyFrom(asked);
      v1::RunPart& part = *run.add_parts();
      part.set_server(host.server);
      part.set_fault(std::string(host.run.status().message()));
      if (host.run.ok()) *part.mutable_run() = *host.run;
    }
    if (!host.run.ok()) continue;
    // The host's latest evaluation may be another run's.
    if (is_list) {
      auto& request = static_cast<v1::ListEvaluationsRequest&>(*errands[index].request);
      request.set_run(host.run->name());
      request.clear_latest();
    } else {
      auto& request = static_cast<v1::GetEvaluationRequest&>(*errands[index].request);
      request.set_run(host.run->name());
      Choose(found->evaluation(), request);
    }
  }
}

absl::StatusOr<std::vector<Sighting>> SpillsOf(const v1::RunInfo& run, std::span<const Host> hosts) {
  const auto is_first = [&](const Host& host) {
    return host.run.ok() && host.run->run_id() == run.parts(0).run().run_id();
  };
  std::set<uint64_t> own_starts;
  std::map<uint64_t, std::string> other_starts;
  absl::Status first_daemon;
  TaskCounts counts;
  for (const Host& host : hosts) {
    if (!run.parts(0).has_run() && host.server == run.parts(0).server()) first_daemon.Update(host.run.status());
    for (const v1::Snapshot& part : host.evaluations) {
      counts.Add(part);
      if (is_first(host)) {
        own_starts.insert(part.start_stamp());
      } else if (host.run->config().spread().part() == 0 && part.tasks_elsewhere() > 0) {
        other_starts.emplace(part.start_stamp(), host.run->name());
      }
    }
  }
  const bool lacks_some = std::ranges::any_of(hosts, [&](const Host& host) {
    return is_first(host) && std::ranges::any_of(host.evaluations, [&](const auto& one) { return counts.Lacks(one); });
  });
  std::vector<Sighting> spills;
  for (const Host& host : hosts) {
    const auto is_host = [&](const v1::RunPart& part) { return part.run().run_id() == host.run->run_id(); };
    if (host.run.ok() && std::ranges::any_of(run.parts(), is_host)) {
      CLIENT_RETURN_IF_ERROR(CheckHasNoSpills(run, host, other_starts, first_daemon));
    }
    if (HasPartOn(run, host.server)) continue;
    if (!host.run.ok() && lacks_some) spills.push_back(host);
    std::set<std::string> ids;  // Each start that has evaluated beside the host has one of its own.
    bool is_needed = false;
    for (const v1::Snapshot& part : host.evaluations) {
      if (own_starts.contains(part.start_stamp())) ids.insert(part.run_id());
      is_needed = is_needed || other_starts.contains(part.start_stamp());
    }
    if (ids.empty()) continue;
    if (MayBeSpill(*host.run) && !is_needed) {
      spills.push_back(host);
      continue;
    }
    ids.erase(host.run->run_id());
    for (const std::string& id : ids) {
      v1::RunInfo& guest = *spills.emplace_back(host).run;
      guest.set_name(FamilyOf(guest.name()));
      guest.set_run_id(id);
    }
  }
  return spills;
}

}  // namespace recmeter::client
