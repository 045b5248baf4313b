#include "metrics/families/catalogue.h"

#include <algorithm>
#include <array>

#include "absl/strings/str_split.h"
#include "metrics/families/families.h"
#include "metrics/query_kinds.h"

namespace recmeter {
namespace {

std::vector<Metric> ListAll() {
  std::vector<Metric> all;
  for (const auto family :
       {CoreMetrics, AdditiveMetrics, PerSegmentMetrics, PerBatchMetrics, SortedWindowMetrics, QueryMetrics}) {
    std::ranges::copy(family(), std::back_inserter(all));
  }
  return all;
}

}  // namespace

std::span<const Metric> Catalogue() {
  static const auto* const kAll = new std::vector<Metric>(ListAll());
  return *kAll;
}

bool Selects(std::string_view name, const Metric& metric) {
  return name == metric.name ||
         (!metric.selected_by.empty() && std::ranges::count(Words(metric.selected_by), name) > 0);
}

std::vector<Metric> MetricsByName() {
  std::vector<Metric> listed;
  for (Metric metric : Catalogue()) {
    if (metric.summary.empty()) continue;
    for (const Metric& other : Catalogue()) {
      if (other.name != metric.name || IsOfQueries(other.recipe) != IsOfQueries(metric.recipe)) continue;
      metric.kinds |= other.kinds;
      if (other.scopes != metric.scopes) metric.scopes = Scopes::kBoth;
      if (metric.arguments.empty()) metric.arguments = other.arguments;
    }
    listed.push_back(metric);
  }
  return listed;
}

std::string ListedName(const Metric& metric) {
  return std::string(metric.name) + (IsOfQueries(metric.recipe) && metric.recipe != kQueryCount ? "@k" : "");
}

std::vector<TaskKind> ListKinds(Kinds kinds) {
  std::vector<TaskKind> list;
  for (size_t i = 0; i < kKindNames.size(); ++i) {
    if ((kinds & KindBit(static_cast<TaskKind>(i))) != 0) list.push_back(static_cast<TaskKind>(i));
  }
  return list;
}

std::string_view FamilyName(Family family) {
  constexpr auto kNames = std::to_array<std::string_view>({"additive", "per segment", "per batch", "sorted window"});
  return kNames.at(static_cast<size_t>(family));
}

std::vector<std::string> Words(std::string_view text) {
  return absl::StrSplit(absl::string_view(text.data(), text.size()), ' ', absl::SkipEmpty());
}

}  // namespace recmeter
