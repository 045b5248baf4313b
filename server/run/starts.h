#pragma once

// Which run a start of a job reports to, and which run has the job's name.

#include <cstdint>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "server/run/run_keeper.h"

namespace recmeter::server {

// These four are as in proto/recmeter/v1/service.proto.
enum class Purpose : uint8_t { kEvaluate, kTrain, kResume };

struct CheckpointOrigin {
  std::string run_id;
  uint64_t attempt = 0;
  std::string writer_id;
};

struct StartRequest {
  std::string run;
  RunConfig config;
  std::string writer_id;
  Membership membership;
  Purpose purpose = Purpose::kTrain;
  std::string run_id;
  CheckpointOrigin origin;
  std::optional<Time> process_start;
  Tags tags;
};

struct Started {
  std::string run_id;
  uint64_t attempt = 0;
  uint64_t origin_attempt = 0;
  bool guest = false;
};

absl::StatusOr<Started> Start(StartRequest request, RunKeeper& keeper);

}  // namespace recmeter::server
