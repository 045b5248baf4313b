#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "metrics/carver.h"

namespace recmeter::cpu {

// What a pass over a window may use.
struct Workspace {
  std::span<std::byte> scratch;
  int threads;

  template <typename T>
  T* As() const {
    return reinterpret_cast<T*>(scratch.data());
  }

  bool Holds(int64_t bytes) const { return bytes <= std::ssize(scratch); }

  // What is left after the first `bytes`.
  Workspace After(int64_t bytes) const { return {scratch.subspan(Aligned(bytes)), threads}; }

  // One of `count` equal parts, which can be used at the same time.
  Workspace Part(int index, int count) const {
    const size_t bytes = scratch.size() / count / kAlignment * kAlignment;
    return {scratch.subspan(index * bytes, bytes), threads / count};
  }

  static constexpr int64_t kAlignment = 64;
  static int64_t Aligned(int64_t bytes) { return DivideUp(bytes, kAlignment) * kAlignment; }
};

}  // namespace recmeter::cpu
