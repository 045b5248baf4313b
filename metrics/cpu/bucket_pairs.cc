// Each chunk of rows is ordered in cache by the leading half of the keys, their bin. A bucket is some whole bins, and
// so has one run in each chunk, and no tie spans two. Each is summed alone and in cache: a heavy bin has few enough
// keys for a table, and a bucket of light ones has few enough rows to be sorted.

#include "metrics/cpu/bucket_pairs.h"

#include <algorithm>
#include <array>
#include <bit>
#include <new>
#include <numeric>
#include <utility>

#include "metrics/carver.h"
#include "metrics/cpu/parallel.h"
#include "metrics/cpu/radix_sort.h"
#include "metrics/plan.h"

namespace recmeter::cpu {
namespace {

constexpr int kBinShift = 16;
constexpr uint32_t kBinKeys = 1U << kBinShift;
constexpr uint32_t kBins = 1U << (32 - kBinShift);
constexpr uint32_t kIgnoredBin = kIgnoredKey >> kBinShift;  // No score falls in it.

constexpr int64_t kChunkRows = 1 << 17;
constexpr int64_t kRowsAhead = 8;

// A bin with this many rows gets a bucket of its own. Lighter ones share buckets of up to kSortedRows.
constexpr uint32_t kHeavyBinRows = 2048;
constexpr uint32_t kSortedRows = 8192;

// A table takes this many rows at a time, which keeps the chains of additions in a large tie short.
constexpr int64_t kPartRows = 1 << 16;
constexpr int64_t kLongestChain = kPartRows + kMaxWindowRows / kPartRows;
static_assert(kLongestChain * 0x1p-53 < kTieError);

// The mass of each key of one bin. Visiting it costs little for the keys that have none.
class KeyTable {
 public:
  void Add(uint32_t rank_key, Mass mass) {
    const uint32_t key = rank_key % kBinKeys;
    masses_[key] = masses_[key] + mass;
    used_[key / 64] |= uint64_t{1} << (key % 64);
  }

  // Calls `visit(rank_key, mass)` from the lowest key of `bin` up, and leaves the table empty.
  template <typename Visit>
  void Drain(uint32_t bin, Visit& visit) {
    for (uint32_t word = 0; word < used_.size(); ++word) {
      for (uint64_t bits = std::exchange(used_[word], 0); bits != 0; bits &= bits - 1) {
        const uint32_t key = word * 64 + std::countr_zero(bits);
        visit(bin * kBinKeys + key, std::exchange(masses_[key], Mass{}));
      }
    }
  }

