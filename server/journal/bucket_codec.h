#pragma once

// The stored form of a histogram, which is most of a lifetime state. docs/storage.md gives it.

#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "metrics/lifetime_state.h"

namespace recmeter::server {

// It keeps every bit.
std::string EncodeBuckets(const std::vector<SavedBucket>& buckets);

absl::StatusOr<std::vector<SavedBucket>> DecodeBuckets(std::string_view bytes);
absl::StatusOr<std::vector<SavedBucket>> DecodeVersion1Buckets(std::string_view bytes);

}  // namespace recmeter::server
