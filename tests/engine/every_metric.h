#pragma once

// A run that selects the whole catalogue, and rows for it.

#include <array>
#include <cstdint>
#include <vector>

#include "metrics/families/selection.h"
#include "tests/engine/rows.h"

namespace recmeter::test {

// Its tasks are of the kinds probability, logit, regression and multiclass. It has keys, inputs and five slices.
class EveryMetric {
 public:
  static constexpr int64_t kWindowRows = 5000;
  // They end inside a tile, fill one, wrap the ring, and overrun it.
  static constexpr std::array<int64_t, 7> kBatches = {1, 700, 1024, 3000, 2500, 6000, 33};
  static constexpr int64_t kRows = 13'258;

  EveryMetric();

  // Some batches have float64 predictions that float32 cannot tell apart.
  BatchView View(int64_t begin, int64_t count) const;

  Selection selection;

 private:
  Rows rows_;
  std::vector<std::vector<double>> wide_predictions_;
  std::vector<int64_t> sessions_;
  std::vector<int64_t> segments_;
  std::vector<float> classes_;
  std::vector<float> scores_;
};

}  // namespace recmeter::test