 private:
  std::array<Mass, kBinKeys> masses_{};
  std::array<uint64_t, kBinKeys / 64> used_{};
};

// One thread's part of the scratch area while it orders chunks.
struct ChunkDesk {
  std::array<uint32_t, kBins> bin_rows{};  // Of all its chunks.
  std::array<uint32_t, kBins> places{};
  std::array<Outcome, kChunkRows + kRowsAhead> outcomes;
  std::array<uint32_t, kChunkRows + kRowsAhead> rank_keys;
};

// The same while it sums buckets.
struct BucketDesk {
  std::array<RankedRow, kSortedRows> unsorted;
  std::array<RankedRow, kSortedRows> sorted;
  KeyTable table;
  KeyTable part;
};

constexpr int64_t kDeskBytes = std::max(sizeof(ChunkDesk), sizeof(BucketDesk));

template <typename Desk>
std::vector<Desk*> MakeDesks(Workspace workspace, int threads) {
  std::vector<Desk*> desks(threads);
  ParallelFor(threads, threads, [&](int64_t i) { desks[i] = new (workspace.As<std::byte>() + i * kDeskBytes) Desk; });
  return desks;
}

int ThreadsForBuckets(int64_t rows, int threads) { return ThreadsFor(rows / 2, threads); }

// The rows of a bin keep their order.
void OrderChunk(RingColumns rows, int64_t count, RowRoom room, ChunkDesk& desk) {
  // Real scores fall in few bins, so the others are skipped by the group.
  constexpr uint32_t kGroupBins = 256;
  for (int64_t i = 0; i < count; ++i) ++desk.places[rows.rank_keys[i] >> kBinShift];
  uint32_t end = 0;
  for (uint32_t first = 0; first < kBins; first += kGroupBins) {
    if (std::reduce(&desk.places[first], &desk.places[first] + kGroupBins) == 0) continue;
    for (uint32_t bin = first; bin < first + kGroupBins; ++bin) {
      desk.bin_rows[bin] += desk.places[bin];
      end += std::exchange(desk.places[bin], end);
    }
  }
  for (int64_t i = 0; i < count; ++i) {
    const uint32_t rank_key = rows.rank_keys[i];
    const uint32_t place = desk.places[rank_key >> kBinShift]++;
    desk.rank_keys[place] = rank_key;
    desk.outcomes[place] = rows.outcomes[i];
    // There are more bins than a processor can follow by itself.
    __builtin_prefetch(desk.outcomes.data() + place + kRowsAhead, /*for writing*/ 1);
    __builtin_prefetch(desk.rank_keys.data() + place + kRowsAhead, /*for writing*/ 1);
  }
  std::copy_n(desk.rank_keys.data(), count, room.rank_keys);
  std::copy_n(desk.outcomes.data(), count, room.outcomes);
  desk.places.fill(0);
}

struct Bucket {
  uint32_t first_bin;
  uint32_t last_bin;
  int64_t rows_before;
  uint32_t rows;
  bool heavy;
};

// Orders every chunk, and returns the buckets in the order of their keys.
std::vector<Bucket> OrderChunks(RingColumns columns, int64_t rows, RowRoom room, Workspace workspace) {
  const int threads = ThreadsForBuckets(rows, workspace.threads);
  const std::vector<ChunkDesk*> desks = MakeDesks<ChunkDesk>(workspace, threads);
  ForEachJob(DivideUp(rows, kChunkRows), threads, [&](int thread, int64_t chunk) {
    const int64_t begin = chunk * kChunkRows;
    OrderChunk(columns.From(begin), std::min(kChunkRows, rows - begin), room.From(begin), *desks[thread]);
  });
  std::vector<Bucket> buckets;
  int64_t end = 0;
  for (uint32_t bin = 0; bin < kIgnoredBin; ++bin) {
    uint32_t bin_rows = 0;
    for (const ChunkDesk* desk : desks) bin_rows += desk->bin_rows[bin];
    if (bin_rows == 0) continue;
    const bool heavy = bin_rows >= kHeavyBinRows;
    if (heavy || buckets.empty() || buckets.back().heavy || buckets.back().rows + bin_rows > kSortedRows) {
      buckets.push_back({.first_bin = bin, .rows_before = end, .heavy = heavy});
    }
    buckets.back().last_bin = bin;
    buckets.back().rows += bin_rows;
    end += bin_rows;
  }
  return buckets;
}

// Reads one bucket after another out of ordered chunks.
class BucketReader {
 public:
  BucketReader(RingColumns ordered, int64_t rows, const Bucket& first) : ordered_(ordered), rows_(rows) {
    for (int64_t begin = 0; begin < rows; begin += kChunkRows) {
      const uint32_t* end = ordered.rank_keys + std::min(begin + kChunkRows, rows);
      const auto is_before = [&](uint32_t rank_key) { return rank_key >> kBinShift < first.first_bin; };
      next_slots_.push_back(std::partition_point(ordered.rank_keys + begin, end, is_before) - ordered.rank_keys);
    }
  }

  // Calls `visit(rank_key, outcome)` for each row of the next bucket.
  template <typename Visit>
  void Read(const Bucket& bucket, const Visit& visit) {
    const uint32_t end_key = (bucket.last_bin + 1) * kBinKeys;
    const int64_t chunks = std::ssize(next_slots_);
    const int64_t usual_rows = std::min<int64_t>(bucket.rows / chunks + 8, kMostFetchedRows);
    const RingColumns ordered = ordered_;
    for (int64_t chunk = 0; chunk < chunks; ++chunk) {
      if (chunk + kChunksAhead < chunks) Fetch(next_slots_[chunk + kChunksAhead], usual_rows);
      const int64_t end = std::min((chunk + 1) * kChunkRows, rows_);
      int64_t slot = next_slots_[chunk];
      for (; slot < end && ordered.rank_keys[slot] < end_key; ++slot) {
        visit(ordered.rank_keys[slot], ordered.outcomes[slot]);
      }
      next_slots_[chunk] = slot;
    }
  }

 private:
  // Runs are too short for a processor to notice them in time.
  static constexpr int64_t kChunksAhead = 2;
  static constexpr int64_t kMostFetchedRows = 256;

  void Fetch(int64_t slot, int64_t count) const {
    const int64_t end = std::min(slot + count, rows_);
    for (int64_t i = slot; i < end; i += 64 / sizeof(uint32_t)) __builtin_prefetch(ordered_.rank_keys + i);
    for (int64_t i = slot; i < end; i += 64 / sizeof(Outcome)) __builtin_prefetch(ordered_.outcomes + i);
  }

