#include "metrics/cpu/wide_scores.h"

namespace recmeter {

WideScores::WideScores(const Plan& plan) : plan_(plan), keys_(plan.tasks.size()) {
  for (size_t task = 0; task < plan.tasks.size(); ++task) {
    ranked_[task] = plan.tasks[task].auc || plan.tasks[task].grouped_auc;
  }
  for (const Accumulator& one : plan.accumulators) {
    if (SortsAllRows(one)) ranked_[one.task] = true;
  }
}

absl::Status WideScores::Admit(const BatchView& batch, const std::function<absl::Status()>& grow) {
  const std::bitset<kMaxTasks> before = kept_;
  for (size_t task = 0; task < batch.tasks.size(); ++task) {
    if (kept_[task] || !ranked_[task]) continue;
    kept_[task] = LosesDigits(plan_.tasks[task], batch.tasks[task].predictions, 0, batch.rows);
  }
  absl::Status status = kept_ == before ? absl::OkStatus() : grow();
  if (!status.ok()) kept_ = before;
  return status;
}

void WideScores::ListNeeds(int64_t capacity, std::vector<cpu::Need>& needs) {
  for (size_t task = 0; task < keys_.size(); ++task) {
    if (kept_[task]) needs.push_back(cpu::NeedFor<uint64_t>(keys_[task], capacity));
  }
}

void WideScores::Append(const BatchView& batch) {
  for (size_t task = 0; task < batch.tasks.size(); ++task) {
    if (kept_[task]) ReadWideKeys(batch.tasks[task].predictions, 0, batch.rows, keys_[task].As<uint64_t>() + rows_);
  }
  rows_ += batch.rows;
}

}  // namespace recmeter
