#include "metrics/queries/tally.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <utility>

#include "metrics/archive.h"
#include "metrics/queries/kinds.h"
#include "metrics/queries/rows.h"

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

}  // namespace

QueryTally::QueryTally(const Plan& plan, uint32_t task, bool is_evaluation)
    : task_(task),
      kind_(plan.tasks[task].kind),
      is_evaluation_(is_evaluation),
      window_rows_(plan.window_rows),
      piece_rows_((window_rows_ + kMostPieces - 1) / kMostPieces) {
  const auto own = std::ranges::equal_range(plan.accumulators, task, {}, &Accumulator::task);
  first_ = static_cast<uint32_t>(own.begin() - plan.accumulators.begin());
  accumulators_.assign(own.begin(), own.end());
  if (own.front().input >= 0) input_ = plan.inputs[own.front().input].name;
  joins_batches_ = (own.front().flags & kJoinsBatches) != 0;
  Clear();
}

void QueryTally::Append(const BatchView& batch) {
  if (batch.rows > 0) {
    QueryRows rows(kind_, batch.tasks[task_]);
    const ColumnView* const sessions = batch.Input(input_);
    for (int64_t i = 0; i < batch.rows; ++i) {
      const QueryRow& row = rows.Read(i);
      if (Classify(KindOfRows(kind_), row.stand_in) != RowState::kCounts) continue;
      if (!rows.are_candidates()) {
        SkipTo(batch_rows_ + i);
        AddQuery(row.items, row.stand_in.weight, piece_);
        continue;
      }
      // As for any kind, only an evaluation tells scores apart that float32 cannot.
      const double score = is_evaluation_ ? row.score : static_cast<float>(row.score);
      candidates_.push_back({0, score, batch_rows_ + i, row.relevance, row.stand_in.weight});
      ReadKeys(*sessions, i, 1, &candidates_.back().session);
    }
    batch_rows_ += batch.rows;
  }
  if (!batch.continued && batch_rows_ > 0 && !(is_evaluation_ && joins_batches_)) EndBatch(batch.source);
  Charge();
}

void QueryTally::AddQuery(std::span<const Relevant> items, double weight, Terms& terms) {
  query_.Assign(items);
  for (size_t i = 0; i < terms.size(); ++i) terms[i] = terms[i] + query_.Terms(accumulators_[i], weight);
}

void QueryTally::AddSession(std::span<Candidate> session, Terms& terms) {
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
  AddQuery(items_, std::ranges::max(session, {}, &Candidate::weight).weight, terms);
}

void QueryTally::EndBatch(uint32_t source) {
  Open* const open = joins_batches_ && !candidates_.empty() ? &open_[source] : nullptr;
  if (open != nullptr && !Extend(*open)) Continue(*open);
  std::vector<std::span<Candidate>> sessions = SortIntoSessions(candidates_);
  std::ranges::sort(sessions, {}, [](std::span<Candidate> session) { return session.back().row; });
  for (const std::span<Candidate>& session : sessions) {
    SkipTo(session.back().row);
    if (open != nullptr && &session == &sessions.back()) {
      *open = {.session = session.front().session,
               .piece = windows_.front().EndBatch(),
               .is_counted = session.size() > kMaxReplayRows};
      if (!open->is_counted) {
        open->candidates.assign(session.begin(), session.end());
        break;
      }
    }
    AddSession(session, piece_);
  }
  SkipTo(batch_rows_ - 1);
  EndPiece(batch_rows_ - ended_rows_);
  batch_rows_ = ended_rows_ = 0;
  candidates_ = std::vector<Candidate>();
}

bool QueryTally::Extend(Open& open) {
  const auto is_other = [&](const Candidate& one) { return one.session != open.session; };
  if (open.is_counted || open.candidates.size() + candidates_.size() > kMaxReplayRows) return false;
  if (std::ranges::any_of(candidates_, is_other)) return false;
  SkipTo(candidates_.back().row);
  open.piece = windows_.front().EndBatch();
  open.candidates.insert(open.candidates.end(), candidates_.begin(), candidates_.end());
  candidates_.clear();
  return true;
}

