#pragma once

// The catalogue, curves and comparisons as people read them.

#include <span>
#include <string>

#include "client/cli/draw/line.h"
#include "recmeter/v1/analysis.pb.h"

namespace recmeter::client {

std::string CatalogueText(std::span<const v1::MetricInfo> catalogue);

// Three plots for each task.
std::string CurvesPlots(std::span<const v1::GetCurvesResponse> tasks, Size terminal, const Appearance& appearance);

std::string ComparisonText(const std::string& run, const std::string& task_a, const std::string& task_b,
                           const v1::CompareTasksResponse& comparison);

}  // namespace recmeter::client
