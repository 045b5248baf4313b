#pragma once

// The stored form of a histogram, which is most of a lifetime state.
//
// A bucket is four LEB128 numbers: its number less the previous one's, its marks XOR 2^24 - 1, and twice its positive
// and its negative mass. A mass that is not whole is 1 and then a float64. In version 1, a bucket is its number and its
// marks in 4 bytes each, and both masses as float64.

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
