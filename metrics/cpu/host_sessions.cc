#include "metrics/cpu/host_sessions.h"

#include <algorithm>
#include <cmath>
#include <tuple>
#include <utility>

#include "metrics/archive.h"
#include "metrics/census.h"

namespace recmeter {

std::vector<HostSessions> HostSessions::For(const Plan& plan) {
  std::vector<HostSessions> all;
  std::map<std::tuple<uint32_t, int32_t, bool>, size_t> places;
  for (size_t i = 0; i < plan.accumulators.size(); ++i) {
    const Accumulator& one = plan.accumulators[i];
    const bool joins = (one.flags & kJoinsBatches) != 0;
    const bool ranks_batches =
        (HasSessions(one.recipe) || one.recipe == Recipe::kXauc) && (one.flags & kWholePass) == 0;
    if (!joins && !(ranks_batches && plan.is_evaluation)) continue;
    const auto [place, is_new] = places.try_emplace({one.task, one.input, joins}, all.size());
    if (is_new) all.push_back(HostSessions(plan, one));
    all[place->second].indices_.push_back(i);
    all[place->second].accumulators_.push_back(one);
  }
  return all;
}

HostSessions::HostSessions(const Plan& plan, const Accumulator& first)
    : task_(first.task),
      task_plan_(plan.tasks[first.task]),
      input_(first.input < 0 ? std::nullopt : std::optional(plan.inputs[first.input].name)),
      joins_((first.flags & kJoinsBatches) != 0),
      is_evaluation_(plan.is_evaluation) {}

void HostSessions::Gather(const BatchView& batch, int64_t first_row, int64_t rows) {
  const TaskColumnsView& columns = batch.tasks[task_];
  const size_t held = gathered_.rows.size();
  const bool needs_scores =
      is_evaluation_ && (!gathered_.scores.empty() || LosesDigits(task_plan_, columns.predictions, first_row, rows));
  if (needs_scores) gathered_.FillScores(task_plan_.kind);
  // A batch that joins no other is never cut, so the engine's results stand unless a later part needs scores.
  if (!joins_ && !needs_scores && !batch.continued) return;
  const auto more = [&](auto& values) {
    values.resize(held + rows);
    return &values[held];
  };
  ReadWholeRows(task_plan_, columns, first_row, rows, more(gathered_.rows));
  if (input_) ReadKeys(*batch.Input(*input_), first_row, rows, more(gathered_.ids));
  if (needs_scores) ReadFloats(columns.predictions, first_row, rows, more(gathered_.scores));
}

void HostSessions::EndBatch(uint32_t source) {
  Pending& pending = pending_.emplace_back(Pending{.source = source});
  if (!gathered_.scores.empty()) {
    for (const Accumulator& one : accumulators_) pending.instead.push_back(gathered_.Sum(one));
  }
  std::vector<uint64_t> ids;  // Once for each run of rows.
  for (size_t i = 0; joins_ && i < gathered_.rows.size(); ++i) {
    if (!ids.empty() && ids.back() == gathered_.ids[i]) continue;
    if (StandingOf(task_plan_.kind, gathered_.rows[i]) != Standing::kAbsent) ids.push_back(gathered_.ids[i]);
  }
  if (!ids.empty()) {
    pending.borders.push_back(gathered_.Session(task_plan_.kind, ids.front()));
    if (ids.back() != ids.front()) pending.borders.push_back(gathered_.Session(task_plan_.kind, ids.back()));
  }
  if (is_evaluation_) {
    std::ranges::sort(ids);
    pending.ids.assign(ids.begin(), std::unique(ids.begin(), ids.end()));
  }
  gathered_.rows.clear();
  gathered_.ids.clear();
  gathered_.scores.clear();
}

HostSessions::Amendment HostSessions::Take(int64_t batch) {
  if (pending_.empty()) return {};  // An engine warms up on batches of its own.
  Pending pending = std::move(pending_.front());
  pending_.pop_front();
  Amendment amendment = {.instead = std::move(pending.instead)};
  for (const HostRows& session : pending.borders) {
    const uint64_t id = session.ids.front();
    const auto [place, is_new] = open_.try_emplace(pending.source, Open{.id = id});
    Open& open = place->second;
    if (open.id != id) {
      amendment.ended.push_back({open.last_batch, SumsOf(open)});
      open = {.id = id};
    } else if (!is_new) {
      std::erase(pending.ids, id);
    }
    open.last_batch = batch;
    open.sums.clear();
    open.rows.Append(task_plan_.kind, session);
    open.too_long = open.too_long || open.rows.rows.size() > kMaxReplayRows;
    if (open.too_long) open.rows = {};
  }
  begun_.insert(begun_.end(), pending.ids.begin(), pending.ids.end());
  return amendment;
}

const std::vector<Sums>& HostSessions::SumsOf(const Open& open) const {
  for (size_t i = open.sums.size(); i < accumulators_.size(); ++i) {
    Accumulator alone = accumulators_[i];
    alone.flags &= ~kJoinsBatches;
    Sums& sums = open.sums.emplace_back(open.rows.rows.empty() ? Sums{} : open.rows.Sum(alone));
    if (open.too_long) sums.term[kBrokenSessions] = INFINITY;
  }
  return open.sums;
}

std::vector<Sums> HostSessions::SumOpen(int64_t first_batch) const {
  std::vector<Sums> totals(accumulators_.size());
  for (const auto& [source, open] : open_) {
    if (open.last_batch < first_batch) continue;
    const std::vector<Sums>& sums = SumsOf(open);
    for (size_t i = 0; i < totals.size(); ++i) totals[i] = totals[i] + sums[i];
  }
  return totals;
}

int64_t HostSessions::LongestUnread() const {
  int64_t longest = 0;
  for (const auto& [source, open] : open_) {
    if (open.sums.empty()) longest = std::max<int64_t>(longest, std::ssize(open.rows.rows));
  }
  return longest;
}

bool HostSessions::IdCameBack() const {
  if (!std::ranges::is_sorted(begun_)) std::ranges::sort(begun_);
  return std::ranges::adjacent_find(begun_) != begun_.end();
}

void HostSessions::Save(std::vector<OpenSession>& saved) const {
  for (const auto& [source, open] : open_) {
    saved.push_back({static_cast<uint32_t>(indices_.front()), source, open.id, open.too_long, open.rows.rows});
  }
}

void HostSessions::Restore(std::span<const OpenSession> saved) {
  const std::map<uint32_t, Open> before = std::exchange(open_, {});
  for (const OpenSession& session : saved) {
    if (session.accumulator != indices_.front()) continue;
    Open& open = open_[session.source] = {.id = session.id, .too_long = session.too_long};
    open.rows = {session.rows, std::vector<uint64_t>(session.rows.size(), session.id)};
    if (const auto known = before.find(session.source); known != before.end())
      open.last_batch = known->second.last_batch;
  }
}

void HostSessions::TransferWindow(Archive& archive) {
  std::vector<int64_t> sources;
  for (const auto& [source, open] : open_) sources.push_back(source);
  archive.Vector(sources);
  for (const int64_t source : sources) archive.Value(open_[static_cast<uint32_t>(source)].last_batch);
}

void HostSessions::Clear() {
  gathered_ = {};
  pending_.clear();
  open_.clear();
  begun_.clear();
}

}  // namespace recmeter
