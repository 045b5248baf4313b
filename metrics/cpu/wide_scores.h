#pragma once

#include <bitset>
#include <cstdint>
#include <deque>
#include <functional>
#include <vector>

#include "absl/status/status.h"
#include "metrics/batch.h"
#include "metrics/cpu/pages.h"
#include "metrics/plan.h"

namespace recmeter {

// The predictions of an evaluation that float32 would round, kept on the host for passes/refine.h. A task takes no
// memory until it has had one.
class WideScores {
 public:
  // `plan` must outlive it.
  explicit WideScores(const Plan& plan);

  // If the batch, which has passed CheckShape, is some task's first such, calls `grow`, which must meet the needs. If
  // that fails, nothing has changed.
  absl::Status Admit(const BatchView& batch, const std::function<absl::Status()>& grow);

  void ListNeeds(int64_t capacity, std::vector<cpu::Need>& needs);

  // The batch has been admitted, and follows the rows appended so far.
  void Append(const BatchView& batch);

  bool empty() const { return kept_.none(); }
  bool Has(size_t task) const { return kept_[task]; }

  // As Refine takes them.
  const uint64_t* Keys(size_t task) const { return keys_[task].As<uint64_t>(); }

 private:
  const Plan& plan_;
  std::bitset<kMaxTasks> ranked_;  // As a whole, by some metric.
  std::bitset<kMaxTasks> kept_;
  std::deque<cpu::Pages> keys_;
  int64_t rows_ = 0;
};

}  // namespace recmeter
