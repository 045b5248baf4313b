#pragma once

// A `score` of -inf is how a mask ranks a row last, but +inf comes from a model that has diverged.

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "metrics/batch.h"
#include "metrics/plan.h"

namespace recmeter {

// The first row from `first_row` on whose score is +inf as sent, or else `end_row`.
int64_t FindDivergedScore(const TaskPlan& plan, const ColumnView& predictions, int64_t first_row, int64_t end_row);

// A batch as an engine takes it in. If the plan voids invalid rows, each such score has become NaN.
class ScreenedBatch {
 public:
  // `sent` has passed CheckShape and outlives it. Only a column that changes is copied.
  ScreenedBatch(const Plan& plan, const BatchView& sent);
  ScreenedBatch(const ScreenedBatch&) = delete;
  ScreenedBatch& operator=(const ScreenedBatch&) = delete;

  const BatchView& view() const { return changed_ ? *changed_ : sent_; }

 private:
  const BatchView& sent_;
  std::optional<BatchView> changed_;
  std::vector<std::vector<std::byte>> columns_;
};

}  // namespace recmeter
