#pragma once

// Results as programs read them: one line of ASCII JSON, each double in the fewest digits that give it back.

#include <cstdint>
#include <span>
#include <string>

#include "client/cli/report/from_proto.h"
#include "client/cli/report/side_by_side.h"

namespace recmeter::client {

// With `run`, it also lists the run's sealed evaluations.
std::string SnapshotJson(const v1::Snapshot& snapshot, const v1::RunInfo* run = nullptr);

// What `send` delivered, and the counts of the run afterwards.
std::string DeliveryJson(int64_t sent_rows, const v1::Snapshot& snapshot);

// The runs in the order given, and which of the `listings` failed.
std::string RunsJson(std::span<const ServedRun> listed, std::span<const Listing> listings);

std::string HistoryJson(const v1::RunInfo& run, std::span<const v1::HistoryPoint> points,
                        std::span<const v1::Snapshot> evaluations, std::span<const SpikeReading> spikes);

std::string CatalogueJson(std::span<const v1::MetricInfo> catalogue);

std::string CurvesJson(const std::string& run, std::span<const v1::GetCurvesResponse> tasks);

std::string ComparisonJson(const std::string& run, const std::string& task_a, const std::string& task_b,
                           const v1::CompareTasksResponse& comparison);

std::string JoinJson(const std::string& run_a, const std::string& run_b, const v1::CompareEvaluationsResponse& join);

std::string SideBySideJson(const std::string& run_a, const std::string& run_b, const SideBySide& both);

}  // namespace recmeter::client
