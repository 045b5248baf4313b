#pragma once

#include <cstdint>
#include <memory>
#include <optional>

#include "metrics/portions.h"
#include "server/base/clock.h"
#include "server/model/snapshot.h"

namespace recmeter::server {

// Where in its job a batch belongs.
struct BatchPlace {
  uint64_t attempt = 0;
  std::optional<int64_t> step;  // Unset for a writer that is no rank.

  auto operator<=>(const BatchPlace&) const = default;
};

// What is to happen before a batch enters.
struct PointRequest {
  bool ends_point = false;  // The run's changes so far must have a revision.
  std::optional<Depth> read;
};

// Follows the rows of one run's window, step by step. The calls come on the run's worker and are brief.
class StepObserver {
 public:
  // Comes before each batch that has rows.
  virtual PointRequest WantedBefore(const BatchPlace& place, int64_t rows) = 0;
  virtual void NoteRead(Depth depth, Duration cost) = 0;

  // Then this gives the mark under which the engine is to sum the batch.
  virtual uint64_t BeginBatch(const BatchPlace& place, uint32_t world_size) = 0;
  virtual void NoteAppended(int64_t rows) = 0;
  virtual void NoteRevision(const std::shared_ptr<const Revision>& revision) = 0;

  // What the engine has reported. The portions of a snapshot's rows come before it.
  virtual void NotePortions(const Portions& portions) = 0;
  virtual void NoteSnapshot(const Snapshot& snapshot) = 0;

 protected:
  ~StepObserver() = default;
};

}  // namespace recmeter::server
