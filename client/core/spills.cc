#include "client/core/spills.h"

#include <algorithm>
#include <map>

#include "client/core/spread_list.h"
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

std::vector<Sighting> SpillsOf(const v1::RunInfo& run, std::span<const Host> hosts) {
  const auto is_first = [&](const Host& host) {
    return host.run.ok() && host.run->run_id() == run.parts(0).run().run_id();
  };
  std::set<uint64_t> own_starts;
  std::set<uint64_t> other_starts;
  TaskCounts counts;
  for (const Host& host : hosts) {
    for (const v1::Snapshot& part : host.evaluations) {
      counts.Add(part);
      if (host.run->config().spread().part() == 0)
        (is_first(host) ? own_starts : other_starts).insert(part.start_stamp());
    }
  }
  const bool lacks_some = std::ranges::any_of(hosts, [&](const Host& host) {
    return is_first(host) && std::ranges::any_of(host.evaluations, [&](const auto& one) { return counts.Lacks(one); });
  });
  std::vector<Sighting> spills;
  for (const Host& host : hosts) {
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
