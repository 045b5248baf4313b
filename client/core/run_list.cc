#include "client/core/run_list.h"

#include <algorithm>
#include <cmath>
#include <variant>

#include "absl/strings/numbers.h"

namespace recmeter::client {
namespace {

// A long double holds every integer and every double.
using SortKey = std::variant<long double, std::string, std::monostate>;

SortKey KeyOf(const v1::Tag& value) {
  if (value.has_integer()) return static_cast<long double>(value.integer());
  if (value.has_number()) return value.number();
  if (value.has_flag()) return value.flag() ? 1.0L : 0.0L;
  if (double number = 0; absl::SimpleAtod(value.text(), &number) && !std::isnan(number)) return number;
  return value.has_text() ? SortKey(value.text()) : SortKey(std::monostate());
}

}  // namespace

absl::StatusOr<v1::ListRunsResponse> ListAllPages(const Daemons& daemons, v1::ListRunsRequest request) {
  constexpr uint32_t kPageRuns = 256;
  request.set_page_size(kPageRuns);
  // A daemon of an earlier release ignores the filter, which would delete every run. It also gives no values.
  const bool probes = (!request.pattern().empty() || !request.tags().empty()) && request.values().empty();
  if (probes) request.add_values("name");
  CLIENT_ASSIGN_OR_RETURN(all, daemons.ReadWhole(&Connection::Stub::ListRuns, "", request));
  if (!probes) return std::move(all);
  for (v1::RunInfo& run : *all.mutable_runs()) {
    if (run.values().empty()) {
      return absl::UnimplementedError("the daemon is too old to pick runs by pattern or tag; upgrade recmeterd");
    }
    run.clear_values();
  }
  return std::move(all);
}

const v1::Tag& ListedAs(const v1::RunInfo& run, const std::string& asked) {
  const auto found = std::ranges::find(run.values(), asked, &v1::ListedValue::asked);
  return found == run.values().end() ? v1::Tag::default_instance() : found->value();
}

absl::Status SortRuns(std::span<const std::string> values, const RunOrder& order, std::span<const v1::RunInfo*> runs) {
  for (const std::string& asked : values) {
    const auto lacks = [&](const v1::RunInfo* run) { return ListedAs(*run, asked).name().empty(); };
    if (runs.empty() || !std::ranges::all_of(runs, lacks)) continue;
    return absl::NotFoundError("none of the runs has a value, an evaluation's value or a tag " + Quoted(asked) +
                               "; those are named like auc, click.lifetime.ne, valid.auc and lr");
  }
  std::ranges::stable_sort(runs, [&](const v1::RunInfo* a, const v1::RunInfo* b) {
    for (const std::string& asked : order.by) {
      const SortKey first = KeyOf(ListedAs(*a, asked));
      const SortKey second = KeyOf(ListedAs(*b, asked));
      if (first != second) return order.descending && first.index() == second.index() ? second < first : first < second;
    }
    return false;
  });
  return absl::OkStatus();
}

}  // namespace recmeter::client
