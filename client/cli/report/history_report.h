#pragma once

// A run's history as a table, as CSV and as plots.

#include <span>
#include <string>
#include <string_view>

#include "client/cli/draw/plot.h"
#include "client/cli/report/reading.h"

namespace recmeter::client {

// One metric of one task in some scopes, over the last `share` of the run, with the task's spikes flagged.
Plot CurvesOf(const Readings& history, std::span<const TaskSpike> spikes, const std::string& task,
              const std::string& metric, const std::vector<std::string_view>& scopes, double share = 1);

// These show every value of a history that has points.
std::string HistoryText(const Readings& history);
std::string HistoryPlots(const Readings& history, std::span<const TaskSpike> spikes, Size terminal,
                         const Appearance& appearance);

// Its first columns are there even without points. A spreadsheet runs nothing in it.
std::string HistoryCsv(const Readings& history);

// A table to follow another. Empty if there are none.
std::string SpikesText(std::span<const TaskSpike> spikes);

// The points with each task's ranks and slices in its place, under names such as "click rank=3".
Readings PartsAsTasks(std::span<const v1::HistoryPoint> points);

}  // namespace recmeter::client
