#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "metrics/batch.h"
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

  // They are charged once they are touched, even past the budget.
  int64_t UsedBytes() const { return charge_.bytes(); }

  // What adding those rows would charge, and the most that any so many can.
  int64_t GrowthBytes(const TaskPlan& plan, const TaskColumnsView& columns, int64_t rows) const;
  static int64_t MostGrowthBytes(int64_t rows);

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

  void NoteChange(uint32_t bucket);

  std::span<Bucket> Section(size_t section) const {
    return std::span(table_.As<Table>()->buckets).subspan(section * kSectionBuckets, kSectionBuckets);
  }

  Pages table_{Pages::Use::kOnDemand};
  Charge charge_;
  std::array<SectionState, kSections> states_{};
};

}  // namespace recmeter::cpu
