#pragma once

// Tells when predictions and labels have been given in each other's place. Values that are not finite do not count.

#include <cmath>
#include <cstdint>
#include <optional>
#include <set>
#include <span>

namespace recmeter::client {

// Whether they are a few whole numbers, as grades of relevance are.
inline bool LookLikeGrades(std::span<const double> values) {
  constexpr size_t kMostGrades = 12;  // From 0 to 10, and one for padding.
  std::set<double> grades;
  for (const double value : values) {
    if (!std::isfinite(value)) continue;
    grades.insert(value);
    if (value != std::round(value) || grades.size() > kMostGrades) return false;
  }
  return grades.size() > 1;
}

// One of them, if they look like scores. Smoothed labels do not, since they have two values.
inline std::optional<double> ScoreAmong(std::span<const double> values) {
  constexpr size_t kLeastFractions = 3;
  std::set<double> fractions;
  int64_t lead = 0;  // Of the fractions over the whole numbers.
  for (const double value : values) {
    if (!std::isfinite(value)) continue;
    const bool is_fraction = value != std::round(value);
    lead += is_fraction ? 1 : -1;
    if (is_fraction && fractions.size() < kLeastFractions) fractions.insert(value);
  }
  return lead > 0 && fractions.size() == kLeastFractions ? std::optional(*fractions.rbegin()) : std::nullopt;
}

}  // namespace recmeter::client
