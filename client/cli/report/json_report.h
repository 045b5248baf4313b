#pragma once

// Snapshots and histories as programs read them.

#include <cstdint>
#include <span>
#include <string>

#include "client/cli/report/reading.h"

namespace recmeter::client {

// With `run`, it also lists the run's sealed evaluations.
std::string SnapshotJson(const v1::Snapshot& snapshot, const v1::RunInfo* run = nullptr);

// What `send` delivered, and the counts of the run afterwards.
std::string DeliveryJson(int64_t sent_rows, const v1::Snapshot& snapshot);

std::string HistoryJson(const v1::RunInfo& run, std::span<const v1::HistoryPoint> points,
                        std::span<const v1::Snapshot> evaluations, std::span<const TaskSpike> spikes);

}  // namespace recmeter::client
