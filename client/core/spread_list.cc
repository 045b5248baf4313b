#include "client/core/spread_list.h"

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "absl/strings/match.h"
#include "google/protobuf/util/time_util.h"

namespace recmeter::client {
namespace {

// A run of one daemon.
struct Entry {
  size_t daemon = 0;
  const std::string* server = nullptr;
  v1::RunInfo* run = nullptr;
  bool is_joined = false;
};

// Null if `run` has no part of that evaluation, but at most of an earlier one.
const v1::EvaluationSummary* PartOfSummary(const v1::RunInfo& run, const v1::EvaluationSummary& whole) {
  const auto own = std::ranges::find_if(run.latest_evaluations(), [&](const v1::EvaluationSummary& one) {
    return one.name() == whole.name() && one.step() == whole.step() && one.parts() == whole.parts();
  });
  return own == run.latest_evaluations().end() ? nullptr : &*own;
}

// `runs` are those of all the daemons that may have a part of the evaluation.
void JoinSummary(const std::vector<const v1::RunInfo*>& runs, v1::EvaluationSummary& whole) {
  constexpr int kMostValues = 4;
  whole.clear_values();
  uint32_t lacking = std::max(whole.parts(), 1U);
  for (const v1::RunInfo* run : runs) {
    const v1::EvaluationSummary* const own = PartOfSummary(*run, whole);
    if (lacking == 0 || own == nullptr) continue;
    --lacking;
    whole.set_incomplete(whole.incomplete() || own->incomplete());
    for (int index = 0; index < own->values_size() && whole.values_size() < kMostValues; ++index) {
      *whole.add_values() = own->values(index);
    }
  }
  if (lacking > 0) whole.set_incomplete(true);
}

// An evaluation's values come from the daemons that have it, and the others from the run's parts, which come first.
void JoinValues(const std::vector<const v1::RunInfo*>& runs, v1::RunInfo& whole) {
  std::set<std::pair<std::string, std::string>> listed;
  for (int index = 0; index < std::ssize(runs); ++index) {
    for (const v1::ListedValue& value : runs[index]->values()) {
      const auto evaluation = std::ranges::find_if(whole.latest_evaluations(), [&](const v1::EvaluationSummary& one) {
        return absl::StrContains(value.asked(), one.name() + ".") &&
               absl::StrContains(value.value().name(), "." + one.name() + ".");
      });
      const bool counts = evaluation == whole.latest_evaluations().end()
                              ? index < whole.parts_size()
                              : PartOfSummary(*runs[index], *evaluation) != nullptr;
      if (counts && listed.emplace(value.asked(), value.value().name()).second) *whole.add_values() = value;
    }
  }
  for (v1::RunPart& part : *whole.mutable_parts()) {
    if (part.has_run()) part.mutable_run()->clear_values();
  }
}

// What only ListRuns gives. A summary does not tell its start, so it goes to the latest run that it fits, which leaves
// no more of it in `family`.
void JoinListings(std::span<const Entry> family, v1::RunInfo& whole) {
  // Every evaluation has a part on the first daemon.
  if (IsThere(whole.parts(0))) *whole.mutable_latest_evaluations() = whole.parts(0).run().latest_evaluations();
  const auto has_share = [&](const v1::RunInfo& run) {
    return std::ranges::any_of(whole.latest_evaluations(), [&](const v1::EvaluationSummary& one) {
      return one.parts() > PartCount(whole.config()) && PartOfSummary(run, one) != nullptr;
    });
  };
  std::map<size_t, const v1::RunInfo*> spills;  // By daemon.
  for (const Entry& one : family) {
    if (HasPartOn(whole, *one.server) || !has_share(*one.run)) continue;
    const v1::RunInfo*& newest = spills[one.daemon];
    if (newest == nullptr || newest->create_time() < one.run->create_time()) newest = one.run;
  }
  std::vector<const v1::RunInfo*> runs;
  for (const v1::RunPart& part : whole.parts()) runs.push_back(&part.run());
  for (const auto& [daemon, spill] : spills) runs.push_back(spill);
  for (v1::EvaluationSummary& summary : *whole.mutable_latest_evaluations()) JoinSummary(runs, summary);
  JoinValues(runs, whole);
  for (const Entry& one : family) {
    if (std::ranges::count(runs, one.run->run_id(), &v1::RunInfo::run_id) == 0) continue;
    for (const v1::EvaluationSummary& summary : whole.latest_evaluations()) {
      if (const v1::EvaluationSummary* const own = PartOfSummary(*one.run, summary)) {
        auto& unclaimed = *one.run->mutable_latest_evaluations();
        unclaimed.erase(std::ranges::find(unclaimed, own->name(), &v1::EvaluationSummary::name));
      }
    }
  }
}

// Joins `latest` with those of the rest that are its parts.
v1::RunInfo JoinEntries(Entry& latest, std::span<Entry> family, std::span<const Holdings> lists) {
  std::vector<Sighting> sightings;
  for (const Holdings& list : lists) sightings.push_back(list.absence);
  sightings[latest.daemon].run = *latest.run;
  latest.is_joined = true;
  for (const bool by_name : {true, false}) {  // Runs that no rank has joined have no start to tell them apart.
    for (Entry& one : family) {
      if (one.is_joined || sightings[one.daemon].run.ok() || (by_name && one.run->name() != latest.run->name()) ||
          !IsPartOf(*one.run, *latest.run)) {
        continue;
      }
      sightings[one.daemon].run = *one.run;
      one.is_joined = true;
    }
  }
  v1::RunInfo run = *JoinRun(sightings);
  JoinListings(family, run);
  return run;
}

void JoinFamily(std::span<Entry> family, std::span<const Holdings> lists, std::vector<v1::RunInfo>& out) {
  std::ranges::stable_sort(family, std::greater(), [](const Entry& one) { return Lateness(*one.run); });
  const bool may_have_spills = std::ranges::any_of(family, [](const Entry& one) {
    return one.run->config().spread().part() == 0 && !one.run->latest_evaluations().empty();
  });
  std::set<std::string> names;
  for (Entry& latest : family) {
    if (latest.is_joined) continue;
    const bool is_spill = may_have_spills && MayBeSpill(*latest.run);
    v1::RunInfo run = JoinEntries(latest, family, lists);
    if (is_spill && !run.parts(0).has_run()) continue;
    const auto namesake = std::ranges::find_if(
        run.parts(), [&](const v1::RunPart& part) { return part.has_run() && names.insert(part.run().name()).second; });
    if (namesake != run.parts().end()) run.set_name(namesake->run().name());
    if (namesake != run.parts().end() || IsWhole(run)) out.push_back(std::move(run));
  }
}

}  // namespace

std::vector<v1::RunInfo> JoinLists(std::vector<Holdings> lists) {
  std::map<std::string, std::vector<Entry>> families;
  for (size_t daemon = 0; daemon < lists.size(); ++daemon) {
    for (v1::RunInfo& run : lists[daemon].runs) {
      families[FamilyOf(run.name())].push_back(
          {.daemon = daemon, .server = &lists[daemon].absence.server, .run = &run});
    }
  }
  std::vector<v1::RunInfo> runs;
  for (auto& [name, family] : families) JoinFamily(family, lists, runs);
  std::ranges::stable_sort(runs, {}, &v1::RunInfo::name);
  return runs;
}

std::string FamilyOf(std::string name) {
  const size_t sign = name.find_last_not_of("0123456789");
  if (sign != std::string::npos && sign + 1 < name.size() && name[sign] == '@') name.resize(sign);
  return name;
}

}  // namespace recmeter::client
