#pragma once

// What an engine keeps for the metrics beyond the defaults. Metrics that need the same accumulator share it.

#include <compare>
#include <cstdint>
#include <vector>

#include "metrics/row.h"
#include "metrics/sums.h"

namespace recmeter {

enum class Family : uint8_t {
  kAdditive,
  kPerSegment,
  kPerBatch,
  kSortedWindow,
};

// How an accumulator is computed. Stored states are in the order of these numbers, so none may change.
enum class Recipe : uint8_t {
  // Below 90, the entries of families/additive.h. 90 to 96 are the recipes of query_kinds.h.
  kSegmentSums = 100,
  kThresholdMass,
  kScoreMass,  // Of the lifetime alone.

  kSessionAuc = 130,
  kNdcg,
  kSessionTop,
  kXauc,
  kLabelMean,
  kInputMean,

  kAveragePrecision = 160,
  kGroupedAveragePrecision,
  kBinarizedAuc,
  kRauc,
  kGroupedRauc,
  kSpread,
  kSlices,

  // Not accumulators: parts of TaskTotals, which the engines have code of their own for.
  kTaskSums = 200,
  kTaskAuc,
  kTaskGroups,
};

constexpr Family FamilyOf(Recipe recipe) {
  if (recipe < Recipe::kSegmentSums || recipe == Recipe::kTaskSums) return Family::kAdditive;
  if (recipe < Recipe::kSessionAuc) return Family::kPerSegment;
  return recipe < Recipe::kAveragePrecision ? Family::kPerBatch : Family::kSortedWindow;
}

// Whether Depth::kStreaming has its value.
constexpr bool IsStreaming(Recipe recipe) {
  return FamilyOf(recipe) == Family::kAdditive || FamilyOf(recipe) == Family::kPerBatch;
}

constexpr bool IsBatchMean(Recipe recipe) { return recipe == Recipe::kLabelMean || recipe == Recipe::kInputMean; }

enum Flag : uint32_t {
  kWeighted = 1,
  kExponentialGain = 2,
  kDecreasing = 4,
  kNoSingleSessions = 8,
  kScaleByWeights = 16,
  kNegative = 32,
  kRankLabels = 64,
  kBounded = 128,
  kJoinsBatches = 256,  // A session may go on in its sender's next batch.
  kGlobalIds = 512,
  kWholePass = 1024,  // What an evaluation makes of kGlobalIds: all its rows are one batch.
};

constexpr bool HasSessions(Recipe recipe) { return recipe >= Recipe::kSessionAuc && recipe <= Recipe::kSessionTop; }

// A session metric's last term is above 0 if an id came back, and infinite if a session was too long to keep.
inline constexpr int kBrokenSessions = 3;

inline constexpr uint32_t kThresholds = 1000;
inline constexpr uint32_t kMaxSlices = 256;
inline constexpr uint32_t kSpreadSums = 6;

struct Accumulator {
  uint32_t task = 0;
  Recipe recipe{};
  TaskKind kind{};
  // The metric's arguments.
  int32_t count = 0;  // A class, a number of bins or a rank.
  double number = 0.0;
  double upper = 0.0;
  uint32_t flags = 0;
  int32_t input = -1;  // Of the plan.

  auto operator<=>(const Accumulator&) const = default;
};

// Whether it sorts all the rows of a window or an evaluation at once.
constexpr bool SortsAllRows(const Accumulator& accumulator) {
  return FamilyOf(accumulator.recipe) == Family::kSortedWindow || (accumulator.flags & kWholePass) != 0;
}

// How many Sums it has for each scope.
constexpr uint32_t WindowSize(const Accumulator& accumulator) {
  switch (accumulator.recipe) {
    case Recipe::kSegmentSums:
      return accumulator.count;
    case Recipe::kThresholdMass:
      return kThresholds;
    case Recipe::kScoreMass:
      return 0;
    case Recipe::kSpread:
      return kSpreadSums;
    case Recipe::kSlices:
      return 1 + 2 * kMaxSlices;
    default:
      return 1;
  }
}

constexpr uint32_t LifetimeSize(const Accumulator& accumulator) {
  if (accumulator.recipe == Recipe::kScoreMass) return accumulator.count + 1;
  return FamilyOf(accumulator.recipe) == Family::kSortedWindow ? 0 : WindowSize(accumulator);
}

// The value of an accumulator. It is empty if the depth leaves it out.
struct Accumulated {
  std::vector<Sums> window;
  std::vector<Sums> lifetime;
};

}  // namespace recmeter
