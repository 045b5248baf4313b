#pragma once

#include <cstdint>
#include <vector>

#include "server/model/checkpoints.h"

namespace recmeter::server {

// Where among a run's rows others are missing. A place is the number of rows that the run had accepted before it.
struct Gaps {
  // Places so close that every window from the first to the last spans one.
  struct Span {
    int64_t first = 0;
    int64_t last = 0;
    Checkpoint from;  // No row is missing from before this step.
  };

  // `rows` is not below any place so far.
  void Add(int64_t rows, const Checkpoint& from, int64_t window_rows);

  // Whether the window that ends after `rows` spans one.
  bool InWindow(int64_t rows, int64_t window_rows) const {
    return !spans.empty() && rows - spans.back().last < window_rows;
  }

  // Forgets those after `checkpoint`, at which the run has `rows`.
  void Rewind(const Checkpoint& checkpoint, int64_t rows);

  std::vector<Span> spans;  // In order. The oldest are merged, since only a rewind can bring them back.
};

}  // namespace recmeter::server
