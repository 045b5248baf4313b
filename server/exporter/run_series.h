#pragma once

#include "server/exporter/page.h"
#include "server/run/run.h"

namespace recmeter::server {

// What the run's snapshot cache shows now. It does not involve the worker.
void AddRunSeries(const Run& run, Page& page);

}  // namespace recmeter::server
