#include "metrics/cpu/score_histogram.h"

#include <algorithm>
#include <atomic>
#include <utility>

#include "absl/strings/str_cat.h"
#include "metrics/cpu/convert_rows.h"
#include "metrics/cpu/parallel.h"
#include "metrics/cpu/vector_math.h"
#include "metrics/sharing.h"

namespace recmeter::cpu {
namespace {

RECMETER_VECTOR_LOOP void FindPlaces(TaskKind kind, const uint32_t* rank_keys, int64_t count, bool rounded,
                                     HistogramPlace* __restrict places) {
  for (int64_t i = 0; i < count; ++i) places[i] = PlaceInHistogram(kind, PredictionOfKey(rank_keys[i]), rounded);
}

}  // namespace

inline void ScoreHistogram::NoteChange(uint32_t bucket) {
  if (std::exchange(states_[bucket / kSectionBuckets], SectionState::kChanged) != SectionState::kUntouched) return;
  charge_.Force(charge_.bytes() + kSectionBytes);
}

int64_t ScoreHistogram::GrowthBytes(const Plan& plan, int64_t task, std::span<const BatchView> parts) const {
  const TaskPlan& own = plan.tasks[task];
  std::array<SectionState, kSections> states = states_;
  std::array<HistogramPlace, kBlockRows> places;
  int64_t bytes = 0;
  for (const BatchView& part : parts) {
    if (part.rows == 0) continue;
    ForEachConvertedBlock(own, part.tasks[task], part.rows, [&](RingColumns block, int64_t count) {
      FindPlaces(own.kind, block.rank_keys, count, /*rounded=*/false, places.data());
      for (int64_t i = 0; i < count; ++i) {
        if (block.rank_keys[i] == kIgnoredKey) continue;
        SectionState& state = states[places[i].bucket / kSectionBuckets];
        if (std::exchange(state, SectionState::kChanged) == SectionState::kUntouched) bytes += kSectionBytes;
      }
    });
  }
  return bytes;
}

absl::Status ScoreHistogram::CheckRoom(const Plan& plan, std::span<const BatchView> parts, int threads,
                                       absl::FunctionRef<const ScoreHistogram*(int64_t task)> histogram_of) {
  const int64_t rows = RowsOf(parts);
  const int64_t tasks = std::ssize(plan.tasks);
  if (std::min<int64_t>(rows, kSections) * tasks * kSectionBytes <= UnpromisedBytes()) return absl::OkStatus();
  std::atomic<int64_t> bytes = 0;
  Aside([&] {
    ParallelFor(tasks, ThreadsFor(rows * tasks, threads), [&](int64_t task) {
      if (plan.tasks[task].auc) bytes += histogram_of(task)->GrowthBytes(plan, task, parts);
    });
  });
  const int64_t free_bytes = UnpromisedBytes();
  if (bytes <= free_bytes) return absl::OkStatus();
  return absl::ResourceExhaustedError(
      absl::StrCat("the lifetime histograms cannot grow: ", Shortage(bytes, free_bytes).message()));
}

void ScoreHistogram::Add(TaskKind kind, RingColumns rows, int64_t count, bool rounded) {
  std::array<HistogramPlace, kBlockRows> places;
  FindPlaces(kind, rows.rank_keys, count, rounded, places.data());
  Bucket* buckets = table_.As<Table>()->buckets.data();
  for (int64_t i = 0; i < count; ++i) {
    // Between batches, other tasks and reads push the table out of the cache.
    constexpr int64_t kRowsAhead = 16;
    if (i + kRowsAhead < count) __builtin_prefetch(buckets + places[i + kRowsAhead].bucket, /*for writing*/ 1);
    if (rows.rank_keys[i] == kIgnoredKey) continue;
    const HistogramPlace place = places[i];
    const Mass mass = MassOf(rows.outcomes[i]);
    Bucket& bucket = buckets[place.bucket];
    bucket.positive += mass.positive;
    bucket.negative += mass.negative;
    bucket.marks |= place.mark;
    NoteChange(place.bucket);
  }
}

HistogramSums ScoreHistogram::Sum() {
  HistogramSums total{};
  for (size_t section = 0; section < kSections; ++section) {
    if (states_[section] <= SectionState::kEmpty) continue;
    HistogramSums& kept = table_.As<Table>()->section_sums[section];
    if (std::exchange(states_[section], SectionState::kSummed) == SectionState::kChanged) {
      HistogramSums sums{};
      for (const Bucket& bucket : Section(section)) {
        sums = Stack(sums, BucketSums({bucket.positive, bucket.negative}, bucket.marks));
      }
      kept = sums;
    }
    total = Stack(total, kept);
  }
  return total;
}

std::vector<SavedBucket> ScoreHistogram::Save() const {
  std::vector<SavedBucket> saved;
  for (size_t section = 0; section < kSections; ++section) {
    if (states_[section] <= SectionState::kEmpty) continue;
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
    table_.As<Table>()->buckets[bucket.bucket] = {bucket.positive, bucket.negative, bucket.marks};
    NoteChange(bucket.bucket);
  }
}

void ScoreHistogram::Clear() {
  for (size_t section = 0; section < kSections; ++section) {
    if (states_[section] <= SectionState::kEmpty) continue;
    states_[section] = SectionState::kEmpty;
    std::ranges::fill(Section(section), Bucket{});
  }
}

}  // namespace recmeter::cpu
