#pragma once

// Which stretches of a log a run needs. It touches no file.
//
// A kept checkpoint needs its own window and lifetime state, and nothing that was sent after it. Any other checkpoint,
// even one that was never announced, has its window for as long as the log holds those rows anyway.
//
// So however long the job, a log takes (--keep-checkpoints + 2) windows and its states. Beyond that it holds the rows
// of open evaluations, those for a lagging rank, and files that wait for a sync. While batches flow, a window that is
// smaller than 64 states or 1 MiB also has up to three segments around it, of up to 16 states each.
//
// When disk is short, a run needs room for 2 windows, 7 states, 3 batches and the evaluation that it is sending, and
// for a window and a state more for each checkpoint. It gives up no more checkpoints than it must, none if that would
// not make enough room, and never another run's. --max-disk-bytes holds back only batches: an opening, an extract or a
// small record may pass it.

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
