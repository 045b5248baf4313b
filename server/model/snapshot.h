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
#include "server/model/coverage.h"

namespace recmeter::server {

// Totals, and the moment whose rows they are of.
struct Snapshot {
  std::shared_ptr<const Moment> moment;
  std::shared_ptr<const Totals> totals;

  const Coverage& coverage() const { return moment->coverage(); }
};

// The totals of no rows, for which no engine is needed.
std::shared_ptr<const Totals> EmptyTotals(const Layout& layout);

struct EvaluationId {
  uint64_t attempt = 0;
  EvaluationTarget target;

  bool operator==(const EvaluationId&) const = default;
};

// A snapshot as one reader asked for it.
struct Reading {
  Snapshot snapshot;
  std::vector<std::string> wanted;  // Empty means every metric.
  bool incomplete = false;
  std::vector<uint32_t> missing_ranks;
  std::optional<EvaluationId> evaluation;

  std::vector<NamedValue> Values(size_t task, Scope scope) const;
  Slices SlicesOf(size_t task) const;
};

// What an engine said to a question, and of which moment.
struct Answer {
  Question question;
  std::shared_ptr<const Moment> moment;
  std::vector<Sums> sums;

  int64_t WindowRows() const {
    const Coverage& coverage = moment->coverage();
    return std::min(coverage.rows - coverage.window_from, coverage.layout->plan().window_rows);
  }
};

}  // namespace recmeter::server
