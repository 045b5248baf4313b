#pragma once

// What an engine reports. The catalogue turns it into metric values.

#include <cstdint>
#include <vector>

#include "metrics/accumulator.h"
#include "metrics/census.h"
#include "metrics/histogram.h"
#include "metrics/pairs.h"
#include "metrics/row.h"
#include "metrics/sums.h"

namespace recmeter {

enum class Depth : uint8_t {
  kStreaming,  // What every replay updates: the additive and per-batch metrics, and window AUC.
  kFull,       // Also what takes a pass of its own: lifetime AUC, and the per-segment and other sorted metrics.
};

// Whatever the task's plan or the depth leaves out is zero.
struct TaskTotals {
  Sums window;
  Sums lifetime;
  InvalidRows invalid_rows;
  PairSums window_pairs;
  HistogramSums lifetime_pairs;  // Depth::kFull. An evaluation repeats its exact `window_pairs` here.
  GroupSums groups;              // Depth::kFull.
  Census window_census;
  Census lifetime_census;
};

// The state after exactly the first `rows` rows since the start or the last reset.
struct Totals {
  int64_t rows = 0;
  int64_t window_rows = 0;
  Depth depth = Depth::kStreaming;
  std::vector<TaskTotals> tasks;
  std::vector<Accumulated> accumulated;  // For each accumulator of the plan.
};

}  // namespace recmeter
