#include "client/core/spread_list.h"

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "absl/strings/match.h"

namespace recmeter::client {
namespace {

// A run of one daemon.
struct Entry {
  size_t daemon = 0;
  const std::string* server = nullptr;
  const v1::RunInfo* run = nullptr;
  bool is_joined = false;
};

// Null if `run` has no part of that evaluation, but at most of an earlier one.
const v1::EvaluationSummary* PartOfSummary(const v1::RunInfo& run, const v1::EvaluationSummary& whole) {
  const auto own = std::ranges::find_if(run.latest_evaluations(), [&](const v1::EvaluationSummary& one) {
    return one.name() == whole.name() && one.step() == whole.step() && one.start_stamp() == whole.start_stamp();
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
    const auto& evaluations = runs[index]->latest_evaluations();
    for (const v1::ListedValue& value : runs[index]->values()) {
      const auto evaluation = std::ranges::find_if(evaluations, [&](const v1::EvaluationSummary& one) {
        return absl::StrContains(value.asked(), one.name() + ".") &&
               absl::StrContains(value.value().name(), "." + one.name() + ".");
      });
      const bool counts =
          evaluation == evaluations.end() ? index < whole.parts_size() : PartOfSummary(whole, *evaluation) != nullptr;
      if (counts && listed.emplace(value.asked(), value.value().name()).second) *whole.add_values() = value;
    }
  }
  for (v1::RunPart& part : *whole.mutable_parts()) {
    if (part.has_run()) part.mutable_run()->clear_values();
  }
}

// What only ListRuns gives.
void JoinListings(std::span<const Entry> family, v1::RunInfo& whole) {
  // Every evaluation has a part on the first daemon.
  if (IsThere(whole.parts(0))) *whole.mutable_latest_evaluations() = whole.parts(0).run().latest_evaluations();
  std::multimap<size_t, const v1::RunInfo*> others;  // By daemon. Its evaluations may have spilled onto them.
  for (const Entry& one : family) {
    if (HasSpilled(whole) && !HasPartOn(whole, *one.server)) others.emplace(one.daemon, one.run);
  }
  std::vector<const v1::RunInfo*> runs;
  for (const v1::RunPart& part : whole.parts()) runs.push_back(&part.run());
  for (const auto& [daemon, other] : others) runs.push_back(other);
  for (v1::EvaluationSummary& summary : *whole.mutable_latest_evaluations()) JoinSummary(runs, summary);
  JoinValues(runs, whole);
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
    for (const v1::RunInfo& run : lists[daemon].runs) {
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
