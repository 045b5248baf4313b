#include "client/cli/report/gaps.h"

#include <set>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "client/core/trainer/text.h"

namespace recmeter::client {
namespace {

std::vector<uint32_t> MissingRanks(const Reading& reading) {
  if (reading.is_evaluation || !reading.missing_ranks.empty()) return reading.missing_ranks;
  std::set<uint32_t> present;
  for (const RankReading& rank : reading.ranks) {
    if (rank.connected || rank.closed || rank.step >= reading.step) present.insert(rank.rank);
  }
  std::vector<uint32_t> missing;
  for (uint32_t rank = 0; rank < reading.world_size; ++rank) {
    if (!present.contains(rank)) missing.push_back(rank);
  }
  return missing;
}

}  // namespace

std::string Gaps(const Reading& reading, std::string_view scope) {
  constexpr size_t kMostNamed = 16;
  std::vector<std::string> causes;
  if (std::vector<uint32_t> ranks = MissingRanks(reading); !ranks.empty()) {
    const bool more = ranks.size() > kMostNamed;
    if (more) ranks.resize(kMostNamed);
    causes.push_back(absl::StrCat("missing ranks ", absl::StrJoin(ranks, ", "), more ? ", ..." : ""));
  }
  if (reading.incomplete || (scope == kLifetime && !reading.is_evaluation)) {
    if (reading.dropped_rows > 0) causes.push_back(Counted(reading.dropped_rows, "row") + " dropped");
    if (reading.refused_rows > 0) causes.push_back(Counted(reading.refused_rows, "row") + " refused");
  }
  if (reading.incomplete && causes.empty()) causes.emplace_back("some rows never arrived");
  if (!reading.outdated.empty()) causes.push_back(Printable(reading.outdated));
  return absl::StrJoin(causes, "; ");
}

}  // namespace recmeter::client
