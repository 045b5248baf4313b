#pragma once

// What the flags of `eval` and `send` ask of each task, and the inputs that follow from it.

#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "client/files/column_roles.h"
#include "recmeter/v1/analysis.pb.h"
#include "recmeter/v1/run.pb.h"

namespace recmeter::client {

// Each map is by the NormalName of a task. The entry without a name serves every task that has none.
struct TaskChoices {
  // Takes one value of --metrics: selections between commas, where "TASK=" gives those from there on to one task.
  void AddMetrics(const std::string& text);

  // For an evaluation: has the ids of each session metric that does not say otherwise hold for the whole file.
  void SelectGlobalSessions(std::span<const v1::MetricInfo> catalogue);

  // Changes what the flags say, and leaves the rest.
  void ApplyTo(v1::TaskConfig& task) const;

  // An error if a flag serves no task of `config`, or one of its tasks lacks classes.
  absl::Status Check(const v1::RunConfig& config) const;

  // The inputs that a new run will have. The file is read before the run is made, so that a bad one makes none.
  std::vector<InputChoice> Inputs(std::span<const v1::MetricInfo> catalogue) const;

  std::map<std::string, v1::TaskKind> kinds;
  std::map<std::string, uint32_t> classes;
  std::map<std::string, std::vector<std::string>> metrics;
  // Each has tasks, between commas, that share a daemon.
  std::vector<std::string> together;
  // Columns and their crosses, such as "country*device".
  std::vector<std::string> segment_by;
  // Whether the daemon puts every session together, however its rows arrive.
  bool global_sessions = false;
};

std::vector<std::string> TaskNames(const v1::RunConfig& config);
std::vector<InputChoice> InputsOf(const v1::RunInfo& run);

}  // namespace recmeter::client
