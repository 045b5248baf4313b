#pragma once

// What readers get. All of it is immutable and may be read from any thread.

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "metrics/analysis.h"
#include "metrics/totals.h"
#include "server/model/run_progress.h"

namespace recmeter::server {

// Totals, and the revision whose rows they are of.
struct Snapshot {
  std::shared_ptr<const Revision> revision;
  std::shared_ptr<const Totals> totals;

  const RunProgress& progress() const { return revision->progress(); }
};

// The totals of no rows, for which no engine is needed.
std::shared_ptr<const Totals> EmptyTotals(const RunSchema& schema);

struct EvaluationId {
  uint64_t attempt = 0;
  EvaluationTarget target;

  bool operator==(const EvaluationId&) const = default;
};

// The rows that an evaluation left out because their example id had come before.
struct Repeats {
  int64_t rows = 0;
  int64_t conflicting_rows = 0;  // With another label than the first time.
};

class KeptRows;

// A snapshot as one reader asked for it.
struct Reading {
  Snapshot snapshot;
  std::vector<std::string> wanted;  // Empty means every metric.
  bool incomplete = false;
  std::vector<uint32_t> missing_ranks;
  std::optional<EvaluationId> evaluation;
  std::string outdated;            // Why that may not describe the run's present model.
  std::optional<int64_t> step;     // At which the evaluation was made.
  std::optional<Repeats> repeats;  // Set if it had example ids.
  std::weak_ptr<const KeptRows> kept_rows;

  std::string EvaluationName() const { return evaluation ? evaluation->target.name : ""; }
  std::vector<NamedValue> Values(size_t task, Scope scope) const;
  Slices SlicesOf(size_t task) const;
};

// What an engine said to a question, and of which revision.
struct Answer {
  Question question;
  std::shared_ptr<const Revision> revision;
  std::vector<Sums> sums;
  std::optional<int64_t> window_rows = std::nullopt;  // Set if the engine's window may be shorter than the plan's.

  int64_t WindowRows() const {
    const RunProgress& progress = revision->progress();
    return window_rows.value_or(progress.WindowRows());
  }
};

}  // namespace recmeter::server
