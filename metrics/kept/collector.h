#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <span>
#include <vector>

#include "absl/status/status.h"
#include "metrics/batch.h"
#include "metrics/kept/id_index.h"
#include "metrics/kept/table.h"
#include "metrics/plan.h"

namespace recmeter::kept {

// Where the columns of batches lie that have had rows taken out.
using BatchCopies = std::deque<std::vector<std::byte>>;

// Gathers the table of an open evaluation.
//
// With example ids it keeps the first row of each. A row that is masked in every task is padding, and gives way to a
// later one of its id. Without ids it keeps all rows while they are few, and then an evenly spread sample of them.
class Collector {
 public:
  // `plan` outlives it.
  Collector(const Plan& plan, bool has_ids);

  // The most rows without ids that are all kept.
  static int64_t MostUnsampledRows(const Plan& plan);

  // Makes room for the parts, which have passed CheckShape. An error changes no row.
  absl::Status Reserve(std::span<const BatchView> parts);

  // Takes each of those parts in turn, and returns its rows that count. They may lie in `copies`.
  BatchView Add(const BatchView& part, BatchCopies& copies);

  // The rows that Add has left out, and those of them that have another label than the one that counts.
  int64_t repeated_rows() const { return repeated_rows_; }
  int64_t conflicting_rows() const { return conflicting_rows_; }

  Table Finish() &&;

 private:
  template <typename T>
  T* Values(Role role, uint32_t task = 0) const {
    return columns_.at({role, task})->As<T>();
  }

  // Writes rows of `part` from the row `to` on.
  void Copy(const BatchView& part, int64_t first, int64_t count, int64_t to);
  void MoveRows(int64_t from, int64_t count, int64_t to);

  BatchView AddDistinct(const BatchView& part, BatchCopies& copies);
  bool IsPadding(int64_t row) const;
  bool LabelsDiffer(int64_t row, int64_t other) const;

  // How often the sample is halved once that many rows have come.
  int LevelFor(int64_t rows) const;
  void AddToSample(const BatchView& part);
  void HalveSample();

  const Plan& plan_;
  const bool has_ids_;
  std::vector<uint32_t> tasks_;  // Those that it keeps.
  std::map<ColumnName, std::shared_ptr<cpu::Pages>> columns_;
  int64_t capacity_ = 0;
  int64_t rows_ = 0;

  IdIndex index_;
  int64_t repeated_rows_ = 0;
  int64_t conflicting_rows_ = 0;

  int64_t offered_rows_ = 0;
  int level_ = 0;
};

}  // namespace recmeter::kept
