#pragma once

// How many of a scope's rows count, and why the others do not.

#include <cstdint>

#include "metrics/host_device.h"
#include "metrics/row.h"
#include "metrics/sums.h"

namespace recmeter {

// Stored states are in the order of these numbers, so none may change.
enum class Standing : uint8_t {
  kAbsent,  // Masked or without a label, whatever else it holds. So is an unused place of a ring.
  kCounts,
  kBadWeight,
  kNoPrediction,  // NaN, or infinite in a kind that has no such prediction.
  kWildPrediction,
  kGradedLabel,  // Finite, but outside [0, 1].
  kBadLabel,
};

RECMETER_HOST_DEVICE inline Standing StandingOf(TaskKind kind, Row row) {
  const RowState state = Classify(kind, row);
  if (state == RowState::kCounts) return Standing::kCounts;
  if (state == RowState::kMasked || IsMissingLabel(kind, row.label)) return Standing::kAbsent;
  if (state == RowState::kBadWeight) return Standing::kBadWeight;
  if (state == RowState::kBadPrediction) {
    return fabsf(row.prediction) <= FLT_MAX ? Standing::kWildPrediction : Standing::kNoPrediction;
  }
  return kind <= TaskKind::kScore && fabsf(row.label) <= FLT_MAX ? Standing::kGradedLabel : Standing::kBadLabel;
}

RECMETER_HOST_DEVICE inline Outcome IgnoredOutcome(Standing standing) {
  return {static_cast<float>(static_cast<int>(standing)), 0.0F};
}

// The rows of each standing but kAbsent.
template <typename Count>
struct CensusOf {
  static constexpr int kStandings = static_cast<int>(Standing::kBadLabel);

  Count rows[kStandings];

  // No index varies, so a device keeps the counts in registers.
  RECMETER_HOST_DEVICE void Add(Standing standing, Count more = 1) {
    for (int i = 0; i < kStandings; ++i) rows[i] += static_cast<int>(standing) == i + 1 ? more : 0;
  }

  Count operator[](Standing standing) const { return rows[static_cast<int>(standing) - 1]; }
};

template <typename A, typename B>
RECMETER_HOST_DEVICE CensusOf<A> operator+(CensusOf<A> a, const CensusOf<B>& b) {
  for (int i = 0; i < CensusOf<A>::kStandings; ++i) a.rows[i] += b.rows[i];
  return a;
}

using Census = CensusOf<int64_t>;

// Of at most a window's rows.
struct BlockTotals {
  Sums sums;
  CensusOf<uint32_t> census;

  RECMETER_HOST_DEVICE void AddRingRow(TaskKind kind, uint32_t key, Outcome outcome) {
    const bool counts = key != kIgnoredKey;
    census.Add(counts ? Standing::kCounts : static_cast<Standing>(static_cast<int>(outcome.label)));
    if (counts) sums = sums + RowTerms(kind, {PredictionOfKey(key), outcome.label, outcome.weight});
  }
};

RECMETER_HOST_DEVICE inline BlockTotals operator+(const BlockTotals& a, const BlockTotals& b) {
  return {a.sums + b.sums, a.census + b.census};
}

}  // namespace recmeter
