#pragma once

// Intervals and spikes as the store's blobs. The parts, which are most of the bytes, have a blob of their own.
//
// Both are fields as in server/storage/fields.h. Within them, sums are raw: a CellSums, then a byte that is 1 if a
// Census and InvalidRows follow. A task's parts lie end to end: the column (4 bytes, -1 for ranks), the count of ranks
// (4), the first rank or the value (8), and the sums.

#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "server/model/interval.h"

namespace recmeter::server {

struct StoredSums {
  std::string sums;
  std::string parts;  // It may be left empty for decoding.
};

StoredSums EncodeSums(const Interval& interval);
StoredSums EncodeSums(const Spike& spike);

// DATA_LOSS if they are malformed.
absl::StatusOr<Interval> DecodeInterval(const StoredSums& stored);
absl::StatusOr<Spike> DecodeSpike(const StoredSums& stored);

}  // namespace recmeter::server
