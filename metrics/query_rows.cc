#include "metrics/query_rows.h"

#include <cmath>

#include "metrics/query_kinds.h"

namespace recmeter {
namespace {

constexpr float kSoundStandIn = 0.0F;
constexpr float kWildStandIn = -1.0F;

int64_t ValueCount(const ColumnView& column) {
  return static_cast<int64_t>(column.bytes.size() / DtypeBytes(column.dtype));
}

bool IsCountFrom(double least, double value) { return value >= least && value <= 0x1p53 && value == std::floor(value); }

}  // namespace

QueryRows::QueryRows(TaskKind kind, const TaskColumnsView& columns)
    : columns_(columns),
      are_ranks_(kind == kRankKind),
      width_(ValueCount(columns.predictions) / ValueCount(columns.labels)),
      values_(width_) {}

const QueryRow& QueryRows::Read(int64_t row) {
  Row& stand_in = row_.stand_in;
  stand_in.weight = 1.0F;
  if (columns_.weights) ReadFloats(*columns_.weights, row, 1, &stand_in.weight);
  ReadFloats(columns_.labels, row, 1, &row_.relevance);
  if (IsMissingLabel(kRetrievalKind, row_.relevance)) stand_in.weight = 0.0F;  // Padding is masked.
  ReadFloats(columns_.predictions, row * width_, width_, values_.data());
  row_.score = values_.front();
  row_.items.clear();
  stand_in.prediction = are_ranks_ ? ReadRank() : std::isnan(row_.score) ? NAN : ReadItems();
  stand_in.label = StandInLabel();
  return row_;
}

// A negative relevance is invalid. To some it means padding and to others an irrelevant candidate, and either guess
// would give the others believable and wrong values.
float QueryRows::StandInLabel() const {
  if (row_.relevance < 0 || (std::isinf(row_.relevance) && !are_ranks_)) return row_.relevance;
  // It grows with the relevance, so that rows which share an example id are seen to differ.
  double grades = are_candidates() ? row_.relevance : 0;
  for (const Relevant& item : row_.items) {
    if (item.relevance < 0 || std::isinf(item.relevance)) return static_cast<float>(item.relevance);
    grades += item.relevance;
  }
  return static_cast<float>(grades / (1 + grades));
}

// A NaN is wild too. It mostly stands for a miss, and leaving those out would flatter the model.
float QueryRows::ReadRank() {
  const double rank = row_.score;
  if (!IsCountFrom(1, rank) && rank != HUGE_VAL) return kWildStandIn;
  if (row_.relevance > 0) row_.items.push_back({.higher = rank - 1, .tied = 1, .relevance = 1});
  return kSoundStandIn;
}

float QueryRows::ReadItems() {
  for (size_t i = 0; i + kValuesPerRelevant <= values_.size(); i += kValuesPerRelevant) {
    const Relevant item = {
        .higher = values_[i], .tied = values_[i + 1], .relevance = static_cast<float>(values_[i + 2])};
    if (item.relevance == 0 || IsMissingLabel(kRetrievalKind, static_cast<float>(item.relevance))) continue;
    row_.items.push_back(item);
    if (!IsCountFrom(0, item.higher) || !IsCountFrom(1, item.tied)) return kWildStandIn;
  }
  return kSoundStandIn;
}

}  // namespace recmeter
