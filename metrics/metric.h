#pragma once

// An entry of the catalogue, and what its formula has to work with.

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <variant>

#include "metrics/accumulator.h"
#include "metrics/totals.h"

namespace recmeter {

enum class Scope : uint8_t { kWindow, kLifetime };

struct Undefined {
  std::string reason;
};

// A number, a count, or the reason why there is none.
using Value = std::variant<double, int64_t, Undefined>;

inline const Undefined kNoWeight{"no weight"};
inline const Undefined kOneClass{"one class"};
inline const Undefined kNoPositives{"no positives"};
inline const Undefined kNoPredictedPositives{"no predicted positives"};
inline const Undefined kNoBaselineError{"no baseline error"};
inline const Undefined kNoPairs{"no pairs"};

struct Source {
  const TaskTotals& totals;
  Scope scope;
  const Accumulator& accumulator;
  std::span<const Sums> all;  // The accumulator's in this scope.
  const Sums& sums;           // The one of them that the value is of.

  double operator[](int term) const { return sums.term[term]; }
};

// Sets of task kinds.
using Kinds = uint32_t;
constexpr Kinds KindBit(TaskKind kind) { return 1U << static_cast<int>(kind); }
inline constexpr Kinds kBinary = KindBit(TaskKind::kProbability) | KindBit(TaskKind::kLogit);
inline constexpr Kinds kRanked = kBinary | KindBit(TaskKind::kScore);
inline constexpr Kinds kRegression = KindBit(TaskKind::kRegression);
inline constexpr Kinds kNumeric = kBinary | kRegression;
inline constexpr Kinds kOrdered = kRanked | kRegression;
inline constexpr Kinds kAnyKind = kOrdered | KindBit(TaskKind::kMulticlass) | KindBit(TaskKind::kMultilabel);

enum class Scopes : uint8_t { kBoth, kWindow, kLifetime };

// Whether there is a value for each class of the task, or for each bin of the accumulator.
enum class Per : uint8_t { kTask, kClass, kSegment };

// Two entries may have one name if they differ in their kinds or in their scopes.
struct Metric {
  std::string_view name;
  std::string_view summary;
  Kinds kinds = 0;
  Value (*formula)(const Source& source) = nullptr;
  Recipe recipe{};
  // Such as "input weighted=true". One without a default is required. metrics/families/arguments.cc knows each key.
  std::string_view arguments;
  Scopes scopes = Scopes::kBoth;
  Kinds default_kinds = 0;
  std::string_view selected_by;  // Other names, between spaces.
  Per per = Per::kTask;

  bool Has(Scope scope) const {
    return scopes == Scopes::kBoth || (scopes == Scopes::kWindow) == (scope == Scope::kWindow);
  }

  bool NeedsKeys() const {
    return recipe == Recipe::kTaskGroups || recipe == Recipe::kGroupedAveragePrecision ||
           recipe == Recipe::kGroupedRauc;
  }
};

}  // namespace recmeter
