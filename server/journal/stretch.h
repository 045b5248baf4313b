#pragma once

#include <cstdint>
#include <vector>

#include "server/model/checkpoints.h"

namespace recmeter::server {

// Consecutive entries of a run's log, and what must be known of them without reading them. They lie in a segment, in
// an extract of one, or nowhere any more: then the stretch is a hole.
struct Stretch {
  bool IsHole() const { return file == 0; }

  // Its training entries now include one of `place`.
  void Include(const Checkpoint& place);
  // Its entries now include those of the stretch that follows it.
  void Absorb(const Stretch& next);
  Stretch AsHole() const;

  uint64_t segment = 0;  // In which it began.
  uint64_t file = 0;     // The number of its segment or extract.
  int64_t bytes = 0;     // Of that file.
  bool has_lifetime = false;

  // Its border: the RowHistory before it, in short.
  int64_t position = 0;
  Checkpoint furthest;
  bool window_is_empty = false;

  int64_t rows = 0;  // This and the next are of its training entries.
  int64_t row_bytes = 0;
  int64_t evaluation_bytes = 0;
  std::vector<Checkpoint> least;  // The least place of each attempt that has training entries in it.
  bool has_memberless = false;    // Training entries without a place.
};

// What a log consists of.
struct Manifest {
  std::vector<Stretch> stretches;  // In order, without the newest segment.
  bool is_tidy = false;            // The run has finished, and all that it does not need is gone.
};

}  // namespace recmeter::server
