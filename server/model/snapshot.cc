#include "server/model/snapshot.h"

#include <algorithm>

#include "metrics/cpu/ledger.h"

namespace recmeter::server {

std::shared_ptr<const Totals> EmptyTotals(const RunSchema& schema) {
  return std::make_shared<Totals>(recmeter::EmptyTotals(schema.plan()));
}

std::vector<NamedValue> Reading::Values(size_t task, Scope scope) const {
  const RunSchema& schema = *snapshot.progress().schema;
  std::vector<NamedValue> values;
  for (const Selected& value : schema.metrics(task)) {
    // An evaluation's window is its lifetime, so under both it gives the window's values, which are exact.
    const bool given = !evaluation || scope == Scope::kWindow ? value.scope == scope
                                                              : value.scope == Scope::kWindow || !value.has_window;
    if (given && value.MatchesAny(wanted))
      values.push_back({value.name, value.Evaluate(schema.plan(), *snapshot.totals, task)});
  }
  return values;
}

Slices Reading::SlicesOf(size_t task) const {
  if (!wanted.empty() && std::ranges::count(wanted, kSlicesName) == 0) return {};
  return ReadSlices(snapshot.progress().schema->plan(), *snapshot.totals, task);
}

}  // namespace recmeter::server
