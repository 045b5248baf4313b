#include "metrics/cpu/score_histogram.h"

#include <algorithm>
#include <utility>

namespace recmeter::cpu {

void ScoreHistogram::Add(TaskKind kind, std::span<const uint32_t> rank_keys, const Outcome* outcomes, bool rounded) {
  auto* buckets = buckets_.As<Bucket>();
  for (size_t i = 0; i < rank_keys.size(); ++i) {
    if (rank_keys[i] == kIgnoredKey) continue;
    const HistogramPlace place = PlaceInHistogram(kind, PredictionOfKey(rank_keys[i]), rounded);
    const Mass mass = MassOf(outcomes[i]);
    Bucket& bucket = buckets[place.bucket];
    bucket.positive += mass.positive;
    bucket.negative += mass.negative;
    bucket.marks |= place.mark;
    section_used_[place.bucket / kSectionBuckets] = true;
  }
}

HistogramSums ScoreHistogram::Sum() const {
  HistogramSums total{};
  for (size_t section = 0; section < section_used_.size(); ++section) {
    if (!section_used_[section]) continue;
    HistogramSums sums{};
    for (const Bucket& bucket : Section(section)) {
      sums = Stack(sums, BucketSums({bucket.positive, bucket.negative}, bucket.marks));
    }
    total = Stack(total, sums);
  }
  return total;
}

std::vector<SavedBucket> ScoreHistogram::Save() const {
  std::vector<SavedBucket> saved;
  for (size_t section = 0; section < section_used_.size(); ++section) {
    if (!section_used_[section]) continue;
    auto index = static_cast<uint32_t>(section * kSectionBuckets);
    for (const Bucket& bucket : Section(section)) {
      if (bucket.marks != 0) saved.push_back({index, bucket.marks, bucket.positive, bucket.negative});
      ++index;
    }
  }
  return saved;
}

void ScoreHistogram::Restore(std::span<const SavedBucket> saved) {
  Clear();
  for (const SavedBucket& bucket : saved) {
    buckets_.As<Bucket>()[bucket.bucket] = {bucket.positive, bucket.negative, bucket.marks};
    section_used_[bucket.bucket / kSectionBuckets] = true;
  }
}

void ScoreHistogram::Clear() {
  for (size_t section = 0; section < section_used_.size(); ++section) {
    if (std::exchange(section_used_[section], false)) std::fill_n(Section(section).data(), kSectionBuckets, Bucket{});
  }
}

}  // namespace recmeter::cpu
