#pragma once

// What a rank notes at a checkpoint. Jobs store the text, so later releases must read it.

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace recmeter::client {

struct CheckpointToken {
  static absl::StatusOr<CheckpointToken> Parse(std::string_view text);

  std::string Text() const;

  // What the daemon calls the checkpoint. One from before any step comes before step 0.
  int64_t checkpoint_step() const { return step.value_or(-1); }

  std::string run_id;
  uint64_t attempt = 0;
  std::optional<int64_t> step;
  uint32_t rank = 0;
  int64_t submitted_rows = 0;
};

}  // namespace recmeter::client
