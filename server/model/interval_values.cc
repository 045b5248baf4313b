#include "server/model/interval_values.h"

#include <optional>

#include "absl/strings/str_cat.h"
#include "metrics/formulas.h"
#include "metrics/voiding.h"

namespace recmeter::server {
namespace {

constexpr std::string_view kWorstNe = "worst_ne";
constexpr std::string_view kWorstStep = "worst_step";

}  // namespace

int64_t InvalidRowsIn(const TaskPlan& task, const RowSums& sums) {
  TaskTotals totals{.invalid_rows = sums.invalid_rows, .lifetime_census = sums.census};
  ExcuseGrades(task, totals);
  const InvalidRows& invalid = totals.invalid_rows;
  return invalid.weight + invalid.prediction + invalid.label;
}

std::vector<NamedValue> IntervalValues(const Plan& plan, size_t task, const RowSums& sums) {
  std::vector<NamedValue> values;
  if ((kBinary & KindBit(plan.tasks[task].kind)) != 0) {
    const Sums& terms = sums.cell.sums;
    values = {{"ne", NormalizedEntropy(terms)},
              {"log_loss", LogLoss(terms)},
              {"calibration", Calibration(terms)},
              {"ctr", Ratio(terms.term[kPositiveMass], WeightOf(terms))}};
  }
  if (const std::optional<Undefined> why = WhyVoid(plan, task, sums.census)) {
    for (NamedValue& named : values) named.value = *why;
  }
  values.push_back({"rows", sums.census[Standing::kCounts]});
  values.push_back({"invalid_rows", InvalidRowsIn(plan.tasks[task], sums)});
  return values;
}

std::vector<NamedValue> IntervalValues(const Plan& plan, size_t task, const Interval& interval) {
  const TaskInterval& own = interval.tasks[task];
  std::vector<NamedValue> values = IntervalValues(plan, task, own.sums.all);
  if (values.front().name != "ne" || !interval.steps) return values;
  std::optional<WorstStep> worst = own.worst;
  if (interval.steps->first == interval.steps->last) {  // It is the worst even before it is over.
    const auto* const ne = std::get_if<double>(&values.front().value);
    worst = ne != nullptr ? std::optional(WorstStep{interval.steps->last, *ne}) : std::nullopt;
  }
  const Value none = Undefined{"no step has an NE"};
  values.insert(values.begin() + 1,
                {{kWorstNe, worst ? Value(worst->ne) : none}, {kWorstStep, worst ? Value(worst->step) : none}});
  return values;
}

std::vector<std::string_view> IntervalNames(const Plan& plan, size_t task) {
  std::vector<std::string_view> names;
  for (const NamedValue& value : IntervalValues(plan, task, RowSums())) names.push_back(value.name);
  if (names.front() == "ne") names.insert(names.begin() + 1, {kWorstNe, kWorstStep});
  return names;
}

bool MatchesInterval(std::string_view wanted, std::string_view name) {
  constexpr std::string_view kPrefix = "interval.";
  if (wanted.starts_with(kPrefix)) wanted.remove_prefix(kPrefix.size());
  return wanted == name || (wanted == "ne" && name.starts_with("worst_"));
}

std::string NameOf(const Part& part, const RunProgress& run) {
  if (part.column == Part::kRanks) {
    return absl::StrCat("rank=", part.value, part.ranks > 1 ? absl::StrCat("-", part.value + part.ranks - 1) : "");
  }
  const std::string name = run.slice_names.Of(*run.schema, part.column, part.value);
  return name.empty() ? absl::StrCat(part.value) : name;
}

}  // namespace recmeter::server
