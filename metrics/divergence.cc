#include "metrics/divergence.h"

#include <algorithm>
#include <array>
#include <cmath>

namespace recmeter {

int64_t FindDivergedScore(const TaskPlan& plan, const ColumnView& predictions, int64_t first_row, int64_t end_row) {
  if (plan.kind != TaskKind::kScore || plan.rounds_scores) return end_row;
  constexpr int64_t kChunkRows = 256;
  std::array<double, kChunkRows> scores;
  for (int64_t first = first_row; first < end_row; first += kChunkRows) {
    const int64_t count = std::min(kChunkRows, end_row - first);
    ReadFloats(predictions, first, count, scores.data());
    const int64_t place = std::find(scores.begin(), scores.begin() + count, HUGE_VAL) - scores.begin();
    if (place < count) return first + place;
  }
  return end_row;
}

ScreenedBatch::ScreenedBatch(const Plan& plan, const BatchView& sent) : sent_(sent) {
  for (size_t task = 0; plan.voids_invalid && task < sent.tasks.size(); ++task) {
    const ColumnView& column = sent.tasks[task].predictions;
    int64_t row = FindDivergedScore(plan.tasks[task], column, 0, sent.rows);
    if (row == sent.rows) continue;
    std::vector<std::byte>& bytes = columns_.emplace_back(column.bytes.begin(), column.bytes.end());
    const size_t width = DtypeBytes(column.dtype);
    for (; row < sent.rows; row = FindDivergedScore(plan.tasks[task], column, row + 1, sent.rows)) {
      std::fill_n(&bytes[row * width], width, std::byte{0xFF});  // A NaN in every floating-point dtype.
    }
    if (!changed_) changed_ = sent;
    changed_->tasks[task].predictions.bytes = bytes;
  }
}

}  // namespace recmeter
