#pragma once

#include <algorithm>
#include <cstdint>
#include <utility>
#include <vector>

#include "metrics/lifetime_state.h"
#include "metrics/row.h"
#include "metrics/scramble.h"

namespace recmeter {

// Notices when the rows of queries are scattered over batches. A whole query that comes back, as in each epoch, has the
// same relevant candidates, whatever its others. Parts of a query mostly have not. A few queries may be cut or merged,
// as at the end of an epoch, so it takes a run of changes.
//
// Of more than kMostIds ids it watches a fair sample, however long ago they came.
class ScatterWatch {
 public:
  static constexpr size_t kMostIds = 2048;  // Each saved lifetime state holds them.

  ScatterWatch() = default;
  explicit ScatterWatch(SeenQueries seen) : seen_(std::move(seen)) {}

  // The digest of a query is the sum of these.
  static uint64_t DigestOf(float relevance) { return relevance > 0 ? Scramble(RankKey(relevance)) : 0; }

  void Note(uint64_t id, uint64_t digest) {
    std::vector<SeenQuery>& sample = seen_.sample;
    const uint64_t key = Scramble(id);
    if (seen_.are_scattered || (sample.size() >= kMostIds && key > sample.back().key)) return;
    const auto known = std::ranges::lower_bound(sample, key, {}, &SeenQuery::key);
    if (known == sample.end() || known->key != key) {
      sample.insert(known, {key, digest});
      if (sample.size() > kMostIds) sample.pop_back();
    } else if (std::exchange(known->digest, digest) != digest) {
      seen_.doubt += kDoubtOfChange;
      if (seen_.doubt >= std::clamp(std::ssize(sample) / 2, kLeastDoubt, kMostDoubt)) seen_ = {.are_scattered = true};
    } else if (digest != 0 && seen_.doubt > 0) {
      --seen_.doubt;
    }
  }

  const SeenQueries& seen() const { return seen_; }

 private:
  // So doubt grows if over a third of the queries change. If a tenth do, it takes some 10^13 to raise a false alarm.
  static constexpr int64_t kDoubtOfChange = 2;
  static constexpr int64_t kMostDoubt = 32;
  static constexpr int64_t kLeastDoubt = 6;  // For a job of a few queries.

  SeenQueries seen_;
};

}  // namespace recmeter
