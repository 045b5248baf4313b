#pragma once

#include <array>
#include <cstdint>

#include "metrics/cell_sums.h"
#include "metrics/census.h"
#include "metrics/cpu/ring.h"

namespace recmeter::cpu {

// Of up to kBlockRows rows of a ring.
BlockTotals SumRows(TaskKind kind, RingColumns rows, int64_t count);

// Such rows and their terms. An ignored one is all zeros.
struct SummedBlock {
  Sums Terms(int64_t row) const {
    const Mass mass = MassOf({labels[row], weights[row]});
    return {{mass.positive, mass.negative, predicted[row], losses[row]}};
  }

  int64_t rows;
  BlockTotals totals;
  alignas(64) std::array<float, kBlockRows> predictions;
  std::array<float, kBlockRows> labels;
  std::array<float, kBlockRows> weights;
  std::array<double, kBlockRows> predicted;
  std::array<double, kBlockRows> losses;
};

// The totals are the same, to the last bit.
void SumRows(TaskKind kind, RingColumns rows, int64_t count, SummedBlock& block);

CellSums SumCell(const SummedBlock& block);

}  // namespace recmeter::cpu
