#pragma once

// Which stretches of a log a run needs. It touches no file.

#include <cstdint>
#include <optional>
#include <vector>

#include "server/journal/timeline.h"

namespace recmeter::server {

// What asks for entries, apart from the window and the kept checkpoints.
struct Claims {
  // A rank that may yet announce any step from `place` on.
  struct Laggard {
    Checkpoint place;
    int64_t most_bytes = 0;  // If it needs more than this, it gets nothing.
  };

  std::vector<Laggard> laggards;
  std::optional<Checkpoint> fallback;      // It keeps its window as a kept one does.
  int64_t margin_rows = 0;                 // By which an announcement may trail the batches of later steps.
  uint64_t evaluations_from = UINT64_MAX;  // The first segment that an open evaluation needs.
};

// What one stretch is good for.
struct Holding {
  bool is_needed = false;
  bool has_open_evaluation = false;
  bool is_start = false;  // Its lifetime state is needed.
  bool is_end = false;    // Its border is, even as a hole's.
  bool is_in_tail = false;
  bool is_edge = false;       // A window may need only a part of it.
  std::vector<int64_t> ends;  // The positions at which the windows that need it end.
};

// One for each stretch. The tail is those that the run's own window and the claims of its ranks need.
std::vector<Holding> Hold(const Timeline& timeline, const Claims& claims);

// The timeline with holes in the place of the stretches that nothing needs.
Timeline WithoutUnneeded(Timeline timeline, const Claims& claims);

// Of the training entries that a rebuild reads.
int64_t RowBytesOn(const Timeline& timeline, const Route& route);

// Of all its files.
int64_t BytesOf(const Timeline& timeline);

}  // namespace recmeter::server
