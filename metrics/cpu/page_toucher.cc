#include "metrics/cpu/page_toucher.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdint>
#include <system_error>
#include <utility>

namespace recmeter::cpu {
namespace {

// MADV_POPULATE_WRITE, which older headers lack. Linux before 5.14 refuses it, and pages then come as they are written.
constexpr int kPopulateForWriting = 23;

// No other thread can map or unmap anything during a call, so each is short.
constexpr ptrdiff_t kCallBytes = 2 << 20;

void Populate(std::span<std::byte> range) {
  std::byte* const end = range.data() + range.size();
  std::byte* next = range.data() - reinterpret_cast<uintptr_t>(range.data()) % sysconf(_SC_PAGESIZE);
  while (next < end) {
    const ptrdiff_t bytes = std::min(kCallBytes, end - next);
    if (madvise(next, bytes, kPopulateForWriting) != 0) return;
    next += bytes;
  }
}

}  // namespace

void PageToucher::Touch(std::vector<std::span<std::byte>> ranges) {
  Wait();
  try {
    helper_ = std::jthread([own = std::move(ranges)] { std::ranges::for_each(own, Populate); });
  } catch (const std::system_error&) {
    // The system has no thread to give, and the writer gets its pages itself.
  }
}

}  // namespace recmeter::cpu
