#include "metrics/validation.h"

#include <algorithm>
#include <array>
#include <bitset>
#include <cmath>
#include <set>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "metrics/accumulator_set.h"
#include "metrics/census.h"
#include "metrics/query_kinds.h"
#include "metrics/query_rows.h"
#include "metrics/quote.h"
#include "metrics/status_macros.h"

namespace recmeter {
namespace {

std::string TaskPlace(size_t task, std::span<const std::string> task_names) {
  if (task < task_names.size()) return "task " + Quote(task_names[task]);
  return absl::StrCat("task ", task);
}

// What is wrong with a column, or nothing. It divides, since `rows` times the width of a value could overflow.
std::string ColumnFault(const ColumnView& column, const std::string& name, int64_t rows, uint32_t scores = 0) {
  const size_t width = DtypeBytes(column.dtype);
  const size_t bytes = column.bytes.size();
  if (width == 0) return absl::StrFormat("the %s have the unknown dtype %d", name, static_cast<int>(column.dtype));
  if (bytes % width != 0) {
    return absl::StrFormat("the %s have %d bytes, which is no whole number of %d-byte values", name, bytes, width);
  }
  if (scores > 0) {
    if (bytes / width % scores == 0 && bytes / width / scores == static_cast<size_t>(rows)) return {};
    return absl::StrFormat("%d %s for %d rows; send %d per row, one for each class", bytes / width, name, rows, scores);
  }
  if (bytes / width != static_cast<size_t>(rows)) {
    return absl::StrFormat("%d %s for %d rows; send one per row", bytes / width, name, rows);
  }
  return {};
}

// Whether each row has the numbers of one or more relevant candidates.
bool HasWholeQueries(const ColumnView& column, int64_t rows) {
  const size_t bytes = column.bytes.size();
  const size_t relevant_bytes = kValuesPerRelevant * DtypeBytes(column.dtype);
  return rows > 0 && bytes > 0 && relevant_bytes > 0 && bytes % rows == 0 && bytes / rows % relevant_bytes == 0;
}

// Whether the accumulator is of a retrieval task, and the batch has a row for each of its candidates.
bool GetsCandidates(const Accumulator& one, const BatchView& batch) {
  return one.kind == kRetrievalKind && batch.rows > 0 &&
         !HasWholeQueries(batch.tasks[one.task].predictions, batch.rows);
}

std::string WholeQueriesFault(const ColumnView& column, int64_t rows) {
  const size_t relevant = column.bytes.size() / rows / (kValuesPerRelevant * DtypeBytes(column.dtype));
  if (relevant <= kMostRelevant) return {};
  return absl::StrFormat("a query has %d relevant candidates, and may have %d", relevant, kMostRelevant);
}

std::string TaskFault(const TaskColumnsView& task, int64_t rows, const TaskPlan& plan) {
  std::string fault = plan.kind == kRetrievalKind && HasWholeQueries(task.predictions, rows)
                          ? WholeQueriesFault(task.predictions, rows)
                          : ColumnFault(task.predictions, "predictions", rows, plan.Scores());
  if (fault.empty()) fault = ColumnFault(task.labels, "labels", rows);
  if (fault.empty() && task.weights.has_value()) fault = ColumnFault(*task.weights, "weights", rows);
  return fault;
}

bool IsInteger(Dtype dtype) { return dtype == Dtype::kUint8 || dtype == Dtype::kInt32 || dtype == Dtype::kInt64; }

absl::Status CheckIntegers(const ColumnView& column, const std::string& name, int64_t rows) {
  if (!IsInteger(column.dtype)) {
    return absl::InvalidArgumentError(
        absl::StrCat("the ", name, " are not integers; send them as int64, int32 or uint8"));
  }
  const std::string fault = ColumnFault(column, name, rows);
  return fault.empty() ? absl::OkStatus() : absl::InvalidArgumentError(fault);
}

absl::Status CheckKeys(const Plan& plan, const BatchView& batch) {
  if (!batch.grouping_keys.has_value()) {
    if (batch.rows == 0 || !plan.NeedsKeys()) return absl::OkStatus();
    return absl::InvalidArgumentError("the batch has no grouping keys; grouped metrics need one per row");
  }
  return CheckIntegers(*batch.grouping_keys, "grouping keys", batch.rows);
}

absl::Status CheckInputs(const Plan& plan, const BatchView& batch) {
  for (const auto& [name, column] : batch.inputs) {
    if (std::ranges::count(plan.inputs, name, &InputPlan::name) == 0) {
      return absl::InvalidArgumentError("the batch has the input " + Quote(name) +
                                        ", which no metric of the run names");
    }
    if (batch.Input(name) != &column) return absl::InvalidArgumentError("the input " + Quote(name) + " comes twice");
  }
  for (const InputPlan& input : plan.inputs) {
    const ColumnView* column = batch.Input(input.name);
    if (column == nullptr && batch.rows == 0) continue;
    const std::string name = "input " + Quote(input.name);
    if (column == nullptr) return absl::InvalidArgumentError("the batch lacks the " + name + ", which the run needs");
    if (input.integer && !IsInteger(column->dtype)) {
      return absl::InvalidArgumentError("the " + name + " is not of integers; send it as int64, int32 or uint8");
    }
    const std::string fault = ColumnFault(*column, "values of the " + name, batch.rows);
    if (!fault.empty()) return absl::InvalidArgumentError(fault);
  }
  return absl::OkStatus();
}

absl::Status CheckClasses(const TaskPlan& task) {
  const bool is_multiclass = task.kind == TaskKind::kMulticlass;
  const uint32_t least = is_multiclass ? 2 : task.kind == TaskKind::kMultilabel ? 1 : 0;
  const uint32_t most = is_multiclass ? kMaxClasses : least * kMaskBits;
  if (task.classes >= least && task.classes <= most) return absl::OkStatus();
  const std::string range = most == 0 ? "none" : absl::StrCat(least, " to ", most);
  return absl::InvalidArgumentError(
      absl::StrFormat("%d classes; a %s task has %s", task.classes, std::string(KindName(task.kind)), range));
}

constexpr const char* kMaskRule = "a mask is a whole number from 0 to 2^24 - 1";

const char* LabelRule(TaskKind kind) {
  if (kind == TaskKind::kRegression) return "a label is finite";
  if (HasQueries(kind)) return "a relevance is finite and not negative, or else -100 or NaN for padding";
  if (kind == TaskKind::kMulticlass) return "a label is the number of a class, counted from 0";
  return kind == TaskKind::kMultilabel ? kMaskRule : "a label lies in [0, 1]";
}

const char* PredictionRule(TaskKind kind) {
  if (kind == TaskKind::kRegression) return "a prediction is finite";
  if (kind == TaskKind::kMultilabel) return kMaskRule;
  if (kind == kRankKind) return "a rank is a whole number from 1, or infinite";
  if (kind == TaskKind::kProbability)
    return "a probability lies in [0, 1], and other scores need the kind logit or score";
  return kind == TaskKind::kLogit ? "a logit is finite" : "a score is any number but NaN";
}

// Nine digits tell any two float32 values apart, so a value just past a limit is not shown as the limit.
std::string RowFault(TaskKind kind, Row row, RowState state) {
  if (state == RowState::kBadWeight) {
    return absl::StrFormat("weight %.9g; a weight is finite and not negative", row.weight);
  }
  if (state == RowState::kBadPrediction) {
    return absl::StrFormat("prediction %.9g; %s", row.prediction, PredictionRule(kind));
  }
  return absl::StrFormat("label %.9g; %s", row.label, LabelRule(kind));
}

std::string CountsFault(const Relevant& item) {
  return absl::StrFormat(
      "a relevant candidate has %.17g that score higher and %.17g that score the same; these counts are whole numbers, "
      "from 0 and from 1",
      item.higher, item.tied);
}

struct InvalidRow {
  int64_t index;
  std::string fault;
};

// Looks at the first `rows` rows of a task.
std::optional<InvalidRow> FindInvalidRow(const TaskPlan& plan, const TaskColumnsView& task, int64_t rows) {
  const TaskKind kind = plan.kind;
  RowBuffer buffer;
  const RowColumns read = buffer.Columns();
  for (int64_t first = 0; first < rows; first += kRowsAtOnce) {
    const int64_t count = std::min(kRowsAtOnce, rows - first);
    ReadRows(plan, task, first, count, read);
    for (int64_t i = 0; i < count; ++i) {
      Row row = read.At(i);
      const RowState state = Classify(KindOfRows(kind), row);
      if (state == RowState::kCounts || state == RowState::kMasked) continue;
      if (plan.graded && StandingOf(kind, row) == Standing::kGradedLabel) continue;
      if (kind == kRetrievalKind && state == RowState::kBadPrediction && !std::isnan(row.prediction)) {
        return InvalidRow{first + i, CountsFault(QueryRows(kind, task).Read(first + i).items.back())};
      }
      if (kind == TaskKind::kProbability || kind == kRankKind) {
        ReadFloats(task.predictions, first + i, 1, &row.prediction);  // As it was sent.
      }
      return InvalidRow{first + i, RowFault(kind, row, state)};
    }
  }
  return std::nullopt;
}

// Adds an id for each run of rows that have it, passing over the rows that are absent from every task.
void ListSessions(const Plan& plan, const BatchView& batch, const ColumnView& column, std::vector<uint64_t>& ids) {
  std::array<uint64_t, kRowsAtOnce> keys;
  RowBuffer buffer;
  const RowColumns read = buffer.Columns();
  for (int64_t first = 0; first < batch.rows; first += kRowsAtOnce) {
    const int64_t count = std::min(kRowsAtOnce, batch.rows - first);
    std::bitset<kRowsAtOnce> present;
    for (size_t task = 0; task < plan.tasks.size() && std::cmp_less(present.count(), count); ++task) {
      ReadRows(plan.tasks[task], batch.tasks[task], first, count, read);
      for (int64_t i = 0; i < count; ++i) {
        if (StandingOf(KindOfRows(plan.tasks[task].kind), read.At(i)) != Standing::kAbsent) present[i] = true;
      }
    }
    ReadKeys(column, first, count, keys.data());
    for (int64_t i = 0; i < count; ++i) {
      if (present[i] && (ids.empty() || ids.back() != keys[i])) ids.push_back(keys[i]);
    }
  }
}

// It must be large beside the labels' spread too, or predictions that are all but perfect would be refused.
bool RoundingSpoilsErrors(const TaskPlan& plan, const TaskColumnsView& task, int64_t rows) {
  constexpr int64_t kLeastRows = 16;
  constexpr double kMostShareOfErrors = 0.1;
  constexpr double kMostShareOfSpread = 1e-6;
  if (plan.kind != TaskKind::kRegression || !(IsWide(task.predictions.dtype) || IsWide(task.labels.dtype)))
    return false;
  RowBuffer buffer;
  std::array<double, kRowsAtOnce> predictions;
  std::array<double, kRowsAtOnce> labels;
  ReadRows(plan, task, 0, rows, buffer.Columns());
  ReadFloats(task.predictions, 0, rows, predictions.data());
  ReadFloats(task.labels, 0, rows, labels.data());
  int64_t counted = 0;
  double first_label = 0;
  double rounding = 0;  // These three are sums of squares.
  double errors = 0;
  double spread = 0;
  for (int64_t i = 0; i < rows; ++i) {
    const Row row = buffer.Columns().At(i);
    if (Classify(plan.kind, row) != RowState::kCounts) continue;
    if (counted++ == 0) first_label = labels[i];
    const double error = predictions[i] - labels[i];
    rounding += std::pow(double{row.prediction} - row.label - error, 2);
    errors += error * error;
    spread += std::pow(labels[i] - first_label, 2);
  }
  return counted >= kLeastRows && spread > 0 &&
         rounding > std::max(kMostShareOfErrors * errors, kMostShareOfSpread * spread);
}

}  // namespace

absl::Status CheckPlan(const Plan& plan, std::span<const std::string> task_names) {
  if (plan.tasks.empty() || plan.tasks.size() > size_t{kMaxTasks}) {
    return absl::InvalidArgumentError(absl::StrFormat("%d tasks; a run has 1 to %d", plan.tasks.size(), kMaxTasks));
  }
  if (plan.window_rows < 1 || plan.window_rows > kMaxWindowRows) {
    return absl::InvalidArgumentError(
        absl::StrFormat("a window of %d rows; a window holds 1 to %d", plan.window_rows, kMaxWindowRows));
  }
  for (size_t task = 0; task < plan.tasks.size(); ++task) {
    if (const absl::Status status = CheckClasses(plan.tasks[task]); !status.ok()) {
      return absl::InvalidArgumentError(absl::StrCat(TaskPlace(task, task_names), ": ", status.message()));
    }
  }
  if (plan.RowBytes() > kMaxRowBytes) {
    return absl::InvalidArgumentError(absl::StrFormat(
        "a row takes %d bytes and may take %d; use fewer classes, tasks or inputs", plan.RowBytes(), kMaxRowBytes));
  }
  if (plan.accumulators.size() > kMaxAccumulators) {
    return absl::InvalidArgumentError(absl::StrFormat("the metrics need %d separate computations; a run has at most %d",
                                                      plan.accumulators.size(), kMaxAccumulators));
  }
  constexpr uint32_t kMaxResults = 1 << 20;
  if (const uint32_t count = ResultLayout(plan).count; count > kMaxResults) {
    return absl::InvalidArgumentError(
        absl::StrFormat("the metrics have %d bins in all; a run has at most %d", count, kMaxResults));
  }
  return absl::OkStatus();
}

absl::Status CheckShape(const Plan& plan, const BatchView& batch, std::span<const std::string> task_names) {
  if (batch.rows < 0) {
    return absl::InvalidArgumentError(absl::StrFormat("a batch of %d rows; the count cannot be negative", batch.rows));
  }
  if (batch.tasks.size() != plan.tasks.size() && (batch.rows > 0 || !batch.tasks.empty())) {
    return absl::InvalidArgumentError(
        absl::StrFormat("the batch has %d tasks and the run has %d; send every task, in the run's order",
                        batch.tasks.size(), plan.tasks.size()));
  }
  for (size_t task = 0; task < batch.tasks.size(); ++task) {
    const std::string fault = TaskFault(batch.tasks[task], batch.rows, plan.tasks[task]);
    if (!fault.empty()) return absl::InvalidArgumentError(absl::StrCat(TaskPlace(task, task_names), ": ", fault));
  }
  RECMETER_RETURN_IF_ERROR(CheckInputs(plan, batch));
  if (batch.example_ids) RECMETER_RETURN_IF_ERROR(CheckIntegers(*batch.example_ids, "example ids", batch.rows));
  return CheckKeys(plan, batch);
}

absl::Status CheckBatchRows(const Plan& plan, int64_t rows) {
  if (!plan.LimitsBatches() || rows <= plan.ReplayRows()) return absl::OkStatus();
  return absl::InvalidArgumentError(
      absl::StrFormat("a batch of %d rows; with a metric that is defined per batch, this run takes at most %d", rows,
                      plan.ReplayRows()));
}

absl::Status CheckEvaluationRoom(const Plan& plan, int64_t held_rows, int64_t rows) {
  if (rows < 0) {
    return absl::InvalidArgumentError(absl::StrFormat("room for %d rows; the count cannot be negative", rows));
  }
  if (rows <= plan.window_rows - held_rows) return absl::OkStatus();
  return absl::ResourceExhaustedError(absl::StrFormat(
      "the evaluation has %d rows, and %d more would pass its limit of %d", held_rows, rows, plan.window_rows));
}

absl::Status CheckSessionsCanBeCut(const Plan& plan, std::span<const BatchView> parts, bool is_piece,
                                   bool is_evaluation) {
  if (!is_piece && RowsOf(parts) <= plan.ReplayRows()) return absl::OkStatus();
  const auto could_be_torn = [&](const Accumulator& one) {
    if (HasSessions(one.recipe)) return !is_evaluation;  // An evaluation notices if one of these ids comes back.
    // The host keeps a retrieval task's batch whole, however large, and an evaluation's global ids too.
    if (!is_piece || (is_evaluation && (one.flags & kGlobalIds) != 0)) return false;
    return std::ranges::any_of(parts, [&](const BatchView& part) { return GetsCandidates(one, part); });
  };
  for (const InputPlan& input : plan.inputs) {
    const auto is_at_risk = [&](const Accumulator& one) {
      return could_be_torn(one) && &plan.inputs[one.input] == &input;
    };
    if (!input.session || std::ranges::none_of(plan.accumulators, is_at_risk)) continue;
    std::vector<uint64_t> ids;
    for (const BatchView& part : parts) {
      if (part.rows > 0) ListSessions(plan, part, *part.Input(input.name), ids);
    }
    std::ranges::sort(ids);
    if (const auto again = std::ranges::adjacent_find(ids); again != ids.end()) {
      return absl::InvalidArgumentError(
          absl::StrFormat("input %s: the rows of session %d lie apart in an update that is too large to take whole; "
                          "sort it by session, or send smaller updates",
                          Quote(input.name), static_cast<int64_t>(*again)));
    }
  }
  return absl::OkStatus();
}

absl::Status CheckQueriesCanBeCut(const Plan& plan, const BatchView& piece) {
  for (const Accumulator& one : plan.accumulators) {
    if ((one.flags & kJoinsBatches) != 0 || !GetsCandidates(one, piece)) continue;
    return absl::InvalidArgumentError(
        "the batch is a piece of an update that was too large to send whole, and session_ids=per_batch would cut its "
        "queries apart; send smaller updates, or raise buffer_bytes");
  }
  return absl::OkStatus();
}

absl::Status CheckSegments(const Plan& plan, const BatchView& batch, int64_t first_row) {
  std::array<uint64_t, kRowsAtOnce> values;
  std::set<std::pair<int32_t, int32_t>> checked;
  for (const Accumulator& one : plan.accumulators) {
    if (one.recipe != Recipe::kSegmentSums || !checked.emplace(one.input, one.count).second) continue;
    const std::string& name = plan.inputs[one.input].name;
    for (int64_t first = 0; first < batch.rows; first += kRowsAtOnce) {
      const int64_t count = std::min(kRowsAtOnce, batch.rows - first);
      ReadKeys(*batch.Input(name), first, count, values.data());
      for (int64_t i = 0; i < count; ++i) {
        if (values[i] < static_cast<uint64_t>(one.count)) continue;
        return absl::InvalidArgumentError(
            absl::StrFormat("input %s, row %d: segment %d; with num_groups=%d a segment is 0 to %d", Quote(name),
                            first_row + first + i, static_cast<int64_t>(values[i]), one.count, one.count - 1));
      }
    }
  }
  return absl::OkStatus();
}

absl::Status CheckRounding(const Plan& plan, const BatchView& batch, std::span<const std::string> task_names) {
  for (size_t task = 0; task < batch.tasks.size(); ++task) {
    if (!RoundingSpoilsErrors(plan.tasks[task], batch.tasks[task], std::min(batch.rows, kRowsAtOnce))) continue;
    return absl::InvalidArgumentError(
        absl::StrCat(TaskPlace(task, task_names),
                     ": the labels lie too far from 0 for float32 to hold their errors; subtract the same offset from "
                     "the predictions and the labels"));
  }
  return absl::OkStatus();
}

absl::Status CheckRows(const Plan& plan, const BatchView& batch, std::span<const std::string> task_names,
                       int64_t first_row) {
  absl::Status status;
  int64_t valid_rows = batch.rows;
  for (size_t task = 0; task < batch.tasks.size(); ++task) {
    const std::optional<InvalidRow> row = FindInvalidRow(plan.tasks[task], batch.tasks[task], valid_rows);
    if (!row.has_value()) continue;
    valid_rows = row->index;  // A later task may be at fault in an earlier row.
    status = absl::InvalidArgumentError(
        absl::StrFormat("%s, row %d: %s", TaskPlace(task, task_names), first_row + row->index, row->fault));
  }
  return status;
}

}  // namespace recmeter
