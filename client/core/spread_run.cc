#include "client/core/spread_run.h"

#include <algorithm>
#include <map>
#include <tuple>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "client/core/trainer/placement.h"
#include "client/core/trainer/text.h"
#include "google/protobuf/util/time_util.h"

namespace recmeter::client {
namespace {

// A writer that is no rank shows only by its batches that it is still there.
constexpr int64_t kLongestPauseSeconds = 2;

v1::RunConfig WholeOf(const v1::RunConfig& part) {
  v1::RunConfig whole = part;
  v1::Spread& spread = *whole.mutable_spread();
  if (!part.has_spread()) {
    spread.mutable_parts()->Resize(part.tasks_size(), 0);
    return whole;
  }
  whole.clear_tasks();
  auto own = part.tasks().begin();
  auto other = part.spread().other_tasks().begin();
  for (const uint32_t place : spread.parts()) *whole.add_tasks() = *(place == spread.part() ? own : other)++;
  spread.clear_part();
  spread.clear_other_tasks();
  return whole;
}

std::string WhyNoPart(const Sighting& sighting) {
  if (!sighting.run.ok() && !absl::IsNotFound(sighting.run.status()))
    return std::string(sighting.run.status().message());
  if (sighting.run.ok() && !sighting.run->damage().empty()) return sighting.run->damage();
  return absl::StrCat("recmeterd at ", Printable(sighting.server), " has no part of this start of the job");
}

// Gives each part that nobody has shown the daemon that it is likeliest to be on.
void ExplainMissingParts(std::span<const Sighting> sightings, std::vector<v1::RunPart>& parts) {
  const auto blame = [&](size_t part, size_t daemon) {
    if (daemon >= sightings.size() || !parts[part].server().empty() ||
        std::ranges::count(parts, sightings[daemon].server, &v1::RunPart::server) > 0) {
      return;
    }
    parts[part].set_server(sightings[daemon].server);
    parts[part].set_fault(WhyNoPart(sightings[daemon]));
  };
  for (size_t part = 0; part < parts.size(); ++part) blame(part, part);
  for (size_t part = 0; part < parts.size(); ++part) {
    for (size_t daemon = 0; daemon < sightings.size(); ++daemon) blame(part, daemon);
    if (parts[part].server().empty()) parts[part].set_fault("the list lacks one of the run's daemons");
  }
}

struct Reach {
  explicit Reach(const v1::RunInfo& run) : earlier_rows(run.rows()) {
    for (const v1::RankState& rank : run.ranks()) {
      steps += static_cast<double>(rank.step());
      earlier_rows -= rank.rows();
      is_fed = is_fed || rank.connected();
    }
    if (run.attempt() == 0) is_fed = run.has_idle() && run.idle().seconds() < kLongestPauseSeconds;
  }

