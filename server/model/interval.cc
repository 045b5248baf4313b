#include "server/model/interval.h"

#include <utility>
#include <variant>

#include "metrics/formulas.h"

namespace recmeter::server {

void Breakdown::Add(const Breakdown& more) {
  all = all + more.all;
  const size_t known = parts.size();
  size_t place = 0;
  for (const PartSums& added : more.parts) {
    while (place < known && parts[place].part < added.part) ++place;
    if (place < known && parts[place].part == added.part) {
      parts[place].sums = parts[place].sums + added.sums;
    } else {
      parts.push_back(added);
    }
  }
  std::ranges::inplace_merge(parts, parts.begin() + static_cast<std::ptrdiff_t>(known), {}, &PartSums::part);
}

void Breakdown::Clear() {
  all = {};
  parts.clear();
}

void Interval::Add(const Interval& more) {
  if (more.steps) steps = more.steps->Spanning(steps.value_or(*more.steps));
  rows += more.rows;
  tasks.resize(std::max(tasks.size(), more.tasks.size()));
  for (size_t task = 0; task < more.tasks.size(); ++task) {
    TaskInterval& own = tasks[task];
    const TaskInterval& added = more.tasks[task];
    own.sums.Add(added.sums);
    if (added.worst && (!own.worst || added.worst->ne > own.worst->ne)) own.worst = added.worst;
  }
}

double Spike::Rise() const {
  // A model that was certain and right has almost no loss, but never quite none.
  constexpr double kLeastNe = 1e-12;
  return NeOf(during.all).value_or(0.0) / std::max(NeOf(before.all).value_or(0.0), kLeastNe) - 1.0;
}

std::optional<double> NeOf(const RowSums& sums) {
  const Value ne = NormalizedEntropy(sums.cell.sums);
  const auto* const number = std::get_if<double>(&ne);
  return number != nullptr ? std::optional(*number) : std::nullopt;
}

}  // namespace recmeter::server
