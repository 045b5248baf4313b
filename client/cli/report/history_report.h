#pragma once

// A run's history as a table, as CSV and as plots.

#include <string>
#include <string_view>

#include "client/cli/draw/plot.h"
#include "client/cli/report/reading.h"

namespace recmeter::client {

// One metric of one task, with a curve for `scope` or, if that is empty, for each. It is by step, or by rows if steps
// are missing or have started again. It shows the last `share` of that axis.
Plot CurvesOf(const Readings& history, const std::string& task, const std::string& metric, std::string_view scope = "",
              double share = 1);

// These show every value of a history that has points.
std::string HistoryText(const Readings& history);
std::string HistoryPlots(const Readings& history, Size terminal, const Appearance& appearance);

// Its first columns are there even without points. A spreadsheet runs nothing in it.
std::string HistoryCsv(const Readings& history);

}  // namespace recmeter::client
