#pragma once

// What only the history has: spikes, and intervals by rank and slice.

#include <span>
#include <string>
#include <vector>

#include "client/cli/report/reading.h"
#include "recmeter/v1/service.pb.h"

namespace recmeter::client {

// By task, and then oldest first.
std::vector<SpikeReading> SpikesOf(const v1::GetHistoryResponse& history);

// A table to follow another. Empty if there are none.
std::string SpikesText(std::span<const SpikeReading> spikes);

// The points with each task's ranks and slices in its place, under names such as "click rank=3".
Readings PartsAsTasks(std::span<const v1::HistoryPoint> points);

}  // namespace recmeter::client
