#include "metrics/cpu/histogram_set.h"

#include <vector>

#include "metrics/cpu/convert_rows.h"
#include "metrics/cpu/parallel.h"

namespace recmeter::cpu {

template <typename Work>
void HistogramSet::ForEachTask(int64_t rows, const Work& work) const {
  const int64_t tasks = std::ssize(histograms_);
  ParallelFor(tasks, ThreadsFor(rows * tasks, threads_), [&](int64_t task) {
    if (plan_.tasks[task].auc) work(task);
  });
}

absl::Status HistogramSet::Allocate() {
  std::vector<Need> needs;
  ForEachTask(0, [&](int64_t task) { needs.push_back(histograms_[task].Memory()); });
  return GrowAll(needs);
}

absl::Status HistogramSet::CheckRoom(std::span<const BatchView> parts) const {
  return ScoreHistogram::CheckRoom(plan_, parts, threads_, [&](int64_t task) { return &histograms_[task]; });
}

void HistogramSet::Add(const BatchView& batch) {
  if (batch.rows == 0) return;
  ForEachTask(batch.rows, [&](int64_t task) {
    const TaskPlan& plan = plan_.tasks[task];
    const bool rounded = LosesDigits(plan, batch.tasks[task].predictions, 0, batch.rows);
    ForEachConvertedBlock(plan, batch.tasks[task], batch.rows, [&](RingColumns block, int64_t count) {
      histograms_[task].Add(plan.kind, block, count, rounded);
    });
  });
}

void HistogramSet::Sum(std::span<TaskTotals> tasks) {
  ForEachTask(kPieceRows, [&](int64_t task) { tasks[task].lifetime_pairs = histograms_[task].Sum(); });
}

void HistogramSet::Save(std::span<TaskLifetime> tasks) const {
  ForEachTask(kPieceRows, [&](int64_t task) { tasks[task].buckets = histograms_[task].Save(); });
}

void HistogramSet::Restore(std::span<const TaskLifetime> tasks) {
  ForEachTask(kPieceRows, [&](int64_t task) { histograms_[task].Restore(tasks[task].buckets); });
}

void HistogramSet::Clear() {
  for (ScoreHistogram& histogram : histograms_) histogram.Clear();
}

}  // namespace recmeter::cpu
