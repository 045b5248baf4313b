#include "metrics/cpu/ledger.h"

#include <algorithm>

#include "metrics/archive.h"

namespace recmeter {

void BatchWindow::Push(int64_t rows, const Sums& result, int64_t window_rows) {
  entries_.push_back({rows, result});
  newer_sum_ = newer_sum_ + result;
  for (rows_ += rows; rows_ > window_rows && entries_.size() > 1; --older_) {
    if (older_ == 0) {
      for (size_t i = entries_.size() - 1; i > 0; --i) entries_[i - 1].sums = entries_[i - 1].sums + entries_[i].sums;
      older_ = entries_.size();
      newer_sum_ = {};
    }
    rows_ -= entries_.front().rows;
    entries_.pop_front();
    ++first_batch_;
  }
}

void BatchWindow::Amend(int64_t batch, const Sums& more) {
  if (batch < first_batch_) return;
  const auto place = static_cast<size_t>(batch - first_batch_);
  if (place >= older_) newer_sum_ = newer_sum_ + more;
  for (size_t i = place >= older_ ? place : 0; i <= place; ++i) entries_[i].sums = entries_[i].sums + more;
}

Sums BatchWindow::Sum() const { return older_ > 0 ? entries_.front().sums + newer_sum_ : newer_sum_; }

void BatchWindow::Transfer(Archive& archive) {
  archive.Size(entries_);
  for (Entry& entry : entries_) archive.Value(entry);
  archive.Value(older_);
  archive.Value(newer_sum_);
  archive.Value(rows_);
  archive.Value(first_batch_);
}

Ledger::Ledger(const Plan& plan)
    : accumulators_(plan.accumulators),
      window_rows_(plan.window_rows),
      layout_(plan),
      sessions_(HostSessions::For(plan)),
      replay_rows_(plan.ReplayRows()) {
  for (size_t i = 0; i < accumulators_.size(); ++i) {
    const Accumulator& one = accumulators_[i];
    if (FamilyOf(one.recipe) == Family::kPerBatch && (one.flags & kWholePass) == 0) batches_.try_emplace(i);
  }
}

void Ledger::Gather(const BatchView& batch) {
  const auto end_batch = [&] {
    for (HostSessions& host : sessions_) host.EndBatch(batch.source);
    gathered_rows_ = 0;
  };
  for (int64_t done = 0; !sessions_.empty() && done < batch.rows;) {
    const int64_t rows = std::min(batch.rows - done, replay_rows_ - gathered_rows_);
    for (HostSessions& host : sessions_) host.Gather(batch, done, rows);
    done += rows;
    gathered_rows_ += rows;
    if (gathered_rows_ == replay_rows_) end_batch();
  }
  if (!batch.continued && gathered_rows_ > 0) end_batch();
}

void Ledger::NoteBatch(int64_t rows, std::span<const Sums> results) {
  if (batches_.empty()) return;
  const int64_t number = batches_.begin()->second.window.EndBatch();
  std::vector<HostSessions::Amendment> amendments;
  std::map<size_t, Sums> instead;
  for (HostSessions& host : sessions_) {
    const std::vector<Sums>& sums = amendments.emplace_back(host.Take(number)).instead;
    for (size_t i = 0; i < sums.size(); ++i) instead[host.accumulators()[i]] = sums[i];
  }
  for (auto& [accumulator, own] : batches_) {
    const auto replaced = instead.find(accumulator);
    const Sums& result = replaced == instead.end() ? results[layout_.places[accumulator].window] : replaced->second;
    own.window.Push(rows, result, window_rows_);
    if (!IsBatchMean(accumulators_[accumulator].recipe)) {
      own.lifetime = own.lifetime + result;
    } else if (result.term[1] > 0.0) {
      own.lifetime = result;
    }
  }
  for (size_t host = 0; host < sessions_.size(); ++host) {
    for (const auto& [last_batch, sums] : amendments[host].ended) {
      for (size_t i = 0; i < sums.size(); ++i) {
        Batches& own = batches_.at(sessions_[host].accumulators()[i]);
        own.window.Amend(last_batch, sums[i]);
        own.lifetime = own.lifetime + sums[i];
      }
    }
  }
}

std::vector<Accumulated> Ledger::ReadEnded(std::span<const Sums> results, Depth depth) const {
  std::vector<Accumulated> values(accumulators_.size());
  for (size_t i = 0; i < values.size(); ++i) {
    const Accumulator& one = accumulators_[i];
    const Family family = FamilyOf(one.recipe);
    const Place place = layout_.places[i];
    if ((one.flags & kWholePass) != 0) values[i] = {{results[place.window]}, {results[place.window]}};
    if (family == Family::kPerBatch || (family != Family::kAdditive && depth != Depth::kFull)) continue;
    const std::span<const Sums> window = results.subspan(place.window, WindowSize(one));
    const std::span<const Sums> lifetime = results.subspan(place.lifetime, LifetimeSize(one));
    values[i] = {{window.begin(), window.end()}, {lifetime.begin(), lifetime.end()}};
  }
  for (const auto& [accumulator, own] : batches_) values[accumulator] = {{own.window.Sum()}, {own.lifetime}};
  return values;
}

std::vector<Accumulated> Ledger::Read(std::span<const Sums> results, Depth depth) const {
  std::vector<Accumulated> values = ReadEnded(results, depth);
  for (const HostSessions& host : sessions_) {
    const std::vector<Sums> window = host.SumOpen(batches_.begin()->second.window.FirstBatch());
    const std::vector<Sums> lifetime = host.SumOpen();
    Sums broken{};
    if (host.IdCameBack()) broken.term[kBrokenSessions] = 1.0;
    for (size_t i = 0; i < window.size(); ++i) {
      Accumulated& value = values[host.accumulators()[i]];
      value = {{value.window[0] + window[i] + broken}, {value.lifetime[0] + lifetime[i] + broken}};
    }
  }
  return values;
}

bool Ledger::IsCheapToRead(int64_t new_rows) const {
  const int64_t most_rows = std::max<int64_t>(2048, 4 * new_rows);
  return std::ranges::all_of(sessions_, [&](const HostSessions& host) { return host.LongestUnread() <= most_rows; });
}

void Ledger::SaveLifetime(std::span<const Sums> results, LifetimeState& state) const {
  state.accumulated = ReadEnded(results, Depth::kFull);
  for (Accumulated& value : state.accumulated) value.window.clear();
  for (const HostSessions& host : sessions_) host.Save(state.open_sessions);
}

void Ledger::RestoreLifetime(const LifetimeState& state, std::span<Sums> results) {
  for (size_t i = 0; i < accumulators_.size(); ++i) {
    if (FamilyOf(accumulators_[i].recipe) == Family::kPerBatch) continue;
    std::ranges::copy(state.accumulated[i].lifetime, results.begin() + layout_.places[i].lifetime);
  }
  for (auto& [accumulator, own] : batches_) own.lifetime = state.accumulated[accumulator].lifetime.front();
  for (HostSessions& host : sessions_) host.Restore(state.open_sessions);
}

void Ledger::TransferWindows(Archive& archive) {
  for (auto& [accumulator, own] : batches_) own.window.Transfer(archive);
  for (HostSessions& host : sessions_) host.TransferWindow(archive);
}

void Ledger::Clear() {
  for (auto& [accumulator, own] : batches_) own = {};
  for (HostSessions& host : sessions_) host.Clear();
  gathered_rows_ = 0;
}

Totals EmptyTotals(const Plan& plan) {
  Totals totals = {.depth = Depth::kFull, .tasks = std::vector<TaskTotals>(plan.tasks.size())};
  for (const Accumulator& one : plan.accumulators) {
    totals.accumulated.push_back({std::vector<Sums>(WindowSize(one)), std::vector<Sums>(LifetimeSize(one))});
  }
  return totals;
}

bool Fits(const Plan& plan, const Totals& totals) {
  const auto fits = [](const Accumulator& one, const Accumulated& value) {
    return value.window.size() == WindowSize(one) && value.lifetime.size() == LifetimeSize(one);
  };
  return totals.tasks.size() == plan.tasks.size() && std::ranges::equal(plan.accumulators, totals.accumulated, fits);
}

}  // namespace recmeter
