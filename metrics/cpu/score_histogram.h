#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "metrics/cpu/pages.h"
#include "metrics/histogram.h"
#include "metrics/lifetime_state.h"

namespace recmeter::cpu {

// The lifetime histogram of one task. Real scores fall in a small part of it, and no other part is ever touched.
class ScoreHistogram {
 public:
  // Must be met before any other call.
  Need Memory() { return NeedFor<Bucket>(buckets_, kHistogramBuckets); }

  // Skips the rows of kIgnoredKey.
  void Add(TaskKind kind, std::span<const uint32_t> rank_keys, const Outcome* outcomes, bool rounded);

  HistogramSums Sum() const;

  std::vector<SavedBucket> Save() const;

  // Replaces all its buckets.
  void Restore(std::span<const SavedBucket> saved);

  void Clear();

 private:
  struct Bucket {
    double positive;
    double negative;
    uint32_t marks;
  };

  static constexpr size_t kSectionBuckets = 256;

  std::span<Bucket> Section(size_t section) const {
    return {buckets_.As<Bucket>() + section * kSectionBuckets, kSectionBuckets};
  }

  Pages buckets_{Pages::Use::kSparse};
  std::array<bool, kHistogramBuckets / kSectionBuckets> section_used_{};
};

}  // namespace recmeter::cpu
