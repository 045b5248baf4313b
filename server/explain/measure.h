#pragma once

// The change of a ratio such as NE, as the change of a weighted mean over the rows, so that it splits among them.

#include <cstdint>
#include <optional>

#include "metrics/cell_sums.h"

namespace recmeter::server {

// The run's, a rank's or a slice's rows in the baseline, and in the steps that are to be explained.
struct Sides {
  CellSums before{};
  CellSums after{};
};

// The rows of `whole` that are not of `part`.
Sides operator-(const Sides& whole, const Sides& part);

// A value, and the variance that chance alone gives it.
struct Estimate {
  double value = 0;
  double variance = 0;

  // In standard errors.
  double Score() const;
};

enum class Gauge : uint8_t { kNe, kCalibration };

// Each row has an excess: its loss, for NE, or its prediction, for calibration, less a multiple of its label. With the
// right multiple, the metric's change is exactly proportional to that of the mean excess.
class Measure {
 public:
  // Nothing unless the run has the metric on both sides.
  static std::optional<Measure> Create(Gauge gauge, const Sides& run);

  // The mean excess. Nothing if there are too few rows to judge it.
  std::optional<Estimate> Mean(const CellSums& cell) const;
  // From before to after.
  std::optional<Estimate> Shift(const Sides& sides) const;
  // The mean loss or prediction. A change that touches all rows shifts each part in about this proportion.
  double Level(const Sides& sides) const;

 private:
  Measure(Gauge gauge, double per_positive) : gauge_(gauge), per_positive_(per_positive) {}

  double MeanOf(const CellSums& cell) const;
  // The rows' mean squared deviation.
  double SpreadOf(const CellSums& cell) const;

  Gauge gauge_;
  double per_positive_;
  // The run's, on its calmer side.
  double spread_ = 0;
  double mean_loss_ = 0;
  double mean_prediction_ = 0;
};

}  // namespace recmeter::server
