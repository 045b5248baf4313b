#pragma once

// The score histogram behind lifetime AUC.

#include <cstdint>

#include "metrics/host_device.h"
#include "metrics/pairs.h"
#include "metrics/row.h"

namespace recmeter {

// A bucket is the leading 20 bits of a float32, which give each float16 and bfloat16 value a bucket of its own.
inline constexpr int kTrailingBits = 12;
inline constexpr uint32_t kHistogramBuckets = 1U << (32 - kTrailingBits);

struct HistogramPlace {
  // Buckets are in the order of their scores.
  uint32_t bucket;
  // The score's trailing bits, and above them their complement. A bucket keeps the OR of its rows' marks, so it holds
  // distinct scores exactly if some bit is set in both halves.
  uint32_t mark;
};

// A prediction that may have been `rounded` stands for several scores by itself.
RECMETER_HOST_DEVICE inline HistogramPlace PlaceInHistogram(TaskKind kind, float prediction, bool rounded) {
  uint32_t key = RankKey(prediction);
  if (kind == TaskKind::kProbability) {
    // The buckets above 0.5 are those of 1 - p.
    key = prediction > 0.5F ? ~Mirrored(FloatBits(prediction)) : key & ~kSignBit;
  }
  constexpr uint32_t kMask = (1U << kTrailingBits) - 1;
  const uint32_t either = rounded ? kMask : 0;
  return {key >> kTrailingBits, ((key & kMask) | either) | (((~key & kMask) | either) << kTrailingBits)};
}

// Describes some buckets, taking the scores within each as tied.
struct HistogramSums {
  PairSums pairs;
  // The most by which `pairs.ordered` can be off for that reason.
  double uncertain;
};

RECMETER_HOST_DEVICE inline HistogramSums BucketSums(Mass mass, uint32_t marks) {
  const PairSums pairs = TiedPairs(mass);
  return {pairs, (marks & (marks >> kTrailingBits)) != 0 ? pairs.ordered : 0.0};
}

RECMETER_HOST_DEVICE inline HistogramSums Stack(const HistogramSums& lower, const HistogramSums& higher) {
  return {Stack(lower.pairs, higher.pairs), lower.uncertain + higher.uncertain};
}

}  // namespace recmeter
