#pragma once

// The command line of `explain`.

#include <optional>
#include <string>
#include <vector>

#include "absl/strings/str_split.h"
#include "client/cli/commands/run_flags.h"

namespace recmeter::client {

inline void AddStepRange(CLI::App& app, const std::string& name, std::optional<v1::StepRange>& range,
                         const std::string& help) {
  const auto parse = [&range](const std::string& text) {
    const std::vector<std::string> ends = absl::StrSplit(absl::StrReplaceAll(text, {{"_", ""}}), ':');
    int64_t first = 0;
    int64_t last = 0;
    if (ends.size() > 2 || !absl::SimpleAtoi(ends.front(), &first) || !absl::SimpleAtoi(ends.back(), &last))
      return false;
    range.emplace().set_first(first);
    range->set_last(last);
    return first <= last;
  };
  AddParsed(app, name, help, "a first and a last step, such as 500:520", parse)->type_name("FIRST:LAST");
}

inline void AddExplain(CLI::App& app, Action& chosen) {
  const auto [explain, arguments] =
      AddCommand(app, "explain", Explain, "Say which ranks and slices moved a run's NE or calibration",
                 "Example:\n  recmeter explain dlrm-42 --steps 500:520", chosen);
  AddRun(explain, arguments.run);
  AddStepRange(explain, "--steps", arguments.steps, "The steps to explain (each task's worst spike)");
  AddStepRange(explain, "--baseline", arguments.baseline_steps, "The steps to compare them with (those just before)");
  AddRepeated(explain, "--task", "NAME", arguments.tasks, "Only this task; may be repeated (all)");
  AddJson(explain, arguments.json);
  AddServer(explain, arguments.connection);
}

}  // namespace recmeter::client
