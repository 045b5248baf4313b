#include "server/model/run_progress.h"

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

bool RunProgress::LacksRows() const {
  if (gaps.InWindow(rows, schema->config().window_rows)) return true;
  std::optional<int64_t> furthest;  // Of the ranks that have rows.
  for (const RankState& rank : ranks) {
    if (rank.rows > 0) furthest = std::max(furthest, rank.step);
  }
  if (furthest && ranks.size() < attempt->world_size) return true;
  return std::ranges::any_of(ranks, [&](const RankState& rank) {
    return rank.gap_ahead || (!rank.connected && (rank.has_backlog || (!rank.closed && rank.step < furthest)));
  });
}

std::vector<uint32_t> RunProgress::RanksBefore(const StepPoint& point) const {
  const auto has_arrived = [&](const RankState& rank) {
    if (rank.closed || rank.step != point.step) return rank.closed || rank.step > point.step;
    if (rank.step_updates >= point.updates) return true;
    // It has had fewer updates, and shows that they were all by asking for the same values.
    const auto read = attempt->last_read.find(rank.rank);
    if (read == attempt->last_read.end() || read->second.step != point.step) return false;
    return rank.step_updates == read->second.updates && point.reads > 0 && read->second.reads >= point.reads;
  };
  std::vector<uint32_t> missing;
  auto joined = ranks.begin();
  for (uint32_t rank = 0; rank < attempt->world_size; ++rank) {
    const bool has_joined = joined != ranks.end() && joined->rank == rank;
    if (!has_joined || !has_arrived(*joined++)) missing.push_back(rank);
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
