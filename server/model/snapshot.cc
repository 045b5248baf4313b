#include "server/model/snapshot.h"

#include <algorithm>

#include "metrics/ledger.h"

namespace recmeter::server {

std::shared_ptr<const Totals> EmptyTotals(const Layout& layout) {
  return std::make_shared<Totals>(recmeter::EmptyTotals(layout.plan()));
}

std::vector<NamedValue> Reading::Values(size_t task, Scope scope) const {
  const Layout& layout = *snapshot.coverage().layout;
  std::vector<NamedValue> values;
  for (const Selected& value : layout.metrics(task)) {
    // An evaluation's window is its lifetime, so under both it gives the window's values, which are exact.
    const bool given = !evaluation || scope == Scope::kWindow ? value.scope == scope
                                                              : value.scope == Scope::kWindow || !value.has_window;
    if (given && value.MatchesAny(wanted))
      values.push_back({value.name, value.Evaluate(layout.plan(), *snapshot.totals, task)});
  }
  return values;
}

Slices Reading::SlicesOf(size_t task) const {
  if (!wanted.empty() && std::ranges::count(wanted, kSlicesName) == 0) return {};
  return ReadSlices(snapshot.coverage().layout->plan(), *snapshot.totals, task);
}

}  // namespace recmeter::server
