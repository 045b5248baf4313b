// Keys compare unpredictably, so searches and merges count keys by the vector, and seldom branch on one.

#include "metrics/cpu/mass_list.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>
#include <numeric>

#include "metrics/cpu/parallel.h"
#include "metrics/cpu/vector_math.h"

#ifdef __SSE2__
#include <emmintrin.h>
#endif

namespace recmeter::cpu {
namespace {

constexpr int32_t kBelowAll = std::numeric_limits<int32_t>::min();
constexpr int32_t kAboveAll = std::numeric_limits<int32_t>::max();
constexpr int64_t kSampleSteps = MassList::kSampleSteps;

// How many of 8 or 16 sorted keys are not above `key`.
template <int kCount>
int64_t CountUpTo(const int32_t* keys, int32_t key) {
#ifdef __SSE2__
  const auto above = [&](int first) {
    const auto* four = reinterpret_cast<const __m128i*>(keys + first);
    return _mm_packs_epi32(_mm_cmpgt_epi32(_mm_loadu_si128(four), _mm_set1_epi32(key)),
                           _mm_cmpgt_epi32(_mm_loadu_si128(four + 1), _mm_set1_epi32(key)));
  };
  const int bits = _mm_movemask_epi8(_mm_packs_epi16(above(0), above(kCount - 8)));
  return std::countr_zero(static_cast<uint32_t>(bits) | 1U << kCount);
#else
  return std::count_if(keys, keys + kCount, [&](int32_t other) { return other <= key; });
#endif
}

// The place of the first key above `key`, which is not before `from`. There are at least 16, and the last is above it.
int64_t FirstAbove(std::span<const int32_t> keys, int64_t from, int32_t key) {
  const int64_t size = std::ssize(keys);
  for (;; ++from) {
    from = std::min(from, size - 16);
    if (const int64_t count = CountUpTo<16>(keys.data() + from, key); count < 16) [[likely]] {
      return from + count;
    }
    from += 15;
    int64_t stride = 64;
    for (; from + stride < size && keys[from + stride] <= key; stride *= 2) from += stride;
    for (stride /= 2; stride >= 64; stride /= 2)
      from += from + stride < size && keys[from + stride] <= key ? stride : 0;
  }
}

// Twice what SumPairsAbove gives for the `count` steps after `before`. A search has three stages, or two if it does not
// go through the samples. Each fetches what the next will read some turns later, so that cache misses overlap.
template <bool kBySamples>
RECMETER_VECTOR_LOOP double SumSomePairs(Steps before, int64_t count, MassList lower) {
  constexpr int64_t kLag = 16;
  const int64_t steps = MassList::StepsFor(lower.size);
  const std::span<const int32_t> searched(kBySamples ? lower.samples : lower.steps.keys,
                                          kBySamples ? steps / kSampleSteps : steps);
  const Steps sought = before.From(1);
  const auto [keys, masses] = lower.steps;
  std::array<int64_t, 4 * kLag> places{};
  // Of the last key that is not above the one sought.
  const auto place = [&](int64_t i) -> int64_t& { return places[static_cast<size_t>(i) % places.size()]; };
  const auto exists = [&](int64_t i) { return static_cast<uint64_t>(i) < static_cast<uint64_t>(count); };
  RunningSum sum;
  int64_t from = 0;
  for (int64_t turn = 0; turn < count + 2 * kLag; ++turn) {
    if (turn < count) {
      from = FirstAbove(searched, from, sought.keys[turn]);
      place(turn) = (from - 1) * (kBySamples ? kSampleSteps : 1);
      if (kBySamples) __builtin_prefetch(keys + place(turn));
    }
    if (const int64_t i = turn - kLag; kBySamples && exists(i)) {
      place(i) += CountUpTo<kSampleSteps>(keys + place(i), sought.keys[i]) - 1;
      __builtin_prefetch(masses + place(i) - 1);
      __builtin_prefetch(masses + place(i));
    }
    if (const int64_t i = turn - 2 * kLag; i >= 0) {
      const int64_t below = place(i) - int{keys[place(i)] == sought.keys[i]};
      sum.Add((sought.masses[i] - before.masses[i]) * (masses[below] + masses[place(i)]));
    }
  }
  return sum.Add(0);
}

// A merge copies this many steps at a time, and so may write as many beyond its end.
constexpr int64_t kCopiedSteps = 8;

// Merges the keys below `end_key`. Returns how many it has written.
RECMETER_VECTOR_LOOP int64_t MergeSome(Steps longer, Steps shorter, int32_t end_key, double negligible, Steps out) {
  const int32_t* const first = out.keys;
  // Copies the keys of `longer` up to `key`.
  const auto copy_up_to = [&](int32_t key, double added) {
    for (int64_t count = kCopiedSteps; count == kCopiedSteps;) {
      count = CountUpTo<kCopiedSteps>(longer.keys, key);
      std::memcpy(out.keys, longer.keys, kCopiedSteps * sizeof(int32_t));
      for (int64_t i = 0; i < kCopiedSteps; i += 4) {
        using Four = double __attribute__((vector_size(32)));
        Four masses;
        std::memcpy(&masses, longer.masses + i, sizeof(masses));
        masses += added;
        std::memcpy(out.masses + i, &masses, sizeof(masses));
      }
      longer = longer.From(count);
      out = out.From(count);
    }
  };
  // What the keys of `shorter` that were left out since the last one kept have added. The first is always kept, since
  // the part before this one may have left out some too.
  double left_out = std::numeric_limits<double>::infinity();
  for (; *shorter.keys < end_key; shorter = shorter.From(1)) {
    const int32_t key = *shorter.keys;
    copy_up_to(key, shorter.masses[-1]);
    const int64_t tied = longer.keys[-1] == key ? 1 : 0;
    const double mass = longer.masses[-1] + *shorter.masses;
    out.keys[-tied] = key;
    out.masses[-tied] = mass;
    left_out += mass - (longer.masses[-1 - tied] + shorter.masses[-1]);
    const int64_t kept = std::abs(left_out) > negligible / 2 ? 1 : 0;
    left_out = std::bit_cast<double>(std::bit_cast<int64_t>(left_out) & (kept - 1));
    out = out.From(kept - tied);
  }
  copy_up_to(end_key - 1, shorter.masses[-1]);
  return out.keys - first;
}

int64_t PartCount(const MassList& longer) { return std::max<int64_t>(1, PieceCount(longer.size)); }

}  // namespace

void MassList::Seal() const {
  const int64_t end = StepsFor(size);
  steps.keys[0] = kBelowAll;
  steps.masses[0] = 0.0;
  std::fill(steps.keys + size + 1, steps.keys + end, kAboveAll);
  for (int64_t i = 0; i < end / kSampleSteps; ++i) samples[i] = steps.keys[i * kSampleSteps];
}

double ListRows(std::span<const KeyedMass> rows, MassList& list) {
  RunningSum sum;
  double gross = 0;
  const Steps steps = list.steps;
  int64_t size = 0;
  uint32_t rank_key = 0;
  for (const KeyedMass& row : rows) {
    size += int{row.rank_key != rank_key};
    rank_key = row.rank_key;
    steps.keys[size] = Steps::KeyOf(rank_key);
    steps.masses[size] = sum.Add(row.mass);
    gross += std::abs(row.mass);
  }
  list.size = size;
  list.Seal();
  return gross;
}

double SumPairsAbove(const MassList& higher, const MassList& lower, int threads) {
  const bool sparse = lower.size > std::max(6 * higher.size, 16 * kSampleSteps);
  std::vector<double> sums(PieceCount(higher.size));
  ForEachPiece(higher.size, ThreadsForLightPass(higher.size, threads), [&](Piece piece) {
    const Steps before = higher.steps.From(piece.begin);
    const int64_t count = piece.end - piece.begin;
    sums[piece.index] = sparse ? SumSomePairs<true>(before, count, lower) : SumSomePairs<false>(before, count, lower);
  });
  return static_cast<double>(std::accumulate(sums.begin(), sums.end(), 0.0L) / 2);
}

int64_t MergedList::SpareSteps(const MassList& longer, const MassList& shorter) {
  return longer.size + shorter.size + PartCount(longer) * kCopiedSteps;
}

MergedList::MergedList(const MassList& longer, const MassList& shorter, double negligible, Steps spare, int threads)
    : parts_(PartCount(longer)), threads_(ThreadsForLightPass(longer.size + shorter.size, threads)) {
  const std::span<const int32_t> others(shorter.steps.keys + 1, shorter.size);
  ParallelFor(std::ssize(parts_), threads_, [&](int64_t part) {
    const int64_t begin = part * kPieceRows;
    const int32_t first_key = part == 0 ? kBelowAll : longer.steps.keys[1 + begin];
    const int32_t end_key = longer.steps.keys[1 + std::min(begin + kPieceRows, longer.size)];
    const int64_t other = std::ranges::lower_bound(others, first_key) - others.begin();
    const Steps out = spare.From(begin + other + part * kCopiedSteps);
    parts_[part] = {out,
                    MergeSome(longer.steps.From(1 + begin), shorter.steps.From(1 + other), end_key, negligible, out)};
  });
}

void MergedList::CopyTo(MassList& list) const {
  std::vector<int64_t> starts = {1};
  for (const Part& part : parts_) starts.push_back(starts.back() + part.size);
  ParallelFor(std::ssize(parts_), threads_, [&](int64_t i) {
    std::copy_n(parts_[i].steps.keys, parts_[i].size, list.steps.keys + starts[i]);
    std::copy_n(parts_[i].steps.masses, parts_[i].size, list.steps.masses + starts[i]);
  });
  list.size = starts.back() - 1;
  list.Seal();
}

}  // namespace recmeter::cpu
