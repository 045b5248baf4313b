// Rows are split by their leading digit until a bucket fits the cache and has few bits left, and those are then sorted
// from the least significant up. Each step looks only at the bits that differ within its bucket, so keys that are
// narrow, clustered or mostly equal take fewer passes.

#include "metrics/cpu/radix_sort.h"

#include <algorithm>
#include <array>
#include <bit>
#include <limits>
#include <numeric>
#include <utility>
#include <vector>

#include "metrics/carver.h"
#include "metrics/cpu/parallel.h"

namespace recmeter::cpu {
namespace {

constexpr int kMaxDigitBits = 11;
constexpr int64_t kInsertionSortRows = 32;
constexpr int64_t kCachedRows = int64_t{1} << 18;

// Some rows and as much room beside them. A pass moves the rows from one side to the other.
template <typename T>
struct Range {
  T* rows;
  T* spare;
  int64_t count;
  T* result;  // Either `rows` or `spare`.

  Range Swapped() const { return {spare, rows, count, result}; }
  Range Part(int64_t begin, int64_t end) const { return {rows + begin, spare + begin, end - begin, result + begin}; }

  // The rows are sorted.
  void Finish() const {
    if (rows != result) std::copy_n(rows, count, result);
  }
};

struct Digit {
  uint64_t least_key;
  int shift;
  int bits;

