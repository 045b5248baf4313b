#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "metrics/batch.h"
#include "metrics/cpu/budget.h"
#include "metrics/cpu/pages.h"
#include "metrics/cpu/ring.h"
#include "metrics/histogram.h"
#include "metrics/lifetime_state.h"

namespace recmeter::cpu {

// The lifetime histogram of one task. Real scores fall in a small part of it, and no other part is ever touched
// or charged.
class ScoreHistogram {
 public:
  // Must be met before any other call.
  Need Memory() { return NeedFor<Table>(table_, 1); }

  // RESOURCE_EXHAUSTED unless the budget covers what those rows add to the histograms of the plan's tasks, which Add
  // would charge even past it. If the budget is tight, it steps aside to pass over the rows.
  static absl::Status CheckRoom(const Plan& plan, std::span<const BatchView> parts, int threads,
                                absl::FunctionRef<const ScoreHistogram*(int64_t task)> histogram_of);

  // Adds up to kBlockRows rows. Skips those of kIgnoredKey.
  void Add(TaskKind kind, RingColumns rows, int64_t count, bool rounded);

  // Visits only the sections that have changed since the last time.
  HistogramSums Sum();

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
  static constexpr size_t kSections = kHistogramBuckets / kSectionBuckets;

  struct Table {
    std::array<Bucket, kHistogramBuckets> buckets;
    std::array<HistogramSums, kSections> section_sums;
  };

  static constexpr int64_t kSectionBytes = sizeof(Table) / kSections;

  enum class SectionState : uint8_t { kUntouched, kEmpty, kChanged, kSummed };

  int64_t GrowthBytes(const Plan& plan, int64_t task, std::span<const BatchView> parts) const;
  void NoteChange(uint32_t bucket);

  std::span<Bucket> Section(size_t section) const {
    return std::span(table_.As<Table>()->buckets).subspan(section * kSectionBuckets, kSectionBuckets);
  }

  Pages table_{Pages::Use::kOnDemand};
  Charge charge_;
  std::array<SectionState, kSections> states_{};
};

}  // namespace recmeter::cpu
