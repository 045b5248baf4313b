#pragma once

// Copies what a run needs of one file of its log to smaller ones. For the worker only.

#include <cstdint>
#include <vector>

#include "absl/status/statusor.h"
#include "server/journal/holdings.h"
#include "server/journal/journal.h"
#include "server/worker/runtime.h"

namespace recmeter::server {

struct Extraction {
  size_t stretch = 0;  // Neither the newest segment nor one that an open evaluation needs.
  Claims claims;
  bool keeps_lifetime = false;  // Even if no window begins there yet.
  int64_t least_saved_bytes = 0;
};

// Returns the stretches that can take the place of that one, whose extracts are synced, or none if they would save too
// little. They hold no evaluation's rows. The log is unchanged until a manifest names them.
absl::StatusOr<std::vector<Stretch>> Extract(Journal& journal, const Extraction& extraction, const Plan& plan,
                                             Runtime& runtime);

}  // namespace recmeter::server
