#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <vector>

#include "metrics/portions.h"
#include "server/model/interval.h"

namespace recmeter::server {

// Adds up an engine's portions, which come in any order, by rank and slice.
class PortionTable {
 public:
  explicit PortionTable(size_t tasks) : tasks_(tasks), all_(tasks) {}

  // `sums` has every task's. The portion is of a job of `world_size` ranks.
  void Add(const Portion& portion, std::span<const RowSums> sums, uint32_t world_size);

  int64_t rows() const { return rows_; }

  // Replaces the rows and the sums of `out` by its own, and is then empty.
  void MoveTo(Interval& out);

 private:
  void AddTo(const Part& part, std::span<const RowSums> sums);

  size_t tasks_;
  int64_t rows_ = 0;
  std::vector<RowSums> all_;
  std::map<Part, size_t> places_;  // Where each part's tasks begin in `sums_`.
  std::vector<RowSums> sums_;
};

}  // namespace recmeter::server
