#include "metrics/queries/tally.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <utility>

#include "absl/strings/str_cat.h"
#include "metrics/archive.h"
#include "metrics/query_kinds.h"
#include "metrics/query_rows.h"

namespace recmeter {
namespace {

// Gathers the candidates of each session.
template <typename Candidate>
std::vector<std::span<Candidate>> SortIntoSessions(std::vector<Candidate>& all) {
  if (!std::ranges::is_sorted(all, {}, &Candidate::session)) std::ranges::stable_sort(all, {}, &Candidate::session);
  std::vector<std::span<Candidate>> sessions;
  for (auto begin = all.begin(); begin != all.end();) {
    const auto end =
        std::find_if(begin, all.end(), [&](const Candidate& one) { return one.session != begin->session; });
    sessions.emplace_back(std::exchange(begin, end), end);
  }
  return sessions;
}

std::vector<Accumulator> AccumulatorsOf(const Plan& plan, uint32_t task) {
  return {std::ranges::lower_bound(plan.accumulators, task, {}, &Accumulator::task),
          std::ranges::upper_bound(plan.accumulators, task, {}, &Accumulator::task)};
}

void MarkBroken(std::span<Sums> all, double cause) {
  for (Sums& sums : all) sums.term[kBrokenSessions] += cause;
}

}  // namespace

QueryTally::QueryTally(const Plan& plan, uint32_t task)
    : task_(task),
      kind_(plan.tasks[task].kind),
      is_evaluation_(plan.is_evaluation),
      window_rows_(plan.window_rows),
      accumulators_(AccumulatorsOf(plan, task)),
      first_(static_cast<uint32_t>(std::ranges::find(plan.accumulators, task, &Accumulator::task) -
                                   plan.accumulators.begin())),
      joins_batches_((accumulators_.front().flags & kJoinsBatches) != 0),
      has_global_ids_((accumulators_.front().flags & kGlobalIds) != 0),
      window_(accumulators_, window_rows_),
      lifetime_(accumulators_.size()),
      terms_(accumulators_.size()) {
  if (const int32_t input = accumulators_.front().input; input >= 0) input_ = plan.inputs[input].name;
}

absl::Status QueryTally::CheckRoom() {
  const absl::Status status = guard_.Check(charge_.bytes());
  if (status.ok()) return status;
  return absl::ResourceExhaustedError(absl::StrCat("no more queries can be held: ", status.message()));
}

void QueryTally::Append(const BatchView& batch) {
  const int64_t first_row = std::exchange(rows_, rows_ + batch.rows);
  window_.AdvanceTo(rows_ - window_rows_);
  appended_.assign(accumulators_.size(), {});
  if (batch.rows > 0) {
    QueryRows rows(kind_, batch.tasks[task_]);
    const ColumnView* const sessions = batch.Input(input_);
    for (int64_t i = 0; i < batch.rows; ++i) {
      const QueryRow& row = rows.Read(i);
      Row stand_in = row.stand_in;
      if (rows.are_candidates()) stand_in.prediction = 0;  // A NaN score is left out later.
      if (Classify(KindOfRows(kind_), stand_in) != RowState::kCounts) continue;
      if (!rows.are_candidates()) {
        Score(row.items, stand_in.weight);
        Count(first_row + i);
        continue;
      }
      // As for any kind, only an evaluation tells scores apart that float32 cannot.
      const double score = is_evaluation_ ? row.score : static_cast<float>(row.score);
      candidates_.push_back({0, score, first_row + i, row.relevance, stand_in.weight});
      ReadKeys(*sessions, i, 1, &candidates_.back().session);
    }
  }
  if (!batch.continued && !candidates_.empty() && !(is_evaluation_ && has_global_ids_)) EndBatch(batch.source);
  AddTerms(appended_, lifetime_);
  Charge();
}

void QueryTally::Score(std::span<const Relevant> items, float weight) {
  query_.Assign(items, weight);
  query_.WriteTerms(accumulators_, terms_);
}

bool QueryTally::Score(std::span<Candidate> session) {
  const auto is_valid = [](const Candidate& one) { return !std::isnan(one.score); };
  session = {session.begin(), std::partition(session.begin(), session.end(), is_valid)};
  if (session.empty()) return false;
  std::ranges::sort(session, std::greater(), &Candidate::score);
  items_.clear();
  for (auto tie = session.begin(); tie != session.end();) {
    const auto end = std::find_if(tie, session.end(), [&](const Candidate& one) { return one.score != tie->score; });
    const auto higher = static_cast<double>(tie - session.begin());
    const auto tied = static_cast<double>(end - tie);
    for (; tie != end; ++tie) {
      if (tie->relevance > 0) items_.push_back({.higher = higher, .tied = tied, .relevance = tie->relevance});
    }
  }
  Score(items_, std::ranges::max(session, {}, &Candidate::weight).weight);
  return true;
}

void QueryTally::Count(int64_t row) {
  AddTerms(terms_, appended_);
  if (!is_evaluation_) window_.Add(row, query_, terms_);
}

void QueryTally::EndSession(std::span<Candidate> session, int64_t last_row) {
  if (Score(session)) Count(last_row);
  if (!has_global_ids_) return;
  uint64_t digest = 0;
  for (const Candidate& one : session) digest += ScatterWatch::DigestOf(one.relevance);
  watch_.Note(session.front().session, digest);
}

void QueryTally::EndBatch(uint32_t source) {
  Open* const open = joins_batches_ ? &open_[source] : nullptr;
  const uint64_t last = candidates_.back().session;
  if (open != nullptr && !Extend(*open)) Continue(*open);
  for (const std::span<Candidate> session : SortIntoSessions(candidates_)) {
    const int64_t last_row = session.back().row;
    if (open != nullptr && session.front().session == last) {
      *open = {.session = last, .last_row = last_row, .is_counted = session.size() > kMaxReplayRows};
      if (!open->is_counted) {
        open->candidates.assign(session.begin(), session.end());
        continue;
      }
    }
    EndSession(session, last_row);
  }
  candidates_ = std::vector<Candidate>();
}

bool QueryTally::Extend(Open& open) {
  const auto is_other = [&](const Candidate& one) { return one.session != open.session; };
  if (open.is_counted || open.candidates.size() + candidates_.size() > kMaxReplayRows) return false;
  if (std::ranges::any_of(candidates_, is_other)) return false;
  open.last_row = candidates_.back().row;
  open.candidates.insert(open.candidates.end(), candidates_.begin(), candidates_.end());
  candidates_.clear();
  return true;
}

void QueryTally::Continue(Open& open) {
  if (open.session != candidates_.front().session) {
    if (!open.candidates.empty()) EndSession(open.candidates, open.last_row);
  } else if (open.is_counted) {
    ran_on_row_ = rows_ - 1;
    MarkBroken(appended_, HUGE_VAL);
  } else {
    candidates_.insert(candidates_.begin(), open.candidates.begin(), open.candidates.end());
  }
}

void QueryTally::Charge() {
  size_t bytes = candidates_.capacity() * sizeof(Candidate) * 3 / 2;  // With the room to sort them.
  for (const auto& [source, open] : open_) bytes += open.candidates.capacity() * sizeof(Candidate);
  bytes += watch_.seen().sample.capacity() * sizeof(SeenQuery);
  charge_.Force(static_cast<int64_t>(bytes) + window_.bytes());
}

void QueryTally::Read(int64_t window_rows, std::span<Accumulated> values) {
  window_.AdvanceTo(rows_ - window_rows);
  Charge();
  std::vector<Sums> window = window_.Sum();
  std::vector<Sums> lifetime = lifetime_;
  const auto add_for_now = [&](std::span<Candidate> session, int64_t last_row) {
    if (!Score(session)) return;
    AddTerms(terms_, lifetime);
    if (last_row >= window_.first_row()) AddTerms(terms_, window);
  };
  for (const std::span<Candidate> session : SortIntoSessions(candidates_)) add_for_now(session, session.back().row);
  for (auto& [source, open] : open_) add_for_now(open.candidates, open.last_row);
  if (watch_.seen().are_scattered) {
    MarkBroken(window, 1);
    MarkBroken(lifetime, 1);
  }
  if (ran_on_row_ >= window_.first_row()) MarkBroken(window, HUGE_VAL);
  for (size_t i = 0; i < accumulators_.size(); ++i) {
    values[first_ + i] = {.window = {is_evaluation_ ? lifetime[i] : window[i]}, .lifetime = {lifetime[i]}};
  }
}

void QueryTally::SaveLifetime(LifetimeState& state) const {
  for (size_t i = 0; i < lifetime_.size(); ++i) state.accumulated[first_ + i].lifetime = {lifetime_[i]};
  for (const auto& [source, open] : open_) {
    OpenSession saved = {.accumulator = first_, .source = source, .id = open.session, .too_long = open.is_counted};
    for (const Candidate& one : open.candidates) {
      saved.rows.push_back({static_cast<float>(one.score), one.relevance, one.weight});
    }
    state.open_sessions.push_back(std::move(saved));
  }
  state.seen_queries.push_back(watch_.seen());
}

void QueryTally::RestoreLifetime(const LifetimeState& state, const SeenQueries& seen) {
  watch_ = ScatterWatch(seen);
  for (size_t i = 0; i < lifetime_.size(); ++i) lifetime_[i] = state.accumulated[first_ + i].lifetime.front();
  const std::map<uint32_t, Open> before = std::exchange(open_, {});
  for (const OpenSession& saved : state.open_sessions) {
    if (saved.accumulator != first_) continue;
    Open& open = open_[saved.source] = {.session = saved.id, .is_counted = saved.too_long};
    if (const auto known = before.find(saved.source); known != before.end()) open.last_row = known->second.last_row;
    for (const Row& row : saved.rows) {
      open.candidates.push_back({saved.id, row.prediction, open.last_row, row.label, row.weight});
    }
  }
  Charge();
}

void QueryTally::Transfer(Archive& archive) {
  archive.Value(rows_);
  archive.Value(ran_on_row_);
  window_.Transfer(archive);
  SeenQueries seen = watch_.seen();
  archive.Value(seen.are_scattered);
  archive.Value(seen.doubt);
  archive.Vector(seen.sample);
  watch_ = ScatterWatch(std::move(seen));
  archive.Array(lifetime_.data(), lifetime_.size());
  std::vector<uint32_t> sources;
  for (const auto& [source, open] : open_) sources.push_back(source);
  archive.Vector(sources);
  for (const uint32_t source : sources) {
    Open& open = open_[source];
    archive.Value(open.session);
    archive.Value(open.last_row);
    archive.Value(open.is_counted);
    archive.Vector(open.candidates);
  }
  Charge();
}

void QueryTally::Clear() {
  rows_ = 0;
  window_ = {accumulators_, window_rows_};
  lifetime_.assign(accumulators_.size(), {});
  ran_on_row_ = kNoRow;
  watch_ = {};
  candidates_.clear();
  open_.clear();
  Charge();
}

}  // namespace recmeter
