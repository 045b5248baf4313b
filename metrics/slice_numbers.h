#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "metrics/batch.h"
#include "metrics/plan.h"

namespace recmeter {

// The slices of one column that get portions: the first values to come, up to a limit. They are numbered from 1.
class SliceNumbers {
 public:
  static constexpr uint16_t kNone = 0;

  // How many slices of each column get a number.
  static size_t Limit(const Plan& plan);

  // One for each of the plan's slice columns. `plan` must outlive them.
  static std::vector<SliceNumbers> Of(const Plan& plan);

  // Appends the number of each row's slice, or kNone.
  void Number(const BatchView& batch, std::vector<uint16_t>& out);

  // Above every number so far.
  size_t end() const { return values_.size(); }
  int64_t ValueOf(size_t number) const { return static_cast<int64_t>(values_[number]); }

 private:
  SliceNumbers(const Plan& plan, size_t column);

  const Plan* plan_;
  size_t column_;
  size_t limit_;
  std::vector<uint64_t> values_ = {0};  // By number.
  std::vector<uint16_t> table_;         // Numbers, by the hash of their value.
};

}  // namespace recmeter
