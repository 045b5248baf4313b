#pragma once

#include <cstdint>
#include <deque>
#include <span>
#include <vector>

#include "metrics/bank.h"
#include "metrics/totals.h"

namespace recmeter {

class Archive;

// The sum of the results of the latest whole batches that fit a window, the newest always among them.
class BatchWindow {
 public:
  void Push(int64_t rows, const Sums& result, int64_t window_rows);
  Sums Sum() const;
  void Transfer(Archive& archive);

 private:
  struct Entry {
    int64_t rows;
    Sums sums;
  };

  // So that nothing is ever subtracted, each of the first `older_` entries has the sum from it to the last of them.
  std::deque<Entry> entries_;
  size_t older_ = 0;
  Sums newer_sum_{};
  int64_t rows_ = 0;
};

// The host's side of a bank: it adds up the results of batches, and turns all results into Accumulated.
class Ledger {
 public:
  explicit Ledger(const Plan& plan);

  const ResultLayout& layout() const { return layout_; }

  // Call it with the streaming results after each batch that has rows.
  void NoteBatch(int64_t rows, std::span<const Sums> results);

  // `results` are at least as deep as `depth`.
  std::vector<Accumulated> Read(std::span<const Sums> results, Depth depth) const;

  // These two take all the results.
  std::vector<Accumulated> SaveLifetime(std::span<const Sums> results) const;
  void RestoreLifetime(const std::vector<Accumulated>& saved, std::span<Sums> results);

  // What the lifetime state leaves out.
  void TransferWindows(Archive& archive);

  void Clear();

 private:
  struct Batches {
    size_t accumulator;
    BatchWindow window;
    Sums lifetime{};
  };

  std::vector<Accumulator> accumulators_;
  int64_t window_rows_;
  ResultLayout layout_;
  std::vector<Batches> batches_;
};

// The totals of no rows.
Totals EmptyTotals(const Plan& plan);

// Whether the totals have the shape of that plan's at full depth.
bool Fits(const Plan& plan, const Totals& totals);

}  // namespace recmeter