  RingColumns ordered_;
  int64_t rows_;
  std::vector<int64_t> next_slots_;  // Of each chunk.
};

template <typename Visit>
void VisitBySorting(BucketReader& reader, const Bucket& bucket, BucketDesk& desk, Visit& visit) {
  RankedRow* next = desk.unsorted.data();
  reader.Read(bucket,
              [&](uint32_t rank_key, Outcome outcome) { *next++ = {.rank_key = rank_key, .outcome = outcome}; });
  RadixSort(desk.unsorted.data(), desk.sorted.data(), bucket.rows, 1);
  Mass tie{};
  for (uint32_t i = 0; i < bucket.rows; ++i) {
    const RankedRow& row = desk.sorted[i];
    tie = tie + MassOf(row.outcome);
    if (i + 1 == bucket.rows || desk.sorted[i + 1].rank_key != row.rank_key)
      visit(row.rank_key, std::exchange(tie, {}));
  }
}

template <typename Visit>
void VisitByTable(BucketReader& reader, const Bucket& bucket, BucketDesk& desk, Visit& visit) {
  const auto add_to_table = [&](uint32_t rank_key, Mass mass) { desk.table.Add(rank_key, mass); };
  KeyTable* table = &desk.table;
  int64_t room = kPartRows;
  reader.Read(bucket, [&](uint32_t rank_key, Outcome outcome) {
    table->Add(rank_key, MassOf(outcome));
    if (--room > 0) return;
    if (std::exchange(table, &desk.part) == &desk.part) desk.part.Drain(bucket.first_bin, add_to_table);
    room = kPartRows;
  });
  if (table == &desk.part) desk.part.Drain(bucket.first_bin, add_to_table);
  desk.table.Drain(bucket.first_bin, visit);
}

// Sums ties from the lowest up, in short chains of additions.
class TieSummer {
 public:
  void operator()(uint32_t /*rank_key*/, Mass mass) {
    tail_ = Stack(tail_, TiedPairs(mass));
    if (++ties_ % 256 == 0) head_ = Stack(head_, std::exchange(tail_, {}));
  }

  PairSums Pairs() const { return Stack(head_, tail_); }

 private:
  PairSums head_{};
  PairSums tail_{};
  uint32_t ties_ = 0;
};

// Also writes them down.
class TieLister {
 public:
  explicit TieLister(PackedTie* ties) : begin_(ties), end_(ties) {}

  void operator()(uint32_t rank_key, Mass mass) {
    summer_(rank_key, mass);
    *end_++ = {rank_key, mass.positive, mass.negative};
    positive_ties_ += int{mass.positive > 0.0};
    negative_ties_ += int{mass.negative > 0.0};
  }

  TieBucket Listed() const { return {begin_, summer_.Pairs(), positive_ties_, negative_ties_}; }

 private:
  TieSummer summer_;
  PackedTie* begin_;
  PackedTie* end_;
  int64_t positive_ties_ = 0;
  int64_t negative_ties_ = 0;
};

// Returns for each bucket the visitor that `start(bucket)` made, once that has been called with each of its ties.
template <typename Start>
auto VisitTies(RingColumns columns, int64_t rows, RowRoom room, Workspace workspace, const Start& start) {
  const std::vector<Bucket> buckets = OrderChunks(columns, rows, room, workspace);
  std::vector<decltype(start(Bucket{}))> visitors;
  for (const Bucket& bucket : buckets) visitors.push_back(start(bucket));
  const int threads = ThreadsForBuckets(rows, workspace.threads);
  const std::vector<BucketDesk*> desks = MakeDesks<BucketDesk>(workspace, threads);
  // A job is the buckets that start in one share of the rows.
  const int64_t jobs = threads == 1 ? 1 : int64_t{threads} * 8;
  ForEachJob(jobs, threads, [&](int thread, int64_t job) {
    const auto border = [&](int64_t index) {
      return std::ranges::lower_bound(buckets, rows * index / jobs, {}, &Bucket::rows_before) - buckets.begin();
    };
    const int64_t begin = border(job);
    const int64_t end = border(job + 1);
    if (begin == end) return;
    BucketReader reader(room.Columns(), rows, buckets[begin]);
    for (int64_t i = begin; i < end; ++i) {
      auto visit = visitors[i];  // A copy that can stay in registers.
      if (buckets[i].heavy) {
        VisitByTable(reader, buckets[i], *desks[thread], visit);
      } else {
        VisitBySorting(reader, buckets[i], *desks[thread], visit);
      }
      visitors[i] = visit;
    }
  });
  return visitors;
}

}  // namespace

int64_t BucketScratchBytes(int64_t rows, int threads) { return ThreadsForBuckets(rows, threads) * kDeskBytes; }

PairSums SumPairsByBucket(RingColumns columns, int64_t rows, RowRoom room, Workspace workspace) {
  PairSums pairs{};
  for (const TieSummer& bucket : VisitTies(columns, rows, room, workspace, [](const Bucket&) { return TieSummer(); })) {
    pairs = Stack(pairs, bucket.Pairs());
  }
  return pairs;
}

int64_t TieScratchBytes(int64_t rows, int threads) {
  return Workspace::Aligned(rows * int64_t{sizeof(PackedTie)}) + BucketScratchBytes(rows, threads);
}

std::vector<TieBucket> ListTies(RingColumns columns, int64_t rows, RowRoom room, Workspace workspace) {
  const auto start = [&](const Bucket& bucket) { return TieLister(workspace.As<PackedTie>() + bucket.rows_before); };
  std::vector<TieBucket> buckets;
  const Workspace rest = workspace.After(rows * int64_t{sizeof(PackedTie)});
  for (const TieLister& bucket : VisitTies(columns, rows, room, rest, start)) buckets.push_back(bucket.Listed());
  return buckets;
}

}  // namespace recmeter::cpu
