#pragma once

// Reading the columns of a task that has queries. TaskKind in run.proto says what they hold.

#include <cstdint>
#include <vector>

#include "metrics/batch.h"
#include "metrics/row.h"

namespace recmeter {

inline constexpr size_t kValuesPerRelevant = 3;
inline constexpr size_t kMostRelevant = 1 << 16;  // In a row that is a whole query.

// A relevant candidate, and where it stands among all those of its query.
struct Relevant {
  double higher;     // How many have a higher score. Infinite if it was not retrieved at all.
  double tied;       // How many have the same, itself included.
  double relevance;  // Above 0, and finite.
};

struct QueryRow {
  Row stand_in;  // Of KindOfRows.
  // A candidate has these two, and a whole query its `items`. They end at the first whose counts cannot be.
  double score;
  float relevance;
  std::vector<Relevant> items;
};

// The columns have passed CheckShape, and have rows.
class QueryRows {
 public:
  QueryRows(TaskKind kind, const TaskColumnsView& columns);

  // Whether each row is one candidate of a session. Otherwise it is a whole query.
  bool are_candidates() const { return !are_ranks_ && width_ == 1; }

  // It lasts until the next call.
  const QueryRow& Read(int64_t row);

 private:
  // Each returns the stand-in's prediction.
  float ReadRank();
  float ReadItems();
  float StandInLabel() const;

  const TaskColumnsView& columns_;
  const bool are_ranks_;
  const int64_t width_;
  std::vector<double> values_;
  QueryRow row_{};
};

}  // namespace recmeter
