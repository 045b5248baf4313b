#pragma once

// The kinds of task that rank the candidates of queries, and their accumulators. They continue the numbers of row.h and
// accumulator.h, but no engine ever sees them: queries/layer.h keeps them on the host. The numbers are stored.

#include <array>
#include <string_view>

#include "metrics/metric.h"

namespace recmeter {

inline constexpr TaskKind kRetrievalKind{6};
inline constexpr TaskKind kRankKind{7};
inline constexpr Kinds kQueryKinds = KindBit(kRetrievalKind) | KindBit(kRankKind);

// Of every kind, by number.
inline constexpr auto kKindNames = std::to_array<std::string_view>(
    {"probability", "logit", "score", "regression", "multiclass", "multilabel", "retrieval", "rank"});

constexpr std::string_view KindName(TaskKind kind) { return kKindNames.at(static_cast<size_t>(kind)); }

constexpr bool HasQueries(TaskKind kind) { return (kQueryKinds & KindBit(kind)) != 0; }

// The kind of the rows that ReadRows gives. Of a query they say only whether it counts, and if not, why.
constexpr TaskKind KindOfRows(TaskKind kind) { return HasQueries(kind) ? TaskKind::kProbability : kind; }

// They are additive. The terms are the weighted sum of the queries' values and their weight or, for kQueryCount, the
// number of queries and of those without a relevant item.
inline constexpr Recipe kQueryCount{90};
inline constexpr Recipe kQueryHit{91};
inline constexpr Recipe kQueryReciprocalRank{92};
inline constexpr Recipe kQueryAveragePrecision{93};
inline constexpr Recipe kQueryPrecision{94};
inline constexpr Recipe kQueryRecall{95};
inline constexpr Recipe kQueryNdcg{96};

constexpr bool IsOfQueries(Recipe recipe) { return recipe >= kQueryCount && recipe <= kQueryNdcg; }

// An accumulator's flag: a query without a relevant item counts as 0.
inline constexpr uint32_t kEmptyIsZero = 2 * kWholePass;

}  // namespace recmeter
