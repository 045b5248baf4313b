#include "gpu/move_rows.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <vector>

#include "gpu/runtime/copy.h"

namespace recmeter::gpu {
namespace {

double PredictionOfWideKey(uint64_t key) {
  return std::bit_cast<double>((key & kWideSignBit) != 0 ? key & ~kWideSignBit : ~key);
}

// Turns one task's ring back into columns, a piece at a time.
class TaskMover {
 public:
  TaskMover(const TaskPlan& plan, const TaskView& task, const uint64_t* wide_keys)
      : plan_(plan), task_(task), wide_keys_(wide_keys) {}

  absl::Status WaitBegin(cudaStream_t stream) {
    TaskTotals totals{};
    RECMETER_RETURN_IF_ERROR(WaitCopy(&totals, &task_.state->totals, 1, stream));
    using enum Standing;
    const Census& census = totals.lifetime_census;
    absent_ = {.weight = totals.invalid_rows.weight - census[kBadWeight],
               .prediction = totals.invalid_rows.prediction - census[kNoPrediction] - census[kWildPrediction],
               .label = totals.invalid_rows.label - census[kGradedLabel] - census[kBadLabel]};
    return absl::OkStatus();
  }

  // The columns last until the next call.
  absl::StatusOr<TaskColumnsView> WaitPiece(uint32_t first, uint32_t rows, cudaStream_t stream) {
    std::vector<uint32_t> keys(rows);
    std::vector<Outcome> outcomes(rows);
    RECMETER_RETURN_IF_ERROR(WaitCopy(keys.data(), task_.ring_keys + first, rows, stream));
    RECMETER_RETURN_IF_ERROR(WaitCopy(outcomes.data(), task_.ring_outcomes + first, rows, stream));
    for (std::vector<double>* column : {&predictions_, &labels_, &weights_}) column->resize(rows);
    for (uint32_t i = 0; i < rows; ++i) {
      const SentRow row = keys[i] == kIgnoredKey
                              ? IgnoredRow(static_cast<Standing>(static_cast<int>(outcomes[i].label)))
                              : CountedRow(first + i, keys[i], outcomes[i]);
      predictions_[i] = row.prediction;
      labels_[i] = SentLabel(row.label);
      weights_[i] = row.weight;
    }
    return TaskColumnsView{ViewOf(predictions_), ViewOf(labels_), ViewOf(weights_)};
  }

 private:
  struct SentRow {
    double prediction = 0;
    double label = 0;
    double weight = 1;
  };

  static ColumnView ViewOf(const std::vector<double>& values) {
    return {Dtype::kFloat64, std::as_bytes(std::span(values))};
  }

  SentRow CountedRow(uint32_t place, uint32_t key, Outcome outcome) const {
    const bool is_wide = wide_keys_ != nullptr && wide_keys_[place] != 0;
    return {is_wide ? PredictionOfWideKey(wide_keys_[place]) : ValueOfPrediction(plan_.kind, PredictionOfKey(key)),
            outcome.label, outcome.weight};
  }

  // The ring keeps only why a row was ignored, so this is some row with that fault.
  SentRow IgnoredRow(Standing standing) {
    if (standing == Standing::kBadWeight) return {.weight = -1};
    if (standing == Standing::kNoPrediction) return {.prediction = NAN};
    if (standing == Standing::kWildPrediction) return {.prediction = 2};
    if (standing == Standing::kGradedLabel) return {.label = 2};
    if (standing == Standing::kBadLabel) return {.label = INFINITY};
    if (absent_.weight-- > 0) return {.label = NAN, .weight = -1};
    if (absent_.prediction-- > 0) return {.prediction = NAN, .label = NAN};
    if (absent_.label-- > 0) return {.label = NAN};
    return {.weight = 0};
  }

  double SentLabel(double label) const {
    if (!plan_.positive_label.has_value() || std::isnan(label)) return label;
    if (label == 1) return *plan_.positive_label;
    return *plan_.positive_label == 0 ? 1 : 0;
  }

  const TaskPlan& plan_;
  const TaskView& task_;
  const uint64_t* wide_keys_;
  InvalidRows absent_{};  // How many of the absent rows still to come count as invalid. Which of them is not known.
  std::vector<double> predictions_;
  std::vector<double> labels_;
  std::vector<double> weights_;
};

}  // namespace

absl::Status WaitMoveRows(DeviceContext& context, const Plan& plan, const HeldRows& held, Evaluation& other) {
  if (held.count == 0) return absl::OkStatus();
  RECMETER_RETURN_IF_ERROR(other.Reserve(held.count));
  std::vector<TaskMover> movers;
  for (size_t i = 0; i < plan.tasks.size(); ++i) {
    movers.emplace_back(plan.tasks[i], held.memory.tasks()[i], held.wide.Has(i) ? held.wide.Keys(i) : nullptr);
    RECMETER_RETURN_IF_ERROR(context.Enter([&] { return movers.back().WaitBegin(context.stream()); }));
  }
  std::vector<uint64_t> groups;
  for (uint32_t first = 0; first < held.count; first += plan.ReplayRows()) {
    const uint32_t rows = std::min(held.count - first, plan.ReplayRows());
    BatchView batch = {.rows = rows};
    RECMETER_RETURN_IF_ERROR(context.Enter([&]() -> absl::Status {
      for (TaskMover& mover : movers) {
        RECMETER_ASSIGN_OR_RETURN(batch.tasks.emplace_back(), mover.WaitPiece(first, rows, context.stream()));
      }
      if (!plan.NeedsKeys()) return absl::OkStatus();
      groups.resize(rows);
      batch.grouping_keys = ColumnView{Dtype::kInt64, std::as_bytes(std::span(groups))};
      return WaitCopy(groups.data(), held.memory.view().ring_groups + first, rows, context.stream());
    }));
    RECMETER_RETURN_IF_ERROR(other.Append(batch));
  }
  return absl::OkStatus();
}

}  // namespace recmeter::gpu
