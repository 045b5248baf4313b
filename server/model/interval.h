#pragma once

// The sums of the rows of some steps, as a whole and by rank and slice.

#include <algorithm>
#include <compare>
#include <cstdint>
#include <optional>
#include <vector>

#include "metrics/portions.h"

namespace recmeter::server {

// Some ranks, or a slice.
struct Part {
  static constexpr int32_t kRanks = -1;

  int32_t column = kRanks;  // Otherwise of Plan::slice_columns.
  int64_t value = 0;        // The first rank, or the slice's value.
  uint32_t ranks = 0;       // How many. It is 1 unless the job has very many ranks and tasks.

  auto operator<=>(const Part&) const = default;
};

struct PartSums {
  Part part;
  RowSums sums;
};

// One task's rows. Any of them may be in no part of a column, or of the ranks. Rows whose sums had to be worked out
// from the lifetime's are in no part at all, and add nothing to the squares.
struct Breakdown {
  RowSums all{};
  std::vector<PartSums> parts;  // In order, and each once.

  void Add(const Breakdown& more);
  // Keeps its memory.
  void Clear();
};

struct WorstStep {
  int64_t step = 0;
  double ne = 0;
};

struct TaskInterval {
  Breakdown sums;
  std::optional<WorstStep> worst;  // Of the steps that have an NE.
};

struct Steps {
  int64_t first = 0;
  int64_t last = 0;  // It is one of them.

  Steps Spanning(const Steps& other) const { return {std::min(first, other.first), std::max(last, other.last)}; }
};

struct Interval {
  std::optional<Steps> steps;       // Unset for rows that came without.
  int64_t rows = 0;                 // Ignored ones included.
  std::vector<TaskInterval> tasks;  // Empty if the sums are not known, as for a point of the first format.
  uint64_t attempt = 0;             // That of its last rows. Only History::ReadIntervals sets it.

  void Add(const Interval& more);
};

// Steps at which a task's NE lay clearly above that of the steps before. See SpikeFinder.
struct Spike {
  uint32_t task = 0;
  uint64_t attempt = 0;
  Steps steps;
  Breakdown during;
  Steps steps_before;
  Breakdown before;
  bool ongoing = false;

  // How bad it is: by what share its NE exceeds that before.
  double Rise() const;
};

// Unset unless the rows have both classes.
std::optional<double> NeOf(const RowSums& sums);

}  // namespace recmeter::server
