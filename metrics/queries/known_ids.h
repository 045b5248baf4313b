#pragma once

#include <array>
#include <cstdint>
#include <iterator>
#include <map>
#include <utility>
#include <vector>

#include "metrics/archive.h"
#include "metrics/scramble.h"

namespace recmeter {

// Remembers a digest for each id. Of more than kMost ids it keeps a fair sample, however long ago they came.
class KnownIds {
 public:
  static constexpr size_t kMost = 1 << 16;

  // Returns whether the id had another digest the last time.
  bool Changes(uint64_t id, uint64_t digest) {
    const uint64_t key = Scramble(id);
    if (digests_.size() == kMost && key > digests_.rbegin()->first) return false;
    const bool changes = std::exchange(digests_.try_emplace(key, digest).first->second, digest) != digest;
    if (digests_.size() > kMost) digests_.erase(std::prev(digests_.end()));
    return changes;
  }

  int64_t bytes() const { return std::ssize(digests_) * kNodeBytes; }

  void Transfer(Archive& archive) {
    std::vector<std::array<uint64_t, 2>> pairs;
    for (const auto& [key, digest] : digests_) pairs.push_back({key, digest});
    archive.Vector(pairs);
    for (const auto& [key, digest] : pairs) digests_[key] = digest;
  }

 private:
  static constexpr int64_t kNodeBytes = 64;

  std::map<uint64_t, uint64_t> digests_;
};

}  // namespace recmeter
