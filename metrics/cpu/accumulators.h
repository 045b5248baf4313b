#pragma once

#include <cstdint>
#include <deque>
#include <vector>

#include "absl/status/statusor.h"
#include "metrics/accumulator_set.h"
#include "metrics/analysis.h"
#include "metrics/archive.h"
#include "metrics/batch.h"
#include "metrics/cpu/ledger.h"
#include "metrics/cpu/pages.h"
#include "metrics/cpu/scratch.h"
#include "metrics/passes/executor.h"

namespace recmeter::cpu {

// A run's accumulators, of which it has at least one.
class Accumulators {
 public:
  // `plan` must outlive it.
  explicit Accumulators(const Plan& plan) : plan_(plan), ledger_(plan) {}

  // Adds what a ring of `capacity` rows needs to `needs`. Once they are met, call Settle.
  void ListNeeds(int64_t capacity, std::vector<Need>& needs);
  int64_t ScratchBytes(int64_t capacity) const;

  // Finds the memory again, which may have moved even if the needs were not met.
  void Settle(int64_t capacity);

  void Append(const BatchView& batch, Workspace workspace);

  std::vector<Accumulated> Compute(Depth depth, const WindowRows& window, Workspace workspace);

  const Row* RingOf(uint32_t task) const { return accumulator_set_.RingOf(task); }

  void SaveLifetime(LifetimeState& state) const { ledger_.SaveLifetime(Results(), state); }
  void RestoreLifetime(const LifetimeState& state) { ledger_.RestoreLifetime(state, Results()); }

  void TransferWindow(Archive& archive, int64_t rows);

  void Clear();

 private:
  std::span<Sums> Results() const { return {accumulator_set_.results, ledger_.layout().count}; }
  void Gather(const BatchView& batch, int64_t first_row, uint32_t rows);
  void Update(Workspace workspace);

  const Plan& plan_;
  Ledger ledger_;
  std::deque<Pages> arrays_;
  AccumulatorSet accumulator_set_;
  uint32_t gathered_rows_ = 0;
};

// Takes the memory that it needs for the time of the call.
absl::StatusOr<std::vector<Sums>> Answer(const Question& question, const WindowRows& window, int threads);

}  // namespace recmeter::cpu
