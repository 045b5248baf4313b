#pragma once

// The argument of the kernel in gather.cu.

#include <cstdint>

namespace recmeter::client {

// A strided table on the GPU, which is to lie row after row in a record.
struct GatherArray {
  uint64_t source;
  int64_t target;  // From the start of the record.
  int64_t elements;
  int64_t row_elements;
  int64_t row_stride_bytes;
  int64_t element_stride_bytes;
  int64_t element_bytes;
};

// Launches on different streams may overlap, so each stream has a counter.
inline constexpr uint32_t kGatherCounters = 1024;
inline constexpr int kGatherArrays = 64;  // A launch takes at most 4 KiB of arguments.
inline constexpr int kGatherThreads = 256;

struct GatherArguments {
  uint64_t record;
  uint32_t counter;
  uint32_t lands;  // Whether this launch is the record's last.
  GatherArray arrays[kGatherArrays];
};

}  // namespace recmeter::client
