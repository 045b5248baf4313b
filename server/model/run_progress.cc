#include "server/model/run_progress.h"

#include <tuple>

#include "absl/strings/str_cat.h"
#include "server/base/names.h"

namespace recmeter::server {

void RankState::Reach(int64_t reached, std::optional<int64_t> updates) {
  if (reached > step) {
    step = reached;
    step_updates = 0;
  }
  step_updates = updates ? std::max(step_updates, *updates) : SaturatingAdd(step_updates, 1);
}

void Attempt::NoteRead(uint32_t rank, const StepPoint& point) {
  last_read[rank] = point;
  const auto place = [](const StepPoint& one) { return std::tuple(one.step, one.updates, ~one.reads); };
  if (!furthest_read || place(point) > place(*furthest_read)) furthest_read = point;
}

const RankState* RunProgress::FindRank(uint32_t rank) const {
  if (rank < ranks.size() && ranks[rank].rank == rank) return &ranks[rank];
  const auto found = std::ranges::lower_bound(ranks, rank, {}, &RankState::rank);
  return found != ranks.end() && found->rank == rank ? &*found : nullptr;
}

std::vector<uint32_t> RunProgress::AbsentRanks() const {
  std::optional<int64_t> furthest;
  for (const RankState& rank : ranks) furthest = std::max(furthest, rank.step);
  std::vector<uint32_t> absent;
  for (uint32_t number = 0; number < attempt->world_size; ++number) {
    const RankState* const rank = FindRank(number);
    if (rank == nullptr || (!rank->connected && !rank->closed && rank->step < furthest)) absent.push_back(number);
  }
  return absent;
}

bool RunProgress::LacksRows() const {
  const auto has_lost_rows = [](const RankState& rank) {
    return rank.gap_ahead || (!rank.connected && rank.has_backlog);
  };
  const auto has_rows = [](const RankState& rank) { return rank.rows > 0; };
  return gaps.InWindow(rows, schema->config().window_rows) || std::ranges::any_of(ranks, has_lost_rows) ||
         (std::ranges::any_of(ranks, has_rows) && !AbsentRanks().empty());
}

bool RunProgress::HasReached(uint32_t number, const StepPoint& point) const {
  const RankState* const rank = FindRank(number);
  if (rank == nullptr) return false;
  if (rank->closed || rank->step > point.step) return true;
  if (number < attempt->held_steps.size() && attempt->held_steps[number] > point.step) return true;
  if (rank->step != point.step) return false;
  if (rank->step_updates >= point.updates) return true;
  // It has had fewer updates, and shows that they were all by asking for the same values.
  const auto read = attempt->last_read.find(number);
  if (read == attempt->last_read.end() || read->second.step != point.step) return false;
  return rank->step_updates == read->second.updates && point.reads > 0 && read->second.reads >= point.reads;
}

std::vector<uint32_t> RunProgress::RanksBefore(const StepPoint& point) const {
  std::vector<uint32_t> missing;
  for (uint32_t rank = 0; rank < attempt->world_size; ++rank) {
    if (!HasReached(rank, point)) missing.push_back(rank);
  }
  return missing;
}

Checkpoint RunProgress::Slowest() const {
  if (ranks.size() < attempt->world_size) return {attempt->number, kBeforeAnyStep};
  std::optional<int64_t> slowest;
  int64_t fastest = kBeforeAnyStep;
  for (const RankState& rank : ranks) {
    const int64_t step = rank.step.value_or(kBeforeAnyStep);
    fastest = std::max(fastest, step);
    if (!rank.closed) slowest = std::min(step, slowest.value_or(step));
  }
  return {attempt->number, slowest.value_or(fastest)};
}

absl::Status RunProgress::CheckAttempt(uint64_t number) const {
  if (number == attempt->number) return absl::OkStatus();
  const std::string subject = absl::StrCat("attempt ", number, " of run ", Quote(run->name->Get()));
  if (number > attempt->number) return absl::NotFoundError(subject + " has not begun");
  return absl::AbortedError(
      absl::StrCat(subject, " is fenced out: the job has started again, as attempt ", attempt->number));
}

}  // namespace recmeter::server
