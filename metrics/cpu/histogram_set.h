#pragma once

#include <cstdint>
#include <deque>
#include <span>

#include "absl/status/status.h"
#include "metrics/batch.h"
#include "metrics/cpu/score_histogram.h"
#include "metrics/lifetime_state.h"
#include "metrics/plan.h"
#include "metrics/totals.h"

namespace recmeter::cpu {

// The lifetime histograms of a window whose rows are kept elsewhere. They take memory only where scores have fallen.
class HistogramSet {
 public:
  // `plan` must outlive it.
  HistogramSet(const Plan& plan, int threads) : plan_(plan), threads_(threads), histograms_(plan.tasks.size()) {}

  // Comes before any other call.
  absl::Status Allocate();

  // RESOURCE_EXHAUSTED if those rows would take them past the host's budget. It may step aside.
  absl::Status CheckRoom(std::span<const BatchView> parts) const;

  // The batch must have passed CheckShape.
  void Add(const BatchView& batch);

  // Each of these has one element for every task, and touches only what comes from its histogram.
  void Sum(std::span<TaskTotals> tasks);
  void Save(std::span<TaskLifetime> tasks) const;
  void Restore(std::span<const TaskLifetime> tasks);

  void Clear();

 private:
  // Calls `work(task)` for the tasks with AUC, on as many threads as `rows` rows of each are worth.
  template <typename Work>
  void ForEachTask(int64_t rows, const Work& work) const;

  const Plan& plan_;
  const int threads_;
  std::deque<ScoreHistogram> histograms_;
};

}  // namespace recmeter::cpu
