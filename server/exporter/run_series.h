#pragma once

#include "server/exporter/page.h"
#include "server/history/history.h"

namespace recmeter::server {

// What the run's snapshot cache and its history show now. It does not involve the worker.
void AddRunSeries(const Run& run, History& history, Page& page);

}  // namespace recmeter::server
