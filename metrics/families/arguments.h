#pragma once

// Reading a selection such as "precision:threshold=0.75" or "ndcg@10".

#include <map>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "metrics/metric.h"
#include "metrics/plan.h"

namespace recmeter {

struct Choice {
  std::string name;
  std::map<std::string, std::string> arguments;
  bool has_at = false;  // Its argument k was written as in "ndcg@10".
};

absl::StatusOr<Choice> ParseChoice(const std::string& text);

// The metric's arguments, each with its default if it has one.
std::vector<std::pair<std::string, std::optional<std::string>>> ArgumentsOf(const Metric& metric);

// An accumulator whose input is still known by name.
struct Requirement {
  Accumulator accumulator;
  InputPlan input;  // Without a name if there is none.

  auto operator<=>(const Requirement&) const = default;
};

// Takes the arguments that `metric` has from `choice`, and disregards the others.
absl::StatusOr<Requirement> ApplyArguments(const Metric& metric, const Choice& choice);

}  // namespace recmeter
