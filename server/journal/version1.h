#pragma once

// A log of version 1 has no manifest. Its files stay as they are, and it becomes one of version 2 with the first record
// that has one.

#include <cstdint>
#include <vector>

#include "absl/status/statusor.h"
#include "server/journal/journal.h"

namespace recmeter::server {

// Those of the segments from `first` on, without the newest, which the journal's timeline has already. Few are read, so
// one may be taken to hold entries that it does not.
absl::StatusOr<std::vector<Stretch>> StretchesOfVersion1(const Journal& journal, uint64_t first);

}  // namespace recmeter::server
