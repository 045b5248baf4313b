#pragma once

// What a run has for the store, in the order in which it happened.

#include <cstdint>
#include <optional>
#include <variant>
#include <vector>

#include "server/history/point.h"
#include "server/model/snapshot.h"
#include "server/model/step_observer.h"

namespace recmeter::server {

// What one cell has gained.
struct Draft {
  BatchPlace place;  // The furthest in it.
  Interval interval;
  Snapshot snapshot;  // Empty if the run has gone past the cell.
  Detail detail = Detail::kSums;
};

struct Additions {
  Grid grid;
  std::vector<Draft> drafts;  // In order.
  std::vector<SeenSpike> spikes;
};

// The run's lifetime at a place. Whatever of it the intervals so far lack becomes one more.
struct Anchor {
  BatchPlace place;
  Snapshot snapshot;
};

// Of a task in an anchor's totals.
inline RowSums LifetimeSums(const Plan& plan, const Totals& totals, size_t task) {
  const TaskTotals& own = totals.tasks[task];
  const Census& census = own.lifetime_census;
  RowSums sums{{own.lifetime, static_cast<double>(census[Standing::kCounts]), {}}, census, own.invalid_rows};
  if (plan.tasks[task].graded) sums.invalid_rows.label += census[Standing::kGradedLabel];  // Undoes ExcuseGrades.
  return sums;
}

// These two are as the calls of HistoryStore.
struct Supersede {
  uint64_t sequence = 0;
  std::optional<Checkpoint> checkpoint;
};

struct KeepPast {
  int64_t rows = 0;
};

using Change = std::variant<Additions, Anchor, Supersede, KeepPast>;

}  // namespace recmeter::server
