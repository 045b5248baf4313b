#pragma once

#include <atomic>
#include <cstdint>
#include <limits>

namespace recmeter::server {

// For counts that clients report, which may be anything. A negative `more` adds nothing.
inline int64_t SaturatingAdd(int64_t count, int64_t more) {
  constexpr int64_t kMost = std::numeric_limits<int64_t>::max();
  if (more < 0) return count;
  return count > kMost - more ? kMost : count + more;
}

// An amount that many threads draw on. It outlives its leases.
class Quota {
 public:
  // A share of the quota, at first empty, that is given back on destruction.
  class Lease {
   public:
    explicit Lease(Quota& quota) : quota_(quota) {}
    Lease(const Lease&) = delete;
    Lease& operator=(const Lease&) = delete;
    ~Lease() { Release(); }

    // Takes nothing if that much is not left.
    bool Grow(int64_t amount) {
      int64_t left = quota_.left_.load();
      do {
        if (left < amount) return false;
      } while (!quota_.left_.compare_exchange_weak(left, left - amount));
      held_ += amount;
      return true;
    }

    void Release() {
      quota_.left_ += held_;
      held_ = 0;
    }

   private:
    Quota& quota_;
    int64_t held_ = 0;
  };

  explicit Quota(int64_t amount) : left_(amount) {}

 private:
  std::atomic<int64_t> left_;
};

}  // namespace recmeter::server
