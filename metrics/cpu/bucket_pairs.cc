// Rows are counted by the leading half of their keys, their bin, and then moved once, into buckets of whole bins. So no
// tie spans two buckets, and each is summed alone and in cache: a heavy bin has few enough keys for a table, and a
// bucket of light ones has few enough rows to be sorted. Ignored rows go along, since they have no mass.

#include "metrics/cpu/bucket_pairs.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <new>
#include <numeric>
#include <span>
#include <utility>
#include <vector>

#include "metrics/cpu/pair_scan.h"
#include "metrics/cpu/parallel.h"
#include "metrics/cpu/radix_sort.h"

namespace recmeter::cpu {
namespace {

constexpr int kBinShift = 16;
constexpr size_t kBinKeys = size_t{1} << kBinShift;
constexpr size_t kBins = size_t{1} << (32 - kBinShift);

// A bin with this many rows gets a bucket of its own. Lighter ones share buckets of up to kSortedRows.
constexpr uint32_t kHeavyBinRows = 2048;
constexpr uint32_t kSortedRows = 8192;

// The mass of each key of one bin. Visiting it costs little for the keys that have none.
class KeyTable {
 public:
  void Add(uint16_t key, Mass mass) {
    masses_[key] = masses_[key] + mass;
    used_[key / 64] |= uint64_t{1} << (key % 64);
  }

  // Calls `visit(key, mass)` from the lowest key up, and leaves the table empty.
  template <typename Visit>
  void Drain(const Visit& visit) {
    for (size_t word = 0; word < used_.size(); ++word) {
      for (uint64_t bits = std::exchange(used_[word], 0); bits != 0; bits &= bits - 1) {
        const size_t key = word * 64 + std::countr_zero(bits);
        visit(static_cast<uint16_t>(key), std::exchange(masses_[key], Mass{}));
      }
    }
  }

 private:
  std::array<Mass, kBinKeys> masses_{};
  std::array<uint64_t, kBinKeys / 64> used_{};
};

// One thread's part of the scratch area.
struct Desk {
  std::array<uint32_t, kBins> bin_rows{};
  std::array<RankedRow, kSortedRows> sorted;
  KeyTable table;
  KeyTable part;  // Of a bin with too many rows to add in one go.
};

struct Bucket {
  uint32_t begin;
  uint32_t rows;
  bool heavy;
};

struct BucketPlaces {
  std::vector<Bucket> buckets;  // In the order of their keys.
  std::vector<uint16_t> bucket_of_bin;
  std::vector<std::vector<uint32_t>> places;  // For each thread, where its next row of each bucket goes.
};

// A bucket's rows keep the order that they have in the ring, however many threads move them.
BucketPlaces LayOut(std::span<const Desk> desks) {
  BucketPlaces layout{{}, std::vector<uint16_t>(kBins), std::vector<std::vector<uint32_t>>(desks.size())};
  std::vector<Bucket>& buckets = layout.buckets;
  uint32_t end = 0;
  for (size_t bin = 0; bin < kBins; ++bin) {
    uint32_t rows = 0;
    for (const Desk& desk : desks) rows += desk.bin_rows[bin];
    if (rows == 0) continue;
    const bool heavy = rows >= kHeavyBinRows;
    if (heavy || buckets.empty() || buckets.back().heavy || buckets.back().rows + rows > kSortedRows) {
      buckets.push_back({end, 0, heavy});
      for (std::vector<uint32_t>& places : layout.places) places.push_back(end);
    }
    layout.bucket_of_bin[bin] = static_cast<uint16_t>(buckets.size() - 1);
    buckets.back().rows += rows;
    end += rows;
    uint32_t earlier_rows = 0;
    for (size_t thread = 0; thread < desks.size(); ++thread) {
      layout.places[thread].back() += earlier_rows;
      earlier_rows += desks[thread].bin_rows[bin];
    }
  }
  return layout;
}

void Scatter(RingColumns columns, Piece share, BucketPlaces& layout, RankedRow* out) {
  constexpr int kRowsPerCacheLine = 64 / sizeof(RankedRow);
  const uint16_t* bucket_of_bin = layout.bucket_of_bin.data();
  uint32_t* places = layout.places[share.index].data();
  for (int64_t i = share.begin; i < share.end; ++i) {
    const uint32_t rank_key = columns.rank_keys[i];
    RankedRow* place = out + places[bucket_of_bin[rank_key >> kBinShift]]++;
    *place = {.rank_key = rank_key, .outcome = columns.outcomes[i]};
    // There are more buckets than a processor can follow by itself.
    __builtin_prefetch(place + kRowsPerCacheLine, /*for writing*/ 1);
  }
}

PairSums SumBySorting(std::span<RankedRow> rows, Desk& desk) {
  RadixSort(rows.data(), desk.sorted.data(), std::ssize(rows), 1);
  return SumPairs(std::span(desk.sorted).first(rows.size()), 1);
}

// The rows are of one bin.
PairSums SumByTable(std::span<const RankedRow> rows, Desk& desk) {
  // Adding this many rows at a time keeps the rounding error of a large tie under 2e-11.
  constexpr size_t kPartRows = size_t{1} << 17;
  for (size_t begin = 0; begin < rows.size(); begin += kPartRows) {
    KeyTable& table = begin == 0 ? desk.table : desk.part;
    for (const RankedRow& row : rows.subspan(begin, std::min(kPartRows, rows.size() - begin))) {
      table.Add(static_cast<uint16_t>(row.rank_key), MassOf(row.outcome));
    }
    if (begin > 0) desk.part.Drain([&](uint16_t key, Mass mass) { desk.table.Add(key, mass); });
  }
  PairSums sums{};
  desk.table.Drain([&](uint16_t /*key*/, Mass mass) { sums = Stack(sums, TiedPairs(mass)); });
  return sums;
}

}  // namespace

int64_t BucketScratchBytes(int64_t rows, int threads) {
  return rows * int64_t{sizeof(RankedRow)} + ThreadsFor(rows, threads) * int64_t{sizeof(Desk)};
}

PairSums SumPairsByBucket(RingColumns columns, int64_t rows, Workspace workspace) {
  const int threads = ThreadsFor(rows, workspace.threads);
  auto* moved = workspace.scratch.As<RankedRow>();
  const std::span desks(reinterpret_cast<Desk*>(moved + rows), threads);

  ForEachShare(rows, threads, [&](Piece share) {
    Desk& desk = *new (&desks[share.index]) Desk;
    for (int64_t i = share.begin; i < share.end; ++i) ++desk.bin_rows[columns.rank_keys[i] >> kBinShift];
  });
  BucketPlaces layout = LayOut(desks);
  ForEachShare(rows, threads, [&](Piece share) { Scatter(columns, share, layout, moved); });

  std::vector<PairSums> sums(layout.buckets.size());
  std::atomic<size_t> next = 0;
  ParallelFor(threads, threads, [&](int64_t thread) {
    for (size_t i = next++; i < sums.size(); i = next++) {
      const Bucket& bucket = layout.buckets[i];
      const std::span own(moved + bucket.begin, bucket.rows);
      sums[i] = bucket.heavy ? SumByTable(own, desks[thread]) : SumBySorting(own, desks[thread]);
    }
  });
  return std::accumulate(sums.begin(), sums.end(), PairSums{}, Stack);
}

}  // namespace recmeter::cpu
