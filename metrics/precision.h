#pragma once

// When a window's ordered pairs, which both engines keep up by adding and subtracting, must be summed afresh.

#include "metrics/pairs.h"
#include "metrics/row.h"

namespace recmeter {

// An engine keeps the error of its ordered pairs under this many roundings of gross positive times gross negative mass.
inline constexpr int kMaxPairRoundings = 4000;

// At this ratio to the window's own product, that is 5.7e-11 of AUC.
inline constexpr double kMaxGrossRatio = 128.0;

// Whether rounding may have taken the AUC of `window` further than that. It happens when rows far heavier than the rest
// have left. `gross` is all the mass, entering or leaving, that its ordered pairs were made from.
inline bool LostPrecision(Mass gross, const PairSums& window) {
  return HasBothClasses(window) && gross.positive * gross.negative > kMaxGrossRatio * window.positive * window.negative;
}

}  // namespace recmeter
