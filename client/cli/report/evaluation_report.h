#pragma once

// A run's evaluations by step.

#include <map>
#include <span>
#include <string>

#include "client/cli/draw/plot.h"
#include "client/cli/report/reading.h"
#include "recmeter/v1/snapshot.pb.h"

namespace recmeter::client {

// By name. None of the lists is empty.
using EvaluationSeries = std::map<std::string, Readings>;

// `results` are as ListEvaluations gives them.
EvaluationSeries SeriesOf(std::span<const v1::Snapshot> results);

// A line for each name, by step. If no evaluation has one, they are numbered instead.
Plot EvaluationCurves(const EvaluationSeries& series, const std::string& task, const std::string& metric);

std::string EvaluationTable(const EvaluationSeries& series);
std::string EvaluationPlots(const EvaluationSeries& series, Size terminal, const Appearance& appearance);

}  // namespace recmeter::client
