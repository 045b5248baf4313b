#include "metrics/ledger.h"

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
  }
}

Sums BatchWindow::Sum() const { return older_ > 0 ? entries_.front().sums + newer_sum_ : newer_sum_; }

void BatchWindow::Transfer(Archive& archive) {
  archive.Size(entries_);
  for (Entry& entry : entries_) archive.Value(entry);
  archive.Value(older_);
  archive.Value(newer_sum_);
  archive.Value(rows_);
}

Ledger::Ledger(const Plan& plan) : accumulators_(plan.accumulators), window_rows_(plan.window_rows), layout_(plan) {
  for (size_t i = 0; i < accumulators_.size(); ++i) {
    if (FamilyOf(accumulators_[i].recipe) == Family::kPerBatch) batches_.push_back({i});
  }
}

void Ledger::NoteBatch(int64_t rows, std::span<const Sums> results) {
  for (Batches& own : batches_) {
    const Sums& result = results[layout_.places[own.accumulator].window];
    const Recipe recipe = accumulators_[own.accumulator].recipe;
    own.window.Push(rows, result, window_rows_);
    if (recipe != Recipe::kLabelMean && recipe != Recipe::kInputMean) {
      own.lifetime = own.lifetime + result;
    } else if (result.term[1] > 0.0) {
      own.lifetime = result;
    }
  }
}

std::vector<Accumulated> Ledger::Read(std::span<const Sums> results, Depth depth) const {
  std::vector<Accumulated> values(accumulators_.size());
  for (size_t i = 0; i < values.size(); ++i) {
    const Family family = FamilyOf(accumulators_[i].recipe);
    if (family == Family::kPerBatch || (family != Family::kAdditive && depth != Depth::kFull)) continue;
    const std::span<const Sums> window = results.subspan(layout_.places[i].window, WindowSize(accumulators_[i]));
    const std::span<const Sums> lifetime = results.subspan(layout_.places[i].lifetime, LifetimeSize(accumulators_[i]));
    values[i] = {{window.begin(), window.end()}, {lifetime.begin(), lifetime.end()}};
  }
  for (const Batches& own : batches_) values[own.accumulator] = {{own.window.Sum()}, {own.lifetime}};
  return values;
}

std::vector<Accumulated> Ledger::SaveLifetime(std::span<const Sums> results) const {
  std::vector<Accumulated> values = Read(results, Depth::kFull);
  for (Accumulated& value : values) value.window.clear();
  return values;
}

void Ledger::RestoreLifetime(const std::vector<Accumulated>& saved, std::span<Sums> results) {
  for (size_t i = 0; i < accumulators_.size(); ++i) {
    if (FamilyOf(accumulators_[i].recipe) == Family::kPerBatch) continue;
    std::ranges::copy(saved[i].lifetime, results.begin() + layout_.places[i].lifetime);
  }
  for (Batches& own : batches_) own.lifetime = saved[own.accumulator].lifetime.front();
}

void Ledger::TransferWindows(Archive& archive) {
  for (Batches& own : batches_) own.window.Transfer(archive);
}

void Ledger::Clear() {
  for (Batches& own : batches_) own = {own.accumulator};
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