  size_t Buckets() const { return size_t{1} << bits; }
  size_t Of(uint64_t key) const { return ((key - least_key) >> shift) & (Buckets() - 1); }
};

// The one digit that would tell all the keys apart. It has no bits if they are equal.
template <typename T>
Digit VaryingBits(const Range<T>& range, int threads) {
  struct Spread {
    uint64_t least = std::numeric_limits<uint64_t>::max();
    uint64_t most = 0;
    uint64_t differences = 0;

    void Add(const Spread& other) {
      least = std::min(least, other.least);
      most = std::max(most, other.most);
      differences |= other.differences;
    }
  };
  const uint64_t first_key = range.rows[0].SortKey();
  std::vector<Spread> spreads(threads);
  ForEachShare(range.count, threads, [&](const Piece& piece) {
    const Range<T> share = range.Part(piece.begin, piece.end);
    Spread spread;
    for (int64_t i = 0; i < share.count; ++i) {
      const uint64_t key = share.rows[i].SortKey();
      spread.Add({key, key, key ^ first_key});
    }
    spreads[piece.index] = spread;
  });
  Spread all;
  for (const Spread& spread : spreads) all.Add(spread);
  if (all.differences == 0) return {first_key, 0, 0};
  const int shift = std::countr_zero(all.differences);
  return {all.least, shift, static_cast<int>(std::bit_width(all.most - all.least)) - shift};
}

// Moves the rows to the spare side in the order of `digit`. Returns where each bucket ends.
template <typename T>
std::vector<uint32_t> Distribute(const Range<T>& range, Digit digit, int threads) {
  const size_t buckets = digit.Buckets();
  std::vector<uint32_t> places(threads * buckets);
  ForEachShare(range.count, threads, [&](const Piece& piece) {
    const Range<T> share = range.Part(piece.begin, piece.end);
    const Digit local = digit;  // A copy that the stores below cannot alias.
    uint32_t* counts = &places[piece.index * buckets];
    for (int64_t i = 0; i < share.count; ++i) ++counts[local.Of(share.rows[i].SortKey())];
  });
  uint32_t total = 0;
  for (size_t bucket = 0; bucket < buckets; ++bucket) {
    for (int part = 0; part < threads; ++part) total += std::exchange(places[part * buckets + bucket], total);
  }
  ForEachShare(range.count, threads, [&](const Piece& piece) {
    const Range<T> share = range.Part(piece.begin, piece.end);
    const Digit local = digit;
    T* out = range.spare;
    uint32_t* next = &places[piece.index * buckets];
    for (int64_t i = 0; i < share.count; ++i) out[next[local.Of(share.rows[i].SortKey())]++] = share.rows[i];
  });
  places.erase(places.begin(), places.end() - static_cast<std::ptrdiff_t>(buckets));
  return places;
}

template <typename T>
void InsertionSort(const Range<T>& range) {
  for (int64_t i = 0; i < range.count; ++i) {
    const T row = range.rows[i];
    int64_t place = i;
    for (; place > 0 && range.result[place - 1].SortKey() > row.SortKey(); --place) {
      range.result[place] = range.result[place - 1];
    }
    range.result[place] = row;
  }
}

// One reading counts every digit, all of which have as many bits.
template <int kPasses, typename T>
void SortFromLeastDigit(Range<T> range, Digit varying) {
  const int bits = DivideUp(varying.bits, kPasses);
  const auto digit = [=](int pass) { return Digit{varying.least_key, varying.shift + pass * bits, bits}; };
  const size_t buckets = digit(0).Buckets();
  std::array<std::array<uint32_t, size_t{1} << kMaxDigitBits>, kPasses> places;
  for (auto& counts : places) std::fill_n(counts.begin(), buckets, 0);
  for (int64_t i = 0; i < range.count; ++i) {
    const uint64_t key = range.rows[i].SortKey();
    for (int pass = 0; pass < kPasses; ++pass) ++places[pass][digit(pass).Of(key)];
  }
  for (int pass = 0; pass < kPasses; ++pass, range = range.Swapped()) {
    uint32_t* next = places[pass].data();
    std::exclusive_scan(next, next + buckets, next, 0U);
    const Digit own = digit(pass);
    for (int64_t i = 0; i < range.count; ++i) range.spare[next[own.Of(range.rows[i].SortKey())]++] = range.rows[i];
  }
  range.Finish();
}

template <typename T>
void Sort(const Range<T>& range, int most_threads) {
  if (range.count <= kInsertionSortRows) return InsertionSort(range);
  const int threads = ThreadsFor(range.count, most_threads);
  const Digit varying = VaryingBits(range, threads);
  const int digit_bits = std::min(kMaxDigitBits, static_cast<int>(std::bit_width(static_cast<uint64_t>(range.count))));
  const int passes = DivideUp(varying.bits, digit_bits);
  if (passes == 0) return range.Finish();
  if (range.count <= kCachedRows) {
    if (passes == 1) return SortFromLeastDigit<1>(range, varying);
    if (passes == 2) return SortFromLeastDigit<2>(range, varying);
    if (passes == 3) return SortFromLeastDigit<3>(range, varying);
  }

  const int bits = std::min(digit_bits, varying.bits);
  const std::vector<uint32_t> ends =
      Distribute(range, {varying.least_key, varying.shift + varying.bits - bits, bits}, threads);
  const auto bucket = [&](int64_t index) {
    return range.Swapped().Part(index == 0 ? 0 : ends[index - 1], ends[index]);
  };
  // A bucket that would keep one thread busy long after the others gets all of them.
  const int64_t large_rows = threads == 1 ? range.count : range.count / (int64_t{2} * threads);
  ParallelFor(std::ssize(ends), threads, [&](int64_t index) {
    if (bucket(index).count <= large_rows) Sort(bucket(index), 1);
  });
  for (int64_t index = 0; threads > 1 && index < std::ssize(ends); ++index) {
    if (bucket(index).count > large_rows) Sort(bucket(index), threads);
  }
}

}  // namespace

void RadixSort(RankedRow* from, RankedRow* to, int64_t rows, int threads) {
  Sort<RankedRow>({from, to, rows, to}, threads);
}

void RadixSort(GroupedRow* from, GroupedRow* to, int64_t rows, int threads) {
  Sort<GroupedRow>({from, to, rows, to}, threads);
}

void RadixSort(KeyedRow* from, KeyedRow* to, int64_t rows, int threads) {
  Sort<KeyedRow>({from, to, rows, to}, threads);
}

void RadixSort(KeyedMass* from, KeyedMass* to, int64_t rows, int threads) {
  Sort<KeyedMass>({from, to, rows, to}, threads);
}

}  // namespace recmeter::cpu
