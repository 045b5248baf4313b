#pragma once

// Checks that come before any change of state.

#include <span>
#include <string>

#include "absl/status/status.h"
#include "metrics/batch.h"
#include "metrics/plan.h"

namespace recmeter {

// Its sizes are within their limits.
absl::Status CheckPlan(const Plan& plan, std::span<const std::string> task_names = {});

// The batch has the plan's tasks, every column has `rows` values, and the keys and inputs are those that the plan
// needs. A batch of no rows may have no columns. Messages use `task_names` if given, and task numbers otherwise.
absl::Status CheckShape(const Plan& plan, const BatchView& batch, std::span<const std::string> task_names = {});

// A batch of so many rows, all its parts together, is not too large.
absl::Status CheckBatchRows(const Plan& plan, int64_t rows);

// An evaluation that has `held_rows` may take `rows` more. RESOURCE_EXHAUSTED if they would pass the plan's limit.
absl::Status CheckEvaluationRoom(const Plan& plan, int64_t held_rows, int64_t rows);

// If the batch is a piece of an update, or an engine will cut it, each session's rows lie together, so that no cut can
// tear one apart unnoticed. The parts have passed CheckShape.
absl::Status CheckSessionsCanBeCut(const Plan& plan, std::span<const BatchView> parts, bool is_piece,
                                   bool is_evaluation);

// For a piece of an update that has passed CheckShape: refuses a retrieval task's candidates, unless it joins batches.
absl::Status CheckQueriesCanBeCut(const Plan& plan, const BatchView& piece);

// Every segment of a batch that has passed CheckShape is in range. Its rows are numbered from `first_row`.
absl::Status CheckSegments(const Plan& plan, const BatchView& batch, int64_t first_row);

// Rounding to float32 leaves the errors of each regression task much as they are, by the batch's first rows. It has
// passed CheckShape.
absl::Status CheckRounding(const Plan& plan, const BatchView& batch, std::span<const std::string> task_names);

// Names the first invalid row of a batch that has passed CheckShape, numbering its rows from `first_row`.
absl::Status CheckRows(const Plan& plan, const BatchView& batch, std::span<const std::string> task_names,
                       int64_t first_row = 0);

}  // namespace recmeter
