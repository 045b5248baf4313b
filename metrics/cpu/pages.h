#pragma once

// The CPU engine's memory, which is charged to the budget of budget.h.

#include <cstdint>
#include <span>

#include "absl/status/status.h"

namespace recmeter::cpu {

class Pages;

struct Need {
  Pages* pages;
  int64_t bytes;
};

// What GrowAll would take of the budget.
int64_t GrowthBytes(std::span<const Need> needs);

// Grows each mapping to at least its need or, on error, none of them. RESOURCE_EXHAUSTED gives the bytes needed.
absl::Status GrowAll(std::span<const Need> needs);

// A mapping that starts out empty. New bytes are zero. A change of size keeps the contents but may move them.
class Pages {
 public:
  enum class Use : uint8_t {
    kDense,
    kSparse,
    kOnDemand,  // Sparse, and not charged: its owner charges what it touches.
  };

  explicit Pages(Use use = Use::kDense) : use_(use) {}
  Pages(const Pages&) = delete;
  Pages& operator=(const Pages&) = delete;
  ~Pages() { ShrinkTo(0); }

  void ShrinkTo(int64_t bytes);

  template <typename T>
  T* As() const {
    return static_cast<T*>(data_);
  }

 private:
  friend int64_t GrowthBytes(std::span<const Need> needs);
  friend absl::Status GrowAll(std::span<const Need> needs);

  // Leaves the budget to the caller. Changes nothing if it fails.
  bool Remap(int64_t bytes);
  // Grows or shrinks a mapping, or makes one if `data` is null. Null if the system refuses.
  void* Map(void* data, int64_t bytes) const;
  int64_t Charged(int64_t bytes) const { return use_ == Use::kOnDemand ? 0 : bytes; }

  Use use_;
  void* data_ = nullptr;
  int64_t bytes_ = 0;
};

template <typename T>
Need NeedFor(Pages& pages, int64_t count) {
  return {&pages, count * static_cast<int64_t>(sizeof(T))};
}

}  // namespace recmeter::cpu
