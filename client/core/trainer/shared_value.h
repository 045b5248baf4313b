#pragma once

// Values in memory that two processes share. Memory that is all zeros is a valid one of each.

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <cstdint>
#include <string>
#include <string_view>

namespace recmeter::client {

// Text of at most kBytes. More is cut off.
template <size_t kBytes>
class ShortText {
 public:
  static constexpr size_t kMostBytes = kBytes;

  ShortText() = default;
  explicit ShortText(std::string_view text) : size_(text.copy(bytes_.data(), kBytes)) {}

  std::string str() const { return {bytes_.data(), std::min(size_, kBytes)}; }
  bool empty() const { return size_ == 0; }
  bool operator==(const ShortText&) const = default;

 private:
  std::array<char, kBytes> bytes_{};
  size_t size_ = 0;
};

// One thread at a time stores, and any may load, without a lock. It is kept twice, and one store switches between the
// copies, so a reader gets a whole value even from a writer that is frozen or killed half way.
template <typename T>
class SharedValue {
 public:
  T Load() const {
    Words words;
    for (uint64_t seen = version_;; seen = version_) {
      for (size_t i = 0; i < kWords; ++i) words[i] = copies_[seen % 2][i].load(std::memory_order_acquire);
      if (version_ == seen) return std::bit_cast<T>(words);
    }
  }

  void Store(const T& value) {
    const uint64_t next = version_ + 1;
    const auto words = std::bit_cast<Words>(value);
    for (size_t i = 0; i < kWords; ++i) copies_[next % 2][i].store(words[i], std::memory_order_release);
    version_ = next;
  }

 private:
  static constexpr size_t kWords = sizeof(T) / sizeof(uint64_t);
  using Words = std::array<uint64_t, kWords>;

  alignas(64) std::atomic<uint64_t> version_;
  std::array<std::array<std::atomic<uint64_t>, kWords>, 2> copies_;
};

}  // namespace recmeter::client
