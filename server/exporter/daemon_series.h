#pragma once

// The daemon's own series.

#include "server/exporter/page.h"
#include "server/exporter/sampler.h"
#include "server/run/registry.h"

namespace recmeter::server {

// `unauthorized` has the calls and scrapes that were turned down for their token.
void AddTrafficSeries(const DaemonCounters& counters, const ErrorCounts& unauthorized, Page& page);

void AddRuntimeSeries(const Registry& registry, const Sampler& sampler, Page& page);

void AddDiskSeries(DataFolder& folder, const DaemonCounters& counters, Page& page);

void AddProcessSeries(Page& page);

}  // namespace recmeter::server
