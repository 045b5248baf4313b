#pragma once

// Paired differences, of two tasks or of two runs' evaluations.

#include <string>
#include <vector>

#include "recmeter/v1/analysis.pb.h"

namespace recmeter::client {

// `subject` is such as `run "ab"`, and `scope` such as " in the window".
std::string ComparisonText(const std::string& subject, const std::string& scope, const std::string& task_a,
                           const std::string& task_b, const v1::CompareTasksResponse& comparison);
std::string ComparisonJson(const std::string& run, const std::string& task_a, const std::string& task_b,
                           const v1::CompareTasksResponse& comparison);

std::string JoinText(const std::string& run_a, const std::string& run_b, const v1::CompareEvaluationsResponse& join);
std::string JoinJson(const std::string& run_a, const std::string& run_b, const v1::CompareEvaluationsResponse& join);

// Why the join is not of all the rows that both jobs were meant to score for `task`. Empty if it is.
std::string JoinGaps(const v1::CompareEvaluationsResponse& join, const std::string& task);
// The same for every task, and the tasks that only one side has, as lines such as "left out: 1 id only in A (7)".
std::vector<std::string> JoinNotes(const v1::CompareEvaluationsResponse& join);
// Such as `1 task only in A ("buy")`, for each side that has any.
std::vector<std::string> UnmatchedTasks(const v1::CompareEvaluationsResponse& join);

}  // namespace recmeter::client