  double steps = 0;
  int64_t earlier_rows;  // From before this attempt.
  bool is_fed = false;
};

// Whether the window lacks rows that the other's has, and that are not just on their way. A daemon that was away while
// its job ended cannot know that by itself.
bool IsBehind(const v1::RunInfo& run, const v1::RunInfo& other) {
  if (run.rows() >= other.rows()) return false;
  const Reach own(run);
  if (run.attempt() == 0) return !own.is_fed;
  if (run.ranks().empty()) return false;  // It is from a listing.
  const Reach theirs(other);
  const bool has_room = run.rows() < run.config().window_rows();
  return own.is_fed ? has_room && own.earlier_rows < theirs.earlier_rows : has_room || own.steps < theirs.steps;
}

void NoteLags(std::vector<v1::RunPart>& parts) {
  const v1::RunPart& ahead = *std::ranges::max_element(parts, {}, [](const auto& part) { return part.run().rows(); });
  for (v1::RunPart& part : parts) {
    if (!IsThere(part) || !IsBehind(part.run(), ahead.run())) continue;
    part.set_fault(absl::StrCat("recmeterd at ", Printable(part.server()), " lacks ",
                                Counted(ahead.run().rows() - part.run().rows(), "row"), " that ",
                                Printable(ahead.server()), " has"));
  }
}

}  // namespace

v1::RunConfig Placed(v1::RunConfig config, size_t daemons) {
  std::vector<std::string> together;
  for (const v1::TaskConfig& task : config.tasks()) together.push_back(task.together());
  const std::vector<uint32_t> parts = PlaceTasks(together, daemons);
  config.mutable_spread()->mutable_parts()->Assign(parts.begin(), parts.end());
  return config;
}

size_t PartCount(const v1::RunConfig& whole) {
  return whole.spread().parts().empty() ? 1 : size_t{std::ranges::max(whole.spread().parts())} + 1;
}

v1::RunConfig PartOf(const v1::RunConfig& whole, size_t part) {
  v1::RunConfig config = whole;
  if (PartCount(whole) == 1) {
    config.clear_spread();
    return config;
  }
  config.clear_tasks();
  v1::Spread& spread = *config.mutable_spread();
  spread.set_part(static_cast<uint32_t>(part));
  for (int task = 0; task < whole.tasks_size(); ++task) {
    *(spread.parts(task) == part ? config.add_tasks() : spread.add_other_tasks()) = whole.tasks(task);
  }
  return config;
}

std::tuple<bool, bool, uint64_t> Lateness(const v1::RunInfo& run) {
  const int64_t created = google::protobuf::util::TimeUtil::TimestampToMicroseconds(run.create_time());
  const bool has_begun = run.start_stamp() > 0 || run.rows() > 0;
  return {has_begun, !has_begun || !MayBeSpill(run), run.start_stamp() > 0 ? run.start_stamp() : created};
}

bool IsPartOf(const v1::RunInfo& run, const v1::RunInfo& latest) {
  const bool may_not_know_start = !run.damage().empty() && run.name() == latest.name();
  if (!run.config().has_spread() || (run.start_stamp() != latest.start_stamp() && !may_not_know_start)) return false;
  return std::ranges::equal(run.config().spread().parts(), latest.config().spread().parts()) &&
         std::ranges::equal(WholeOf(run.config()).tasks(), WholeOf(latest.config()).tasks(), {}, &v1::TaskConfig::name,
                            &v1::TaskConfig::name);
}

absl::StatusOr<v1::RunInfo> JoinRun(std::span<const Sighting> sightings) {
  const Sighting* latest = nullptr;
  std::map<std::string, std::string> servers_by_id;
  bool any_spread = false;
  absl::Status failure;
  for (const Sighting& one : sightings) {
    if (!one.run.ok()) {
      // A daemon that gave no answer may be the one that has it.
      if (failure.ok() || absl::IsNotFound(failure)) failure = one.run.status();
      continue;
    }
    servers_by_id.try_emplace(one.run->run_id(), Printable(one.server));
    any_spread = any_spread || one.run->config().has_spread();
    if (latest == nullptr || Lateness(*one.run) > Lateness(*latest->run)) latest = &one;
  }
  if (latest == nullptr) return failure;
  if (servers_by_id.size() > 1 && !any_spread) {
    const auto server = [](std::string* out, const auto& entry) { *out += entry.second; };
    return absl::FailedPreconditionError(absl::StrCat(absl::StrJoin(servers_by_id, " and ", server),
                                                      " each have a run ", Quoted(latest->run->name()),
                                                      " of their own; name the one daemon that is meant"));
  }
  std::vector<v1::RunPart> parts(PartCount(latest->run->config()));
  const auto take = [&](const Sighting& one) {
    v1::RunPart& part = parts[one.run->config().spread().part()];
    if (part.has_run()) return;
    part.set_server(one.server);
    part.set_fault(one.run->damage());
    *part.mutable_run() = *one.run;
  };
  take(*latest);
  for (const Sighting& one : sightings) {
    if (one.run.ok() && IsPartOf(*one.run, *latest->run)) take(one);
  }
  ExplainMissingParts(sightings, parts);
  NoteLags(parts);
  return AssembleRun(std::move(parts));
}

bool HasSpilled(const v1::RunInfo& run) {
  return std::ranges::any_of(run.latest_evaluations(),
                             [&](const v1::EvaluationSummary& one) { return one.parts() > PartCount(run.config()); });
}

bool IsWhole(const v1::RunInfo& run) { return std::ranges::all_of(run.parts(), &v1::RunPart::has_run); }

bool HasPartOn(const v1::RunInfo& run, const std::string& server) {
  return std::ranges::count(run.parts(), server, &v1::RunPart::server) > 0;
}

v1::RunInfo AssembleRun(std::vector<v1::RunPart> parts) {
  // The slowest of the sound ones speaks for all.
  const auto order = [](const v1::RunPart& part) {
    return std::tuple(!part.has_run(), !IsThere(part), !part.fault().empty(), part.run().rows());
  };
  v1::RunInfo whole = std::ranges::min_element(parts, {}, order)->run();
  *whole.mutable_config() = WholeOf(whole.config());
  if (whole.has_requested_config()) *whole.mutable_requested_config() = WholeOf(whole.requested_config());
  whole.set_name(std::ranges::find_if(parts, &v1::RunPart::has_run)->run().name());
  whole.clear_values();
  std::map<std::string, v1::InputInfo> inputs;
  std::vector<std::string> ids;
  for (v1::RunPart& part : parts) {
    ids.push_back(part.run().run_id());
    if (part.has_run()) {
      v1::RunInfo& run = *part.mutable_run();
      for (const v1::InputInfo& input : run.inputs()) inputs[input.name()].MergeFrom(input);
      if (!run.conflict().empty()) whole.set_conflict(run.conflict());
      if (run.create_time() < whole.create_time()) *whole.mutable_create_time() = run.create_time();
      if (run.max_batch_rows() > 0 && (whole.max_batch_rows() == 0 || run.max_batch_rows() < whole.max_batch_rows())) {
        whole.set_max_batch_rows(run.max_batch_rows());
      }
      run.clear_config();
      run.clear_requested_config();
    }
    *whole.add_parts() = std::move(part);
  }
  whole.clear_inputs();
  for (auto& [name, input] : inputs) *whole.add_inputs() = std::move(input);
  whole.set_run_id(absl::StrJoin(ids, kBetweenRunIds));
  return whole;
}

}  // namespace recmeter::client
