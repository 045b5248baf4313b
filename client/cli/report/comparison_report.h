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

// Why the join is not of all the rows that both jobs were meant to score, a cause in each string. With a `task`, that
// is as far as it concerns that one.
std::vector<std::string> JoinGaps(const v1::CompareEvaluationsResponse& join, const std::string* task = nullptr);

}  // namespace recmeter::client
