#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <span>
#include <vector>

#include "metrics/accumulator_set.h"
#include "metrics/cpu/host_sessions.h"
#include "metrics/lifetime_state.h"
#include "metrics/totals.h"

namespace recmeter {

class Archive;

// The sum of the results of the latest whole batches that fit a window, the newest always among them.
class BatchWindow {
 public:
  void Push(int64_t rows, const Sums& result, int64_t window_rows);
  // Adds to the result of a batch, if it is still there. They are numbered from 0.
  void Amend(int64_t batch, const Sums& more);
  int64_t FirstBatch() const { return first_batch_; }
  int64_t EndBatch() const { return first_batch_ + std::ssize(entries_); }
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
  int64_t first_batch_ = 0;
};

// The host's side of an accumulator set: it adds up the results of batches, and turns all results into Accumulated.
class Ledger {
 public:
  explicit Ledger(const Plan& plan);

  const ResultLayout& layout() const { return layout_; }

  // Call it with every batch, before the engine takes that in.
  void Gather(const BatchView& batch);

  // Call it with the streaming results after each batch that has rows.
  void NoteBatch(int64_t rows, std::span<const Sums> results);

  // `results` are at least as deep as `depth`.
  std::vector<Accumulated> Read(std::span<const Sums> results, Depth depth) const;

  // Whether Read ranks few rows, given how many have just come. It ranks each open session that has grown anew, which
  // after every batch would take time with the square of its length.
  bool IsCheapToRead(int64_t new_rows) const;

  // These two take all the results.
  void SaveLifetime(std::span<const Sums> results, LifetimeState& state) const;
  void RestoreLifetime(const LifetimeState& state, std::span<Sums> results);

  // What the lifetime state leaves out.
  void TransferWindows(Archive& archive);

  void Clear();

 private:
  struct Batches {
    BatchWindow window;
    Sums lifetime{};
  };

  // Without the sessions that are still open.
  std::vector<Accumulated> ReadEnded(std::span<const Sums> results, Depth depth) const;

  std::vector<Accumulator> accumulators_;
  int64_t window_rows_;
  ResultLayout layout_;
  std::map<size_t, Batches> batches_;  // By accumulator.
  std::vector<HostSessions> sessions_;
  int64_t replay_rows_;
  int64_t gathered_rows_ = 0;
};

// The totals of no rows.
Totals EmptyTotals(const Plan& plan);

// Whether the totals have the shape of that plan's at full depth.
bool Fits(const Plan& plan, const Totals& totals);

}  // namespace recmeter