void QueryTally::Continue(Open& open) {
  if (open.session == candidates_.front().session) {
    candidates_.insert(candidates_.begin(), open.candidates.begin(), open.candidates.end());
    if (!open.is_counted) return;
    for (Sums& sums : piece_) sums.term[kBrokenSessions] = HUGE_VAL;
  } else if (!open.candidates.empty()) {
    Terms terms(accumulators_.size());
    AddSession(open.candidates, terms);
    for (size_t i = 0; i < terms.size(); ++i) {
      windows_[i].Amend(open.piece, terms[i]);
      lifetime_[i] = lifetime_[i] + terms[i];
    }
  }
}

void QueryTally::SkipTo(int64_t row) {
  while (!is_evaluation_ && ended_rows_ + piece_rows_ <= row) EndPiece(piece_rows_);
}

void QueryTally::EndPiece(int64_t rows) {
  for (size_t i = 0; i < piece_.size(); ++i) {
    if (!is_evaluation_) windows_[i].Push(rows, piece_[i], window_rows_);
    lifetime_[i] = lifetime_[i] + std::exchange(piece_[i], {});
  }
  ended_rows_ += rows;
}

void QueryTally::Charge() {
  size_t bytes = candidates_.capacity() * sizeof(Candidate) * 3 / 2;  // With the room to sort them.
  for (const auto& [source, open] : open_) bytes += open.candidates.capacity() * sizeof(Candidate);
  const int64_t pieces = windows_.front().EndBatch() - windows_.front().FirstBatch();
  charge_.Force(static_cast<int64_t>(bytes + pieces * windows_.size() * (sizeof(Sums) + sizeof(int64_t))));
}

void QueryTally::Read(std::span<Accumulated> values) {
  Terms in_window = piece_;
  Terms before_window(accumulators_.size());
  for (const std::span<Candidate> session : SortIntoSessions(candidates_)) AddSession(session, in_window);
  for (auto& [source, open] : open_) {
    if (open.candidates.empty()) continue;
    AddSession(open.candidates, open.piece >= windows_.front().FirstBatch() ? in_window : before_window);
  }
  for (size_t i = 0; i < accumulators_.size(); ++i) {
    const Sums lifetime = lifetime_[i] + before_window[i] + in_window[i];
    values[first_ + i] = {.window = {is_evaluation_ ? lifetime : windows_[i].Sum() + in_window[i]},
                          .lifetime = {lifetime}};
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
}

void QueryTally::RestoreLifetime(const LifetimeState& state) {
  for (size_t i = 0; i < lifetime_.size(); ++i) lifetime_[i] = state.accumulated[first_ + i].lifetime.front();
  const std::map<uint32_t, Open> before = std::exchange(open_, {});
  for (const OpenSession& saved : state.open_sessions) {
    if (saved.accumulator != first_) continue;
    Open& open = open_[saved.source] = {.session = saved.id, .is_counted = saved.too_long};
    if (const auto known = before.find(saved.source); known != before.end()) open.piece = known->second.piece;
    for (const Row& row : saved.rows) {
      if (!std::isnan(row.prediction)) open.candidates.push_back({saved.id, row.prediction, 0, row.label, row.weight});
    }
  }
  Charge();
}

void QueryTally::Transfer(Archive& archive) {
  for (BatchWindow& window : windows_) window.Transfer(archive);
  archive.Array(lifetime_.data(), lifetime_.size());
  std::vector<uint32_t> sources;
  for (const auto& [source, open] : open_) sources.push_back(source);
  archive.Vector(sources);
  for (const uint32_t source : sources) {
    Open& open = open_[source];
    archive.Value(open.session);
    archive.Value(open.piece);
    archive.Value(open.is_counted);
    archive.Vector(open.candidates);
  }
  Charge();
}

void QueryTally::Clear() {
  windows_.assign(accumulators_.size(), {});
  lifetime_ = piece_ = Terms(accumulators_.size());
  batch_rows_ = ended_rows_ = 0;
  candidates_.clear();
  open_.clear();
  Charge();
}

}  // namespace recmeter
