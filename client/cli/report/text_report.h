#pragma once

// Results as people read them.

#include <string>
#include <string_view>

#include "client/cli/report/reading.h"

namespace recmeter::client {

// Six decimals, a count, or in short why there is no value.
std::string ValueText(const v1::MetricValue& value);

// The rows that count for no metric: invalid, dropped and refused ones. It says so too when there are none.
std::string LossesText(const v1::Snapshot& snapshot);

// Such as `run "k", evaluation "valid" at step 500 (attempt 1, ordinal 4)`.
std::string EvaluationTitle(const std::string& run, const v1::Snapshot& result);

// How a cure names a setting: as the daemon does, which suits a job's code, or as a flag of `eval` and `send`.
enum class Spelling { kArguments, kFlags };

// A line for each fault of the input that leaves a task's values undefined. Empty if there is none.
std::string FaultsText(const v1::Snapshot& snapshot, Spelling spelling);

// `subject` opens the first line, as in `run "k"`.
std::string SnapshotText(const v1::Snapshot& snapshot, std::string_view subject,
                         Spelling spelling = Spelling::kArguments);

// Names the run's sealed evaluations and how to read them. Empty if it has none.
std::string EvaluationsText(const v1::RunInfo& run);

}  // namespace recmeter::client
