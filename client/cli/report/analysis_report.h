#pragma once

// What `metrics` and `curves` print.

#include <span>
#include <string>

#include "client/cli/draw/line.h"
#include "recmeter/v1/analysis.pb.h"

namespace recmeter::client {

std::string CatalogueText(std::span<const v1::MetricInfo> catalogue);
std::string CatalogueJson(std::span<const v1::MetricInfo> catalogue);

// Three plots for each task. `scope` is such as " in the window".
std::string CurvesPlots(std::span<const v1::GetCurvesResponse> tasks, const std::string& scope, Size terminal,
                        const Appearance& appearance);
std::string CurvesJson(const std::string& run, std::span<const v1::GetCurvesResponse> tasks);

}  // namespace recmeter::client
