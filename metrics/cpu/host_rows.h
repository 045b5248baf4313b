#pragma once

#include <cstdint>
#include <vector>

#include "metrics/batch.h"
#include "metrics/plan.h"

namespace recmeter {

// Up to a batch of one task's rows, which the host ranks itself with the passes that the engines use.
struct HostRows {
  std::vector<Row> rows;
  std::vector<uint64_t> ids;
  std::vector<double> scores;  // If there are any, they rank the rows.

  // Those of the session `id` that are not absent.
  HostRows Session(TaskKind kind, uint64_t id) const;

  // Gives each row that has no score its prediction as one.
  void FillScores(TaskKind kind);

  void Append(TaskKind kind, const HostRows& more);

  // What the rows, as one batch, add to an accumulator that SumRankedBatch takes. There is at least one.
  Sums Sum(const Accumulator& accumulator) const;
};

}  // namespace recmeter
