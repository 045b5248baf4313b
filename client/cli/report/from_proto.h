#pragma once

// The protocol's messages as plain values.

#include <span>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "client/cli/report/reading.h"
#include "recmeter/v1/service.pb.h"

namespace recmeter::client {

// One daemon's runs, or why it gave none.
struct Listing {
  std::string server;
  absl::Status status;
  std::vector<v1::RunInfo> runs;
};

// A run of a Listing, and that listing's `server`.
struct ServedRun {
  const v1::RunInfo* run = nullptr;
  const std::string* server = nullptr;
};

// Such as "cpu" or "gpu:0".
std::string BackendName(const v1::RunInfo& run);

absl::Duration FromProto(const google::protobuf::Duration& duration);
Value FromProto(const v1::MetricValue& value, const char* scope);
std::vector<RankReading> FromProto(const google::protobuf::RepeatedPtrField<v1::RankState>& ranks);
TaskReading FromProto(const v1::TaskSnapshot& task);
Reading FromProto(const v1::Snapshot& snapshot);
Reading FromProto(const v1::HistoryPoint& point);
Readings FromProto(std::span<const v1::HistoryPoint> points);

}  // namespace recmeter::client
