#include <cmath>
#include "metrics/families/families.h"

#include "absl/strings/str_cat.h"
#include "metrics/formulas.h"
#include "metrics/plan.h"
#include "metrics/query_kinds.h"

namespace recmeter {
namespace {

Value UnlessTorn(const Source& s, Value value) {
  if (s[kBrokenSessions] == 0.0) return value;
  if (std::isfinite(s[kBrokenSessions])) {
    return Undefined{
        "session ids came back with other relevant candidates, so the rows of queries seem to be spread over batches "
        "or ranks; send them together, or in an evaluation. If ids are reused for new queries, as by each rank, give "
        "the metrics session_ids=consecutive, as in default:session_ids=consecutive, or per_batch if they restart in "
        "each batch"};
  }
  return Undefined{absl::StrCat("one session id ran on over several batches for more than ", kMaxReplayRows,
                                " rows; give the metrics session_ids=per_batch if ids restart in each batch, or send "
                                "such a query in one batch")};
}

Value MeanOverQueries(const Source& s) {
  const Census& census = s.scope == Scope::kWindow ? s.totals.window_census : s.totals.lifetime_census;
  const bool has_rows = census[Standing::kCounts] > 0;
  return UnlessTorn(s, Ratio(s[0], s[1], has_rows ? Undefined{"no query has a relevant item"} : kNoWeight));
}

template <int kTerm>
Value CountOfQueries(const Source& s) {
  return UnlessTorn(s, static_cast<int64_t>(s[kTerm]));
}

}  // namespace

std::vector<Metric> QueryMetrics() {
  constexpr std::string_view kSessions = "session=session_id session_ids=global";
  constexpr std::string_view kCut = "k empty=skip session=session_id session_ids=global";
  constexpr std::string_view kAnyCut = "k=-1 empty=skip session=session_id session_ids=global";
  // With one relevant item, the metrics that are no defaults of a rank task only repeat those that are.
  const auto mean = [](std::string_view name, std::string_view summary, Recipe recipe, std::string_view arguments,
                       Kinds default_kinds = KindBit(kRetrievalKind)) {
    return Metric{name, summary, kQueryKinds, MeanOverQueries, recipe, arguments, Scopes::kBoth, default_kinds};
  };
  return {
      mean("hit_rate", "share of the queries with a relevant item among the first k", kQueryHit, kCut, kQueryKinds),
      mean("mrr", "mean reciprocal rank of the first relevant item", kQueryReciprocalRank, kAnyCut, kQueryKinds),
      mean("map", "mean average precision, over all the relevant items", kQueryAveragePrecision, kAnyCut),
      mean("precision", "mean share of the first k places that have a relevant item", kQueryPrecision, kCut),
      mean("recall", "mean share of the relevant items that are among the first k", kQueryRecall, kCut),
      mean("ndcg", "mean normalized discounted cumulative gain of the queries", kQueryNdcg,
           "k=-1 exponential_gain=false empty=skip session=session_id session_ids=global", kQueryKinds),
      {"queries", "how many queries there are", kQueryKinds, CountOfQueries<0>, kQueryCount, kSessions, Scopes::kBoth,
       kQueryKinds},
      {"empty_queries", "how many of them have no relevant item", kQueryKinds, CountOfQueries<1>, kQueryCount,
       kSessions, Scopes::kBoth, kQueryKinds},
  };
}

}  // namespace recmeter
