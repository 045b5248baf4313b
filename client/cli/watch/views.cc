#include "client/cli/watch/views.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "client/cli/report/words.h"
#include "client/core/trainer/text.h"

namespace recmeter::client {
namespace {

// A run or a rank that sends nothing for this long has stopped.
constexpr absl::Duration kSilence = absl::Seconds(10);
// How late a poll's answer may be.
constexpr absl::Duration kPatience = absl::Seconds(3);
// Ranks send on their own, so even those of a synchronous job arrive a little apart.
constexpr double kUsualLagSteps = 10;
constexpr double kUsualLagSeconds = 2;

}  // namespace

const Reading* RunView::Shown() const {
  if (!OnlyEvaluates()) return reading.get();
  const auto sealed = [](const auto& series) { return series.second.back()->time; };
  return std::ranges::max_element(evaluations, {}, sealed)->second.back().get();
}

std::vector<std::string> MissingRuns(const Fleet& fleet, const std::vector<std::string>& wanted) {
  std::vector<std::string> missing = wanted;
  for (const auto& server : fleet) {
    if (!server->polled) return {};
    for (const RunView& run : server->runs) std::erase(missing, run.name);
  }
  return missing;
}

std::vector<Laggard> Laggards(const RunView& run) {
  std::vector<Laggard> laggards;
  if (run.reading == nullptr) return laggards;
  const Reading& reading = *run.reading;
  const double usual_lag = std::max(kUsualLagSteps, kUsualLagSeconds * run.steps_per_second);
  std::vector<bool> joined(reading.world_size);
  for (const v1::RankState& rank : reading.ranks) {
    if (rank.rank() < joined.size()) joined[rank.rank()] = true;
    if (rank.closed()) continue;
    int64_t behind = 0;
    if (__builtin_sub_overflow(reading.step.value_or(0), rank.step(), &behind)) behind = INT64_MAX;
    const bool silent = behind > 0 && FromProto(rank.idle()) > kSilence;
    if (rank.connected() && !silent && static_cast<double>(behind) <= usual_lag) continue;
    std::string complaint = behind > 0 ? absl::StrCat("is ", Counted(behind, "step"), " behind") : "";
    if (!rank.connected()) {
      complaint += complaint.empty() ? "is disconnected" : " and disconnected";
    } else if (silent) {
      absl::StrAppend(&complaint, " and silent for ", RoughDuration(FromProto(rank.idle())));
    }
    laggards.push_back({rank.rank(), behind, complaint});
  }
  for (uint32_t rank = 0; rank < joined.size(); ++rank) {
    if (!joined[rank]) laggards.push_back({rank, reading.step.value_or(0), "has not joined"});
  }
  std::ranges::sort(laggards, [](const Laggard& a, const Laggard& b) {
    return a.behind != b.behind ? a.behind > b.behind : a.rank < b.rank;
  });
  return laggards;
}

RunStatus StateOf(const RunView& run, absl::Time now, absl::Duration interval) {
  if (run.damaged) return RunStatus::kDamaged;
  if (run.reading == nullptr || !run.error.ok() || now - run.confirmed > interval + kPatience) return RunStatus::kStale;
  const Reading& reading = *run.reading;
  if (run.evaluations.empty() && (!run.last_batch || reading.rows == 0)) return RunStatus::kEmpty;
  if (reading.world_size > 0 && std::ranges::count(reading.ranks, true, &v1::RankState::closed) == reading.world_size) {
    return RunStatus::kFinished;
  }
  if (!run.last_batch || run.confirmed - *run.last_batch > kSilence) return RunStatus::kIdle;
  return Laggards(run).empty() ? RunStatus::kLive : RunStatus::kLagging;
}

const char* NameOf(RunStatus state) {
  constexpr const char* kNames[] = {"live", "lagging", "idle", "finished", "empty", "stale", "damaged"};
  return kNames[static_cast<int>(state)];
}

}  // namespace recmeter::client
